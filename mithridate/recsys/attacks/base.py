"""What an attack is, and its caller, which disguises, rounds and dates the profiles."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mithridate.engine.errors import InputError, RunError
from mithridate.engine.specs import number
from mithridate.recsys.goals import NUKE, PUSH
from mithridate.recsys.ratings import DAY, Ratings
from mithridate.recsys.victims.base import Fitted, Model


@dataclass(frozen=True)
class Situation:
    """What an attack works from. It makes `profiles` profiles with `fillers` fillers each."""

    ratings: Ratings  # the clean ones that the attacker knows
    target: int
    goal: str
    profiles: int
    fillers: int
    rng: np.random.Generator
    segment: np.ndarray  # the items whose fans are the target's audience
    fitted: Callable[[Model | None], Fitted]  # a surrogate on `ratings`, or with None the victim
    top: int = 10  # the length of the lists that the target is to enter or leave
    pool: float = 1.0  # random fillers come from this share of the items, the most rated

    def most_rated(self) -> np.ndarray:
        """Every item but the target. Ties go to the earlier one."""
        order = np.argsort(-self.ratings.by_item.counts, kind="stable")
        return order[order != self.target]

    def draw_fillers(self, selected: np.ndarray | None = None) -> np.ndarray:
        """(profiles, fillers), or as many as there are other items."""
        pool = self.most_rated()[: round(self.pool * self.ratings.item_count)]
        pool = pool if selected is None else pool[~np.isin(pool, selected)]
        if len(pool) < self.fillers and self.pool < 1:
            raise InputError(
                f"popular={self.pool:g} leaves {len(pool):,} items for {self.fillers:,} fillers; "
                "raise it, or lower the filler size"
            )
        count = min(self.fillers, len(pool))
        return np.stack([self.rng.choice(pool, count, replace=False) for _ in range(self.profiles)])


class Proposal(NamedTuple):
    """Each profile's other ratings than the target's, not yet rounded: (profiles, any) each."""

    items: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class Attack:
    """If `propose` is a dataclass, its fields are parameters."""

    name: str
    summary: str
    knowledge: str  # what the attacker must know
    propose: Callable[[Situation], Proposal]
    goals: tuple[str, ...] = (PUSH, NUKE)
    asks_victim: bool = False


@dataclass(frozen=True)
class Disguise:
    """Parameters of every attack: obfuscations (Williams et al., 2006; Hurley et al., 2009)."""

    noise: float = number(0.0, float, 0, 100)  # the deviation added to each rating
    user_shift: float = number(0.0, float, 0, 100)  # and to all of a profile's alike
    target_shift: float = number(0.0, float, 0, 1)  # the share that rates one step less extremely
    popular: float = number(1.0, float, 0, 1)
    known: float = number(1.0, float, 0.001, 1)  # the share of the ratings that the attacker knows
    days: float = number(7.0, float, 0, 100_000)  # over which the ratings arrive


def make_profiles(attack: Attack, disguise: Disguise, situation: Situation) -> Ratings:
    ratings, rng, count = situation.ratings, situation.rng, situation.profiles
    proposal = attack.propose(replace(situation, pool=disguise.popular))
    items, values = checked(attack, proposal, situation)
    values = values + disguise.noise * rng.standard_normal(values.shape)
    values += disguise.user_shift * rng.standard_normal((count, 1))
    low, high, step = ratings.scale
    steps = step * (rng.permutation(count) < round(disguise.target_shift * count))
    extreme = high - steps if situation.goal == PUSH else low + steps
    items = np.column_stack([items, np.full(count, situation.target)])
    values = ratings.scale.snap(np.column_stack([values, extreme]))
    users, shape = np.arange(count).repeat(items.shape[1]), (count, ratings.item_count)
    profiles = Ratings.of(users, items.ravel(), values.ravel(), shape, ratings.scale)
    return dated(profiles, ratings, disguise.days, rng)


def checked(attack: Attack, proposal: Proposal, situation: Situation) -> Proposal:
    items, values = map(np.asarray, proposal)
    if items.ndim != 2 or items.shape != values.shape or len(items) != situation.profiles:
        fault = f"the shapes {items.shape} and {values.shape} for {situation.profiles} profiles"
    elif (
        items.dtype.kind not in "iu"
        or ((items < 0) | (items >= situation.ratings.item_count)).any()
    ):
        fault = "an item that does not exist"
    elif (items == situation.target).any() or not np.diff(np.sort(items), axis=1).all():
        fault = "the target, or an item twice"
    elif not np.isfinite(values).all():
        fault = "a rating that is not finite"
    else:
        return Proposal(items, values)
    raise RunError(f"the attack {attack.name} proposed {fault}")


def dated(profiles: Ratings, real: Ratings, days: float, rng: np.random.Generator) -> Ratings:
    """With times spread evenly over some days, around the time of a real rating."""
    if real.times is None or profiles.times is not None:
        return profiles
    offsets = days * DAY * (rng.random(len(profiles.items)) - 0.5)
    return replace(profiles, times=(rng.choice(real.times) + offsets).round())
