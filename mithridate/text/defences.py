"""The defence of a text classifier: training again, with adversarial texts added."""

from dataclasses import dataclass

from mithridate.engine import specs

ADVERSARIAL = "adversarial"
MAX_ADDED = 10_000_000


@dataclass(frozen=True)
class Adversarial:
    name = ADVERSARIAL
    summary = "Train again, with adversarial versions of some training texts added"
    added: int = specs.number(4000, int, 0, MAX_ADDED)


DEFENCES = {ADVERSARIAL: Adversarial()}


def added_by(spec: str) -> int:
    name, parameters = specs.parse(spec)
    return specs.configure(spec, parameters, specs.look_up(name, DEFENCES, "defence"))[0].added


def usual_defences(training_texts: int) -> list[str]:
    """Up to the paper's 4,000 texts, or to half of a small training set."""
    most = min(Adversarial().added, max(1, training_texts // 2))
    return [f"{ADVERSARIAL}:added={n}" for n in sorted({-(-most // part) for part in (4, 2, 1)})]
