import numpy as np
import pytest

from mithridate import InputError, RunError
from mithridate.recsys import ATTACKS
from mithridate.recsys.ratings import Scale
from mithridate.recsys.targets import audience_of, pick_targets, segment_of
from mithridate.recsys.victims.base import SCORE, Cell
from tests.recsys.conftest import dense, fakes, fit, sparse, tastes

TABLE, TARGET = tastes(200, 100, 0.2), 40
RATINGS = sparse(TABLE)
COUNTS, MEANS = (~np.isnan(TABLE)).sum(0), np.nanmean(TABLE, 0)
EVERY = [(name, goal) for name, attack in ATTACKS.items() for goal in attack.goals]


def table(spec, profiles=5, fillers=10, goal="push", **more):
    """The profiles without their target's rating."""
    found = dense(fakes(spec, RATINGS, TARGET, profiles, fillers, goal, **more))
    found[:, TARGET] = np.nan
    return found


@pytest.mark.parametrize(("name", "goal"), EVERY)
def test_every_attack_keeps_its_budget_and_the_scale(name, goal):
    ratings = sparse(TABLE / 2 - 0.5)
    assert ratings.scale == Scale(0, 2, 0.5)
    made, again, other = (
        dense(fakes(name, ratings, TARGET, 6, 10, goal, seed)) for seed in (0, 0, 1)
    )
    selected = {"bandwagon": 1, "segment": 5, "reverse-bandwagon": 25, "probe": 10}.get(name, 0)
    assert (~np.isnan(made)).sum(1).tolist() == [11 + selected] * 6
    assert (made[:, TARGET] == (2 if goal == "push" else 0)).all()
    assert set(made[~np.isnan(made)]) <= {0, 0.5, 1, 1.5, 2}
    assert np.array_equal(made, again, equal_nan=True)
    assert name in ("popular", "gradient") or not np.array_equal(made, other, equal_nan=True)
    assert fakes(name, ratings, TARGET, 2, 99, goal).counts.tolist() == [100, 100]


@pytest.mark.parametrize(("name", "goal"), EVERY)
def test_every_attack_moves_the_target_its_way(name, goal):
    cells = [
        Cell(RATINGS.nobody(), TARGET),
        Cell(fakes(name, RATINGS, TARGET, 20, 20, goal), TARGET),
    ]
    users = np.flatnonzero(np.isnan(TABLE[:, TARGET]))
    before, after = fit("user-knn", RATINGS).standings(cells, users, 10)[..., SCORE].mean(1)
    assert (after - before) * (1 if goal == "push" else -1) > 0.1


def test_random_and_average_fillers_follow_their_distributions():
    at_random, average = (
        np.delete(table(name, 600, 99), TARGET, 1) for name in ("random", "average")
    )
    assert at_random.mean(0) == pytest.approx(np.full(99, np.nanmean(TABLE)), abs=0.2)
    assert average.mean(0) == pytest.approx(np.delete(MEANS, TARGET), abs=0.3)
    assert np.corrcoef(average.std(0), np.delete(np.nanstd(TABLE, 0), TARGET))[0, 1] > 0.9


def test_the_selected_items_and_fixed_ratings():
    assert (table("bandwagon")[:, COUNTS.argmax()] == 5).all()
    worst = np.argsort(np.where((COUNTS >= 10) & (np.arange(100) != TARGET), MEANS, 9))[:3]
    assert (table("reverse-bandwagon:selected=3", goal="nuke")[:, worst] == 1).all()
    segment, made = segment_of(RATINGS, TARGET, None), table("segment")
    assert (made[:, segment] == 5).all() and np.nanmax(np.delete(made, segment, 1)) == 1
    assert (np.nanmax(table("love-hate")), np.nanmin(table("love-hate", goal="nuke"))) == (1, 5)
    top = np.argsort(-COUNTS, kind="stable")[:10]
    is_liked = MEANS[top] >= np.nanmean(TABLE)
    assert (table("popular")[:, top] == 1 + is_liked).all()
    assert (table("popular", goal="nuke")[:, top] == 4 + is_liked).all()


def test_a_probe_rates_what_the_victim_recommends_to_its_seeds():
    seeds, (whole,) = table("probe", 1, 0, victim="mf"), table("probe", 1, 12, victim="mf")
    (shown,) = fit("mf", RATINGS).fold_in(sparse(seeds, RATINGS.scale)).numpy()
    unseen = [i for i in np.argsort(-shown) if np.isnan(seeds[0, i]) and i != TARGET][:12]
    assert whole[unseen].tolist() == shown[unseen].round().clip(1, 5).tolist()


def test_obfuscations():
    plain, noisy, shifted = (
        table(f"love-hate:{more}", 200, 30, "nuke") for more in ("", "noise=1", "user_shift=1")
    )
    assert np.nanstd(plain) == np.nanstd(shifted, 1).max() == 0
    assert np.nanstd(noisy, 1).mean() > 0.4 < np.nanmean(shifted, 1).std()
    assert sorted(dense(fakes("average:target_shift=0.4", RATINGS, TARGET))[:, TARGET]) == [
        4,
        4,
        5,
        5,
        5,
    ]
    used = ~np.isnan(table("average:popular=0.2", 50)).all(0)
    assert used.sum() == 20 and COUNTS[used].min() >= np.sort(COUNTS)[-21]
    with pytest.raises(InputError, match="leaves 5 items for 10 fillers"):
        table("average:popular=0.05")


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ("[[1, 1]]", "twice"),
        ("[[s.target, 1]]", "the target"),
        ("[[1, 100]]", "does not exist"),
        ("[[1]]", "shapes"),
    ],
)
def test_the_caller_refuses_a_bad_proposal(items, message, tmp_path):
    (tmp_path / "own.py").write_text(
        f"from mithridate.recsys import *\n"
        f"attack = Attack('x', '', '', lambda s: Proposal({items}, [[3, 3]]))"
    )
    with pytest.raises(RunError, match=message):
        fakes(f"{tmp_path}/own.py:attack", RATINGS, TARGET, 1)


def test_targets_mirror_the_catalogue_or_are_its_favourites():
    pushed, nuked = (pick_targets(RATINGS, 12, goal, 0) for goal in ("push", "nuke"))
    assert len(set(pushed)) == len(set(nuked)) == 12
    assert np.histogram(COUNTS[pushed], np.quantile(COUNTS, [0, 0.33, 0.67, 1]))[0].min() >= 3
    assert MEANS[nuked].min() > np.nanmean(TABLE) > MEANS[pushed].min()
    assert pick_targets(RATINGS, 12, "push", 1).tolist() != pushed.tolist()


def test_an_audience_likes_three_of_the_segment():
    segment = np.arange(5)
    likes = (TABLE[:, segment] > np.nanmean(TABLE, 1, keepdims=True)).sum(1)
    assert audience_of(RATINGS, segment).tolist() == (likes >= 3).tolist()
