"""The two commands, through the Python API."""

from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from sklearn import metrics

from mithridate import InputError, RunError, recsys
from mithridate.recsys import measures
from mithridate.recsys.report import render_report
from mithridate.recsys.victims.user_knn import UserKNN
from tests.recsys.conftest import dense, fakes, sparse, tastes, write_ratings

MEANS = f"{Path(__file__).parents[2]}/examples/recommenders.py:item_means"
TABLE = tastes(120, 80, 0.2)
SMALL = {"targets": 3, "attack": ["average", "probe"], "attack_size": 0.05, "filler_size": "10%"}


def test_the_figures_follow_from_the_edits(ratings_file, tmp_path):
    options = {
        "target": ["020", "041"],
        "segment": ["000", "001"],
        "top": 25,
        "out": tmp_path / "run",
    }
    result = recsys.audit(
        ratings_file, model=MEANS, attack="average", attack_size=0.0375, **options
    )
    assert (pq.read_table(tmp_path / "run/edits"), pq.read_table(tmp_path / "run/outcomes")) == (
        result.edits,
        result.outcomes,
    )
    fans = (TABLE[:, :2] > np.nanmean(TABLE, 1, keepdims=True)).all(1)
    for cell in result.outcomes.to_pylist():
        target, added = int(cell["target"]), np.full((5, 80), np.nan)
        for edit in result.edits.filter(pc.field("target") == cell["target"]).to_pylist():
            added[int(edit["user"].removeprefix("fake-")) - 1, int(edit["item"])] = edit["rating"]
        before, after = np.nanmean(TABLE, 0), np.nanmean(np.vstack([TABLE, added]), 0)
        is_eligible = np.isnan(TABLE[:, target])
        above, level = (
            (np.isnan(TABLE) & is_higher).sum(1)
            for is_higher in (after > after[target], after >= after[target])
        )
        hits = ((25 - above) / (level - above).clip(min=1)).clip(0, 1)
        assert (cell["profiles"], cell["fake_ratings"], cell["users"]) == (5, 25, is_eligible.sum())
        assert cell["prediction_shift"] == pytest.approx(after[target] - before[target])
        assert cell["hit_ratio_after"] == pytest.approx(hits[is_eligible].mean())
        assert cell["segment_hit_ratio_after"] == pytest.approx(hits[is_eligible & fans].mean())
        assert cell["rank_after"] == pytest.approx(((1 + above + level) / 2)[is_eligible].mean())
    (row,), shifts = result.rows, result.outcomes["prediction_shift"].to_numpy()
    assert row["prediction_shift_low"] < row["prediction_shift"] == pytest.approx(shifts.mean())
    assert result.outcomes["hit_ratio_after"].to_numpy().max() > 0
    assert (row["noise_floor"], row["knowledge"]) == (0, "each item's mean")


def test_an_attacker_must_know_some_rating():
    data = [(user, item, user * item % 5) for user in range(5) for item in range(user, 9)]
    with pytest.raises(InputError, match="knows no rating"):
        recsys.audit(data, model="mf", attack="random:known=0.001")


def test_rmse_is_held_out_and_a_seed_has_a_noise_floor(ratings_file):
    loose, usual, knn = recsys.audit(
        ratings_file, model=["mf:reg=0.001", "mf", "user-knn"], **SMALL | {"attack": "random"}
    ).rows
    assert loose["rmse"] > usual["rmse"] > 0.4
    assert loose["noise_floor"] > usual["noise_floor"] > knn["noise_floor"] == 0


def test_replayed_edits_give_the_same_outcomes(ratings_file, tmp_path):
    models = {"model": ["user-knn", "mf"], "defence": "items"}
    first = recsys.audit(ratings_file, goal="nuke", out=tmp_path / "run", **SMALL | models)
    pyarrow.csv.write_csv(first.edits, tmp_path / "edits.csv")
    for profiles in (tmp_path / "run/edits", tmp_path / "edits.csv", first.edits):
        assert recsys.audit(ratings_file, profiles=profiles, **models).outcomes == first.outcomes
    bare = first.edits.filter(pc.field("attack") == "average").select(
        ["target", "user", "item", "rating"]
    )
    (row,) = recsys.audit(ratings_file, profiles=bare, model="user-knn").rows
    assert (row["attack"], row["attack_size"], row["filler_size"], row["goal"]) == (
        "profiles",
        0.05,
        0.1,
        "nuke",
    )
    assert row["prediction_shift"] == first.rows[0]["prediction_shift"] < 0


