"""The settings of a recommender command, checked once where they enter."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from mithridate.engine import specs
from mithridate.engine.errors import InputError
from mithridate.engine.options import Names
from mithridate.engine.requirements import Measures
from mithridate.engine.results import NONE
from mithridate.engine.store import describe
from mithridate.recsys.api import Sizes
from mithridate.recsys.attacks import find_attack
from mithridate.recsys.costs import Prices, parse_harm
from mithridate.recsys.detectors import DEFAULT_DETECTOR, find_detector
from mithridate.recsys.goals import NUKE, PUSH

DEFAULT_MODELS = ("user-knn", "item-knn", "mf")
DEFAULT_ATTACKS = {
    PUSH: ("random", "average", "bandwagon", "segment", "love-hate", "popular"),
    NUKE: ("random", "average", "love-hate", "reverse-bandwagon", "popular"),
}
DEFAULT_ATTACK_SIZES, DEFAULT_FILLER_SIZES, DEFAULT_TARGETS = (0.01, 0.03), (0.05,), 10
ALL_USERS_UP_TO, SAMPLED_USERS = 20_000, 5000
DETECTED = "precision recall f1 auc average_precision false_positive_rate"
MEASURES = {
    "audit": Measures(
        "model attack attack_size filler_size defence goal",
        "hit_ratio_before hit_ratio_after hit_ratio_best_tie hit_ratio_worst_tie coverage rmse "
        f"cost segment_prediction_shift segment_hit_ratio_gain false_alarm_rate {DETECTED}",
        "prediction_shift hit_ratio_gain rank_shift",
    ),
    "detect": Measures("detector", f"flagged {DETECTED}"),
}


@dataclass(frozen=True)
class Settings:
    """As `api.audit` and `api.detect` describe them."""

    command: str
    data: Any
    items: Any = None
    labels: Any = None
    seed: int = 0
    columns: Any = None
    detector: Names = None
    model: Names = None
    attack: Names = None
    defence: Names = None
    goal: str | None = None
    attack_size: Sizes = None
    filler_size: Sizes = None
    targets: int | None = None
    target: Any = None
    segment: Any = None
    profiles: Any = None
    top: int = 10
    users: int | str | None = None
    profile_price: float | None = None
    rating_price: float | None = None
    harm: str | None = None

    def check(self) -> None:
        specs.seed(self.seed)
        specs.whole("top", self.top, 1, 1_000_000)
        if self.goal is not None:
            specs.look_up(specs.text("goal", self.goal), DEFAULT_ATTACKS, "goal")
        if self.goal or self.profiles is None:  # else the profiles, once read, tell the goal
            self.attacks(self.goal or PUSH)
        if self.targets is not None:
            specs.whole("targets", self.targets, 1, 100_000)
            if self.target is not None:
                raise InputError("give either a number of targets or the targets, not both")
        _ = self.attack_sizes, self.filler_sizes, self.user_count, self.prices
        detectors = list(map(find_detector, self.detectors))
        if (
            self.command == "audit"
            and self.labels is not None
            and not any(d.uses_labels for d in detectors)
        ):
            raise InputError(
                "labels are for a defence that learns from them; add --defence supervised"
            )

    @property
    def models(self) -> list[str]:
        return specs.listed(DEFAULT_MODELS if self.model is None else self.model, "model")

    def attacks(self, goal: str) -> list[str]:
        """Those that are made here. With profiles to replay, by default none is."""
        if self.attack is None:
            return list(DEFAULT_ATTACKS[goal]) if self.profiles is None else []
        for spec in (named := specs.listed(self.attack, "attack")):
            if goal not in (goals := find_attack(spec)[0].goals):
                raise InputError(f"{spec} is an attack to {goals[0]}, and the goal is to {goal}")
        return named

    @property
    def detectors(self) -> list[str]:
        if self.command == "audit":
            named = [] if self.defence is None else specs.listed(self.defence, "defence")
            return [name for name in named if name != NONE]
        usual = DEFAULT_DETECTOR if self.labels is None else "supervised"
        return specs.listed(usual if self.detector is None else self.detector, "detector")

    @property
    def attack_sizes(self) -> list[float]:
        return fractions("attack_size", self.attack_size, DEFAULT_ATTACK_SIZES)

    @property
    def filler_sizes(self) -> list[float]:
        return fractions("filler_size", self.filler_size, DEFAULT_FILLER_SIZES)

    @property
    def user_count(self) -> int | None:
        return None if self.users is None else specs.count("users", self.users)

    @property
    def prices(self) -> Prices | None:
        given = {"profile_price": self.profile_price, "rating_price": self.rating_price}
        for name, price in given.items():
            if price is not None and not (isinstance(price, Real) and 0 <= float(price) < 1e15):
                raise InputError(f"{name} is {price!r}; give a number from 0 up")
        if any(given.values()):
            harm = None if self.harm is None else parse_harm(specs.text("harm", self.harm))
            return Prices(float(self.profile_price or 0), float(self.rating_price or 0), harm)
        if self.harm is not None:
            raise InputError(
                "harm is what the cheapest attack must reach; give a profile_price or rating_price"
            )
        return None

    def as_options(self, goal: str = PUSH) -> dict[str, Any]:
        """The command's options, with their defaults filled in."""
        files = {name: describe(getattr(self, name)) for name in ("data", "items", "labels")}
        files["columns"] = self.columns
        if self.command == "detect":
            return files | {"detector": self.detectors, "seed": int(self.seed)}
        options = files | {
            "model": self.models,
            "attack": self.attacks(goal),
            "profiles": describe(self.profiles),
            "defence": self.detectors,
            "goal": goal,
            "attack_size": self.attack_sizes if self.attacks(goal) else [],
            "filler_size": self.filler_sizes if self.attacks(goal) else [],
            "targets": self.targets and int(self.targets),
            "target": labels_in(self.target),
            "segment": labels_in(self.segment),
            "top": int(self.top),
            "users": "all" if self.users == "all" else self.user_count,
        }
        if prices := self.prices:
            options |= {
                "profile_price": prices.profile,
                "rating_price": prices.rating,
                "harm": self.harm,
            }
        return options | {"seed": int(self.seed)}


def several(given: Any) -> list[Any]:
    if given is None:
        return []
    return [given] if isinstance(given, str) or not hasattr(given, "__iter__") else list(given)


def labels_in(given: Any) -> list[str]:
    return list(dict.fromkeys(map(str, several(given))))


def fractions(name: str, given: Sizes, usual: Sequence[float]) -> list[float]:
    found = set()
    for each in several(given) or usual:
        try:
            found.add(size := round(specs.fraction(each), 12))
        except ValueError:
            size = -1
        if not 0 < size <= 1:
            raise InputError(
                f"{name} is {each!r}; give a fraction above 0 and up to 1, as 0.03 or 3%"
            )
    return sorted(found)
