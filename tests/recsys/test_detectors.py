"""What every detector promises, and the attacks that each must find."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from mithridate.engine.errors import InputError
from mithridate.recsys.attacks import find_attack
from mithridate.recsys.attacks.base import DAY, Situation, make_profiles
from mithridate.recsys.detectors import (
    DEFAULT_DETECTOR,
    DETECTORS,
    Briefing,
    find_detector,
    similarity,
    supervised,
)
from mithridate.recsys.detectors.features import profile_features
from mithridate.recsys.detectors.pca import loadings
from mithridate.recsys.ratings import Ratings, Scale

USERS, ITEMS, FAKES, TARGET = 400, 500, 30, 300
STARS = Scale(1, 5, 1)
nan = np.nan


def from_table(table, scale=STARS, times=None):
    table = np.array(table, float)
    users, items = np.nonzero(~np.isnan(table))
    times = None if times is None else times[users, items]
    return Ratings.of(users, items, table[users, items], table.shape, scale, times)


def as_table(ratings):
    table = np.full(ratings.shape, nan)
    table[ratings.users, ratings.items] = ratings.values
    return table


@cache
def people(users=USERS, items=ITEMS):
    """Earlier items are better known, and ratings arrive evenly over a year."""
    rng = np.random.default_rng(0)
    tastes = rng.normal(size=(users, 2)) @ rng.normal(size=(2, items))
    table = STARS.snap(rng.normal(3.3, 0.5, items) + tastes / 2 + rng.normal(0, 0.6, tastes.shape))
    chances = rng.uniform(8, 25, (users, 1)) / (np.arange(items) + 10) ** 1.1
    table[rng.random(table.shape) > chances] = nan
    return from_table(table, times=rng.uniform(0, 365 * DAY, table.shape).round())


def fakes(spec="average", goal="push", target=TARGET, fillers=50):
    rng = np.random.default_rng(target)
    situation = Situation(people(), target, goal, FAKES, fillers, rng, np.arange(5), None)
    return make_profiles(*find_attack(spec), situation)


def untimed(ratings):
    return replace(ratings, times=None)


def prepared(spec, ratings, labels=None):
    spec = "supervised:folds=2" if spec == "supervised" else spec
    return find_detector(spec).prepare(Briefing(ratings, 0, np.array([TARGET]), labels))


def judged(spec, ratings, labels=None):
    return prepared(spec, ratings, labels)(ratings)


def f1(flagged):
    return 2 * flagged[USERS:].sum() / (flagged.sum() + len(flagged) - USERS)


def check_shape(verdict, ratings):
    assert verdict.scores.shape == verdict.flagged.shape == (ratings.user_count,)
    assert np.isfinite(verdict.scores).all() and verdict.flagged.dtype == bool
    assert set(verdict.reasons) == set(np.flatnonzero(verdict.flagged))
    assert all(verdict.reasons.values())
    assert not verdict.flagged[ratings.counts == 0].any()
    assert all(verdict.flagged[group.users].all() for group in verdict.groups)


@pytest.mark.parametrize("name", DETECTORS)
def test_finds_a_plain_attack_and_spares_people(name):
    judge, poisoned = prepared(name, people()), people().plus(fakes("random"))
    verdict = judge(poisoned)
    check_shape(verdict, poisoned)
    assert (verdict.scores[USERS:, None] > verdict.scores[:USERS]).mean() > 0.9
    assert verdict.scores[verdict.flagged].min() >= verdict.scores[~verdict.flagged].max()
    assert judge(people()).flagged.mean() < 0.03


@pytest.mark.parametrize("name", DETECTORS)
def test_the_users_order_does_not_matter(name):
    poisoned = people().plus(fakes("love-hate"))
    poisoned = replace(poisoned, times=poisoned.times // DAY * DAY)  # with ties
    order = np.random.default_rng(1).permutation(poisoned.user_count)
    first, second = judged(name, poisoned), judged(name, poisoned.take(order))
    np.testing.assert_allclose(first.scores[order], second.scores, atol=1e-5)
    np.testing.assert_array_equal(first.flagged[order], second.flagged)


AWKWARD = {
    "tiny": ([[1, 5, nan], [2, nan, 4], [nan, 3, 3]], STARS),
    "gaps": ([[4, 4, 4, nan], [nan] * 4, [nan, 1, nan, nan], [5, 2, nan, nan]], STARS),
    "zero": ([[0, 0.5, nan], [0, 0, 0], [4, nan, 3.5]], Scale(0, 4, 0.5)),
    "likes": ([[1, 1, nan], [nan, 1, 1], [1, nan, 1]], Scale(1, 1, 0)),
    "alone": ([[1, 5]], STARS),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", AWKWARD)
@pytest.mark.parametrize("name", DETECTORS)
def test_awkward_ratings(name, case):
    table, scale = AWKWARD[case]
    ratings = from_table(table, scale, np.zeros(np.shape(table)))
    labels = np.array([0, 1, 0]) if case == "likes" else None  # no attack can be simulated
    check_shape(judged(name, ratings, labels), ratings)
    if not DETECTORS[name].needs_times:
        check_shape(judged(name, untimed(ratings), labels), ratings)


@pytest.mark.parametrize("name", sorted(set(DETECTORS) - {"supervised", "features"}))
def test_the_scale_does_not_matter(name):
    stars = people().plus(fakes())
    halves = replace(stars, values=(stars.values - 1) / 2, scale=Scale(0, 2, 0.5))
    np.testing.assert_array_equal(judged(name, stars).flagged, judged(name, halves).flagged)


@pytest.mark.parametrize(
    ("spec", "goal"),
    [
        ("random", "nuke"),
        ("average", "push"),
        ("bandwagon", "push"),
        ("love-hate", "nuke"),
        ("popular", "push"),
        ("average:target_shift=0.5", "push"),
        ("average:popular=0.4", "push"),
    ],
)
def test_the_default_names_the_fakes_and_their_target_without_times(spec, goal):
    verdict = judged(DEFAULT_DETECTOR, untimed(people().plus(fakes(spec, goal))))
    assert f1(verdict.flagged) >= 0.95
    assert verdict.alarms[0].item == verdict.groups[0].items[0] == TARGET


def test_the_default_flags_nobody_on_clean_ratings():
    verdict = judged(DEFAULT_DETECTOR, people())
    assert not verdict.flagged.any() and not verdict.groups and not verdict.alarms


def test_the_default_separates_attacks_that_use_one_generator():
    targets = [250, 300, 350]
    poisoned = people().plus(*(fakes(target=each, fillers=25) for each in targets))
    verdict = judged(DEFAULT_DETECTOR, untimed(poisoned))
    assert f1(verdict.flagged) >= 0.95
    assert sorted(group.items[0] for group in verdict.groups) == targets


def test_only_times_betray_copies_of_real_profiles():
    table = as_table(people())[:FAKES]
    table[:, TARGET] = 5
    times = np.random.default_rng(2).uniform(0, 365 * DAY, table.shape)
    times[:, TARGET] = np.linspace(100 * DAY, 103 * DAY, FAKES)
    poisoned = people().plus(from_table(table, times=times))
    assert not judged("combined:monitors=false", poisoned).flagged.any()
    verdict = judged("combined", poisoned)
    (alarm,) = verdict.alarms
    assert f1(verdict.flagged) >= 0.95
    assert alarm.item == TARGET and alarm.start <= 100 * DAY and alarm.end >= 103 * DAY


@pytest.mark.parametrize(("value", "word"), [(1, "mean"), (3, "entropy")])
def test_a_run_of_equal_ratings_raises_an_alarm_without_a_burst(value, word):
    table = np.random.default_rng(3).integers(1, 6, (400, 20)).astype(float)
    table[200:220, 7] = value
    times = np.arange(400.0)[:, None].repeat(20, axis=1) * DAY
    verdict = judged("items", from_table(table, times=times))
    (alarm,) = verdict.alarms
    assert (alarm.item, alarm.start, alarm.end) == (7, 200 * DAY, 219 * DAY)
    assert word in alarm.reason
    assert np.flatnonzero(verdict.flagged).tolist() == (list(range(200, 220)) if value == 1 else [])


def test_features_match_their_definitions():
    ratings = people(30, 60)
    table, found = as_table(ratings), profile_features(ratings, 1000, 0)
    lengths = (~np.isnan(table)).sum(axis=1)
    for user, row in enumerate(table):
        items = np.flatnonzero(~np.isnan(row))
        errors = np.abs(row[items] - np.nanmean(table[:, items], axis=0))
        raters = (~np.isnan(table[:, items])).sum(axis=0)
        wanted = {
            "RDMA": (errors / raters).mean(),
            "WDMA": (errors / raters**2).mean(),
            "LengthVar": abs(len(items) - lengths.mean()) / (lengths.var() * len(lengths)),
        }
        for goal, extreme in (("push", 5), ("nuke", 1)):
            guesses = np.flatnonzero(row[items] == extreme)
            model = dict.fromkeys(["FMV", "FMD", "FMTD", "TMF"], 0)
            if len(guesses):
                rest = min((np.delete(errors, j) for j in guesses), key=lambda e: (e**2).mean())
                model["FMV"], model["FMD"] = (rest**2).mean(), rest.mean()
                model["FMTD"] = abs(extreme - np.delete(row[items], guesses).mean())
                votes = (table == extreme).sum(axis=0)
                model["TMF"] = votes[items[guesses]].max() / votes.sum()
            wanted |= {f"{name} ({goal})": value for name, value in model.items()}
        assert {name: found[name][user] for name in wanted} == pytest.approx(wanted)


def test_degsim_matches_its_definition_across_blocks(monkeypatch):
    monkeypatch.setattr(similarity, "PEERS_AT_ONCE", 4)
    monkeypatch.setattr(similarity, "USERS_AT_ONCE", 7)
    table = as_table(people(30, 60))
    table[0] = 4
    centred = table - np.nanmean(table, axis=1, keepdims=True)

    def pearson(first, second):
        both = ~np.isnan(first + second)
        norms = np.linalg.norm(first[both]) * np.linalg.norm(second[both])
        return first[both] @ second[both] / norms if norms else 0

    wanted = [
        np.mean(sorted(pearson(row, other) for other in np.delete(centred, user, 0))[-5:])
        for user, row in enumerate(centred)
    ]
    found = similarity.degree_of_similarity(from_table(table), 5, 30, 0)
    np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_loadings_match_a_dense_decomposition():
    rng = np.random.default_rng(4)
    is_rated = (rng.random((4, 50)) < 0.4)[rng.integers(4, size=80)] ^ (rng.random((80, 50)) < 0.05)
    table = is_rated * rng.integers(3, 6, is_rated.shape)
    vectors = np.linalg.eigh(np.corrcoef(table)).eigenvectors[:, -3:]
    found = loadings(from_table(np.where(is_rated, table, nan)), 3, 0)
    np.testing.assert_allclose(found, (vectors**2).sum(axis=1), atol=1e-5)


def test_labels_teach_and_unlabelled_users_are_judged_too():
    poisoned = people().plus(fakes("average:popular=0.3"), fakes("popular", target=200))
    labels = (np.arange(poisoned.user_count) >= USERS).astype(int)
    labels[::4] = -1
    flagged = judged("supervised:folds=4", poisoned, labels).flagged
    assert f1(flagged) >= 0.9 and flagged[USERS:][labels[USERS:] < 0].mean() >= 0.8


def test_a_users_own_label_never_moves_their_score():
    labels = np.random.default_rng(5).integers(2, size=USERS)
    before = judged("supervised", people(), labels).scores
    labels[0] ^= 1
    after = judged("supervised", people(), labels).scores
    assert after[0] == before[0] and (after != before).any()


def test_labels_of_one_kind_are_refused():
    with pytest.raises(InputError, match="both fake and real"):
        judged("supervised", people(), np.zeros(USERS, int))


def test_simulations_spare_the_targets_and_the_attack_left_out(monkeypatch):
    seen = []

    def recorded(attack, disguise, situation):
        seen.append((attack.name, situation.target))
        return make_profiles(attack, disguise, situation)

    monkeypatch.setattr(supervised, "make_profiles", recorded)
    briefing = Briefing(people(30, 60), 0, np.arange(58))
    find_detector("supervised:without=average").lessons(briefing)
    assert {name for name, _ in seen} == set(supervised.SIMULATED) - {"average"}
    assert {target for _, target in seen} == {58, 59}


def test_parameters_and_a_users_own_detector(tmp_path):
    assert find_detector("pca:components=5").components == 5
    with pytest.raises(InputError, match="Did you mean 'groups'"):
        find_detector("group")
    path = tmp_path / "mine.py"
    path.write_text(
        "from mithridate.recsys.detectors import Detector, Verdict\n"
        "class Long(Detector):\n"
        "    name = summary = 'long'\n"
        "    def judge(self, ratings):\n"
        "        return Verdict(ratings.counts * 1.0, ratings.counts > 99)\n"
        "detector = Long()\n"
    )
    assert judged(f"{path}:detector", people().plus(fakes(fillers=200))).flagged.sum() == FAKES