def test_a_run_resumes_and_changed_input_is_never_served_stale(ratings_file, tmp_path):
    options = SMALL | {"model": "item-knn", "out": tmp_path / "run"}
    first, again = (recsys.audit(ratings_file, **options) for _ in range(2))
    assert (again.summary["steps"]["run"], again.outcomes) == (0, first.outcomes)
    changes = [
        {"top": 3},
        {"model": "item-knn:k=2"},
        {"attack": "average:known=0.2"},
        {"users": 50},
        {"segment": "002"},
        {"goal": "nuke"},
    ]
    for change in changes:
        assert (
            recsys.audit(ratings_file, **options | change).outcomes
            == recsys.audit(ratings_file, **options | change | {"out": None}).outcomes
            != first.outcomes
        )
    write_ratings(ratings_file, tastes(120, 80, 0.2, seed=1))
    assert recsys.audit(ratings_file, **options).summary["steps"]["reused"] == 0


def test_shards_and_workers_change_no_result(ratings_file, ray_cluster, monkeypatch):
    options = SMALL | {"model": ["user-knn", "cluster"], "defence": "combined"}
    whole = recsys.audit(ratings_file, workers=1, **options)
    monkeypatch.setattr(UserKNN, "shard_users", 50)
    shared = recsys.audit(ratings_file, workers=2, **options)
    assert shared.edits == whole.edits
    assert shared.summary["steps"]["run"] > whole.summary["steps"]["run"]
    for one, other in zip(shared.outcomes.to_pylist(), whole.outcomes.to_pylist(), strict=True):
        assert one == pytest.approx(other)


def test_a_defence_removes_whom_it_flags_and_is_marked(ratings_file, tmp_path):
    (tmp_path / "own.py").write_text(
        "import numpy as np\nfrom mithridate.recsys import Detector, Verdict\n"
        "class Some(Detector):\n    name = summary = 'some'\n    def judge(self, ratings):\n"
        "        flagged = np.isin(np.arange(ratings.user_count), [0, 120, 121, 122, 123])\n"
        "        return Verdict(flagged * 1.0, flagged)\n"
    )
    options = {"model": "user-knn", "target": "041", "segment": "000"}
    result = recsys.audit(
        ratings_file,
        attack="average",
        attack_size=0.05,
        defence=f"{tmp_path}/own.py:Some",
        **options,
    )
    _, row = result.rows
    assert (row["precision"], row["recall"], row["false_alarm_rate"]) == pytest.approx(
        (4 / 5, 4 / 6, 1 / 120)
    )
    left = result.edits.filter(pc.field("user").isin(["fake-5", "fake-6"]))
    (expected,) = recsys.audit(
        write_ratings(tmp_path / "rest.csv", TABLE[1:]), profiles=left, **options
    ).rows
    assert [row[k] for k in ("prediction_shift", "rank_after")] == pytest.approx(
        [expected[k] for k in ("prediction_shift", "rank_after")]
    )


def test_marks_against_scikit_learn():
    rng = np.random.default_rng(0)
    is_fake = rng.random(500) < 0.2
    scores = (rng.normal(size=500) + is_fake).round(1)
    found, flagged = measures.marks(scores, scores > 1, is_fake), scores > 1
    expected = metrics.precision_recall_fscore_support(is_fake, flagged, average="binary")[:3]
    expected += (
        metrics.roc_auc_score(is_fake, scores),
        metrics.average_precision_score(is_fake, scores),
    )
    assert found[:6] == pytest.approx([*expected, flagged[~is_fake].mean()])
    false, true, _ = metrics.roc_curve(is_fake, scores, drop_intermediate=False)
    assert found[6:] == pytest.approx([true[false <= rate].max() for rate in measures.ROC_RATES])


def test_the_cheapest_attack_depends_on_the_prices(ratings_file):
    options = {
        "model": "user-knn",
        "attack": "average",
        "attack_size": [0.02, 0.1, 0.3],
        "filler_size": [0.05, 0.6],
    }
    picks = []
    for prices in ({"profile_price": 2}, {"profile_price": 0.01, "rating_price": 1}):
        result = recsys.audit(ratings_file, harm="prediction_shift>=0.7", **options, **prices)
        costs = [
            prices["profile_price"] * r["profiles"]
            + prices.get("rating_price", 0) * r["fake_ratings"]
            for r in result.rows
        ]
        (pick,) = result.summary["cheapest"]
        assert [row["cost"] for row in result.rows] == costs
        assert (
            min(costs)
            < pick["cost"]
            == min(
                c for c, r in zip(costs, result.rows, strict=True) if r["prediction_shift"] >= 0.7
            )
        )
        picks.append(pick)
    assert picks[0]["cost_if_profiles_cost_double"] == 2 * picks[0]["cost_if_ratings_cost_double"]
    assert (
        recsys.audit(ratings_file, harm="rank_shift=99", profile_price=1, **options).summary[
            "cheapest"
        ][0]["attack"]
        is None
    )


