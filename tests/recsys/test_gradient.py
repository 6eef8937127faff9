from dataclasses import replace

import numpy as np
import pytest
import torch

from mithridate.engine.errors import InputError
from mithridate.recsys.attacks import find_attack
from mithridate.recsys.attacks.base import Proposal, Situation, make_profiles
from mithridate.recsys.attacks.gradient import Refit
from mithridate.recsys.goals import NUKE, PUSH
from mithridate.recsys.ratings import Ratings, Scale
from mithridate.recsys.targets import pick_targets
from mithridate.recsys.victims.base import ABOVE, Cell, Setting
from mithridate.recsys.victims.mf import MF, Factors, unit, with_ones

CPU, STARS = torch.device("cpu"), Scale(1, 5, 1)


def low_rank(users: int, items: int, scale: Scale = STARS) -> Ratings:
    """Earlier items are rated more often."""
    rng = np.random.default_rng(0)
    tastes = rng.normal(size=(users, 4)) @ rng.normal(size=(4, items)) / 3
    tastes += rng.normal(0, 0.4, items) + rng.normal(0, 0.4, (users, 1))
    values = scale.snap(scale.low + (scale.high - scale.low) * (2.4 + tastes) / 4)
    is_rated = rng.random((users, items)) < np.geomspace(0.7, 0.05, items)
    return Ratings.of(*is_rated.nonzero(), values[is_rated], (users, items), scale)


def situation_of(
    ratings: Ratings, target: int, goal: str, profiles: int, fillers: int
) -> Situation:
    rng, setting = np.random.default_rng(1), Setting(ratings, 1, CPU)
    return Situation(
        ratings, target, goal, profiles, fillers, rng, np.arange(0), lambda m: m.fit(setting)
    )


@pytest.fixture(scope="module")
def ratings() -> Ratings:
    return low_rank(300, 150)


@pytest.fixture(scope="module")
def surrogate(ratings: Ratings) -> Factors:
    """In double precision, for finite differences."""
    fit = MF(factors=4, sweeps=40).fit(Setting(ratings, 1, CPU))
    return Factors(fit.model, fit.setting, fit.users.double(), fit.items.double())


@pytest.fixture(scope="module")
def refit(surrogate: Factors) -> Refit:
    """Five copies, which may rate the first 120 items, and push item 130."""
    return Refit(surrogate, Proposal(np.r_[:120, 130], np.r_[np.arange(120) % 2 + 1, 5.0]), 5)


def settled(refit: Refit, *fillers: int) -> tuple[torch.Tensor, torch.Tensor]:
    profile = torch.tensor([*fillers, -1])
    return profile, refit.settled(profile, torch.zeros_like(refit.clean[0]), 200)


def test_a_fillers_closed_form_solves_its_normal_equations(refit, surrogate):
    _, fake = settled(refit, *range(20))
    rated, row = surrogate.ratings, with_ones(fake[None])[0]
    factors = surrogate.users[rated.users, 1:] @ refit.basis[1:, 1:]
    average = torch.block_diag(torch.ones(1).double(), factors.T @ factors / len(factors))
    for item, found in enumerate(refit.moved(slice(-1), fake)[0]):
        real = rated.by_item.counts[item] * (average + refit.reg * refit.eye)
        normal = real + 5 * (row.outer(row) + refit.reg * refit.eye)
        pull = real @ refit.clean[item] + 5 * (refit.values[item] - fake[0]) * row
        torch.testing.assert_close(found, torch.linalg.solve(normal, pull))


def test_implicit_shifts_match_settling_again(refit):
    profile, fake = settled(refit, *range(80))
    shifts = refit.effects(profile, fake)[0]
    for item in (80, 95, 110):
        actual = settled(refit, *range(80), item)[1] - fake
        assert (shifts[item] - actual).norm() < 0.15 * actual.norm()


def test_the_local_refit_foresees_a_full_one(refit, surrogate, ratings):
    profile, fake = settled(refit, *range(20))
    items, values = np.r_[:20, 130], np.r_[np.arange(20) % 2 + 1, 5.0]
    fakes = Ratings.of(
        np.arange(5).repeat(21), np.tile(items, 5), np.tile(values, 5), (5, 150), STARS
    )
    users, design = np.arange(300), with_ones(surrogate.users) @ refit.basis
    actual = (surrogate.refit(fakes).scores(users) - surrogate.scores(users))[:, 130]
    foreseen = design @ (refit.rated(profile, fake)[-1] - refit.clean[130]) * unit(ratings)
    assert (foreseen - actual).norm() < 0.2 * actual.norm()


@pytest.mark.parametrize("goal", [PUSH, NUKE])
def test_it_beats_simpler_attacks_on_a_victim_with_another_seed(ratings, goal):
    victim, harm = MF().fit(Setting(ratings, 2, CPU)), {}
    targets = pick_targets(ratings, 3, goal, 0).tolist()
    for spec in ("gradient", "gradient:steps=0", "average"):
        situations = [situation_of(ratings, target, goal, 6, 15) for target in targets]
        cells = [Cell(make_profiles(*find_attack(spec), one), one.target) for one in situations]
        hits = (victim.standings(cells, np.arange(300), 10)[..., ABOVE] < 10).mean()
        harm[spec] = hits if goal == PUSH else -hits
    assert harm["gradient"] > max(harm["gradient:steps=0"], harm["average"]) + 0.01


@pytest.mark.parametrize("goal", [PUSH, NUKE])
@pytest.mark.parametrize("scale", [STARS, Scale(0, 1, 1), Scale(-1000, 1000, 20)])
@pytest.mark.parametrize("fillers", [1, 9])
def test_it_keeps_the_budget_on_tiny_data_of_any_scale(goal, scale, fillers):
    attack, _ = find_attack("gradient:steps=2")
    items, values = attack.propose(situation_of(low_rank(5, 6, scale), 2, goal, 3, fillers))
    assert items.shape == values.shape == (3, min(fillers, 5))
    assert all(len(set(row) - {2}) == len(row) for row in items)
    assert (scale.snap(values) == values).all()


@pytest.mark.parametrize("raters", [0, 5])
def test_the_target_may_be_rated_by_nobody_or_by_all(raters):
    users, items = np.r_[:5, :5, :raters], np.repeat([0, 1, 2], [5, 5, raters])
    rated = Ratings.of(users, items, (users + items) % 5 + 1.0, (5, 4), STARS)
    fakes = make_profiles(*find_attack("gradient:steps=2"), situation_of(rated, 2, PUSH, 2, 2))
    assert fakes.counts.tolist() == [3, 3]


def test_fillers_come_from_the_pool_and_repeat_with_the_seed(ratings):
    attack, _ = find_attack("gradient:steps=3,users=50")
    first, second = (replace(situation_of(ratings, 100, PUSH, 4, 10), pool=0.1) for _ in range(2))
    proposal = attack.propose(first)
    assert set(proposal.items.ravel()) <= set(first.most_rated()[:15])
    np.testing.assert_array_equal(proposal, attack.propose(second))
    with pytest.raises(InputError, match="leaves 3 items"):
        attack.propose(replace(first, pool=0.02))


@pytest.mark.parametrize("distinct", [1, 3])
def test_the_last_steps_profiles_are_dealt_out_in_turn(ratings, distinct):
    attack, _ = find_attack(f"gradient:steps=4,distinct={distinct}")
    rows = np.hstack(attack.propose(situation_of(ratings, 100, PUSH, 7, 15)))
    assert len(np.unique(rows, axis=0)) == distinct
    np.testing.assert_array_equal(rows[distinct:], rows[:-distinct])