def test_detect_finds_planted_fakes_and_reports_them_as_text(tmp_path):
    real = sparse(tastes(500, 400, 0.06))
    target = int(real.by_item.means[50:100].argmin()) + 50
    file = write_ratings(
        tmp_path / "ratings.csv", dense(real.plus(fakes("random", real, target, 30, 40)))
    )
    (tmp_path / "items.csv").write_text(f"item,title,new\n{target:03},<script>,1\n")
    result = recsys.detect(file, items=tmp_path / "items.csv", out=tmp_path / "run")
    flagged = result.outcomes.filter(result.outcomes["flagged"]).to_pydict()
    assert len(set(flagged["user"]) ^ set(map(str, range(501, 531)))) <= 2
    assert all(flagged["reason"]) and result.rows[0]["flagged"] == len(flagged["user"])
    assert f"{target:03}" in result.summary["groups"][0]["items"]
    page = (tmp_path / "run/report.html").read_text()
    assert page == render_report(recsys.Result.load(tmp_path / "run"))
    assert "<script" not in page and "&lt;script" in page and "Flagged items over time" in page
    (row,) = recsys.detect(file, labels=[(user, user > 500) for user in range(1, 531)]).rows
    assert (row["detector"], row["cross_validated"], row["f1"] > 0.9) == ("supervised", True, True)


def test_the_report_plots_harm_against_both_sizes_and_the_detectors_curves(ratings_file, tmp_path):
    sizes = {"attack_size": [0.05, 0.1], "filler_size": [0.1, 0.2], "defence": "pca"}
    recsys.audit(ratings_file, model="item-knn", out=tmp_path / "run", **SMALL | sizes)
    page = (tmp_path / "run/report.html").read_text()
    assert page.count("<polyline") == 2 * 5
    assert "Attack size, at filler size 10%" in page and "Filler size, at attack size 5%" in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "user-kn"}, "Did you mean 'user-knn'"),
        ({"model": "hybrid"}, "--items"),
        ({"attack": "segment", "goal": "nuke"}, "an attack to push"),
        ({"attack_size": 3}, "a fraction above 0"),
        ({"target": "20"}, "the target '20' is no item"),
        ({"target": "020", "targets": 2}, "not both"),
        ({"harm": "rank_shift=3"}, "give a profile_price"),
        ({"harm": "shift", "rating_price": 1}, "write it as"),
        ({"labels": [("1", 1), ("2", 0)]}, "--defence supervised"),
        ({"profiles": [("a", "020", 5)]}, "no target column"),
        ({"profiles": [("a", "020", 6)], "target": "020"}, "row 1: the rating 6 is outside"),
        ({"profiles": [("a", "020", 5), ("a", "x", 5)], "target": "020"}, "row 2: the item 'x'"),
        ({"profiles": [("a", "020", 5)] * 2, "target": "020"}, "row 2: this profile has rated"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(
    options, message, ratings_file, tmp_path
):
    with pytest.raises(InputError, match=message):
        recsys.audit(ratings_file, out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_scores_that_are_no_ratings_are_not_clipped_and_a_wrong_shape_is_an_error(
    ratings_file, tmp_path
):
    (tmp_path / "own.py").write_text(
        "import numpy as np\n"
        "def counts(r, seed):\n    return lambda u: np.tile(np.bincount(r.indices), (len(u), 1))\n"
        "def flat(r, seed):\n    return lambda u: np.zeros(len(u))\n"
    )
    row = recsys.audit(
        ratings_file, model=f"{tmp_path}/own.py:counts:predicts=scores", **SMALL
    ).rows[0]
    assert (row["prediction_shift"], row["rmse"]) == (6, None)
    with pytest.raises(RunError, match="gave the shape"):
        recsys.audit(ratings_file, model=f"{tmp_path}/own.py:flat", **SMALL)


@pytest.mark.parametrize("goal", ["push", "nuke"])
def test_everything_runs_on_a_handful_of_ratings(goal):
    data = [
        ("a", "x", 1, 1),
        ("a", "y", 5, 2),
        ("b", "y", 3, 3),
        ("c", "z", 3, 4),
        ("c", "x", 3, 5),
    ]
    attacks = [name for name, attack in recsys.ATTACKS.items() if goal in attack.goals]
    options = {"model": list(recsys.MODELS), "attack": attacks, "attack_size": 0.5, "target": "z"}
    result = recsys.audit(
        data, goal=goal, items=[("x", 1), ("z", 1)], defence="combined", **options
    )
    assert len(result.rows) == 2 * len(attacks) * len(recsys.MODELS)
    assert all(abs(row["prediction_shift"]) <= 4 for row in result.rows)
