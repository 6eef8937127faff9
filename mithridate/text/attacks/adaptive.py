"""PWWS as TextAttack 0.3.11 runs it (Morris et al., 2020), down to its count of queries.

Words are ordered by (1 - p) softmax(S), not by the paper's H. In that order each word's
substitutes are tried again on the text so far, and the best is kept if it lowers p.

Where the victim answers in reduced precision, every near tie is settled in full precision.
"""

from collections.abc import Iterator

import numpy as np

from mithridate.text.attacks.pwws import doubt, survey
from mithridate.text.case import TIE, Answers, Asking, Case
from mithridate.text.variants import UNKNOWN

SATURATED = 12  # log-odds beyond which float32 has hardly a digit of 1 - p


def adaptive(case: Case) -> Asking[None]:
    case.spend(len(case.slots) - len(case.open))  # TextAttack hides these words too, to no end
    hidden = yield from case.ask(case.clean, dict.fromkeys(case.open, (UNKNOWN,)))
    singles, best = yield from survey(case)
    waiting = np.ones(len(best), bool)
    while waiting.any() and not case.draft.fools and len(case.draft.swaps) < case.max_swaps:
        turn = yield from next_turn(hidden, singles, best, waiting)
        waiting[turn], slot = False, int(hidden.slots[turn])
        if case.draft.swaps:
            answers = yield from case.ask(case.draft, {slot: case.open[slot]})
            tried = np.arange(len(answers.words))
        else:  # the survey has these answers already
            answers, tried = singles, np.flatnonzero(singles.slots == slot)
            tried = tried[: case.spend(len(tried))]
        yield from answers.sharpen(contenders(answers, tried, case.draft.odds))
        for choice in improvements(answers.odds, tried, case.draft.odds):
            if case.permits(answers.swaps(choice)):
                case.draft = answers.draft(choice)
                break


def next_turn(
    hidden: Answers, singles: Answers, best: np.ndarray, waiting: np.ndarray
) -> Asking[int]:
    """The waiting slot with the highest score. `best` follows the answers that get sharpened."""

    def scores() -> np.ndarray:
        logs = doubt(level(hidden.odds)) - np.logaddexp(0, level(singles.odds[best]))
        return np.where(waiting, logs, -np.inf)

    slack = singles.blur[best] * doubt(-singles.odds[best])
    slack += hidden.blur * doubt(hidden.odds) * doubt(-hidden.odds)
    leader = scores().argmax()
    rivals = np.flatnonzero(scores() + np.maximum(slack, slack[leader]) > scores()[leader])
    if len(rivals) > 1:
        groups = (np.flatnonzero(singles.slots == slot) for slot in hidden.slots[rivals])
        yield from singles.sharpen(np.concatenate([contenders(singles, g) for g in groups]))
        yield from hidden.sharpen(rivals)
        best[:] = singles.best_by_slot()
    return int(scores().argmax())


def contenders(answers: Answers, among: np.ndarray, to_beat: float = np.inf) -> np.ndarray:
    """Those that may have the lowest odds, for all that their blur lets one tell."""
    odds = answers.odds[among]
    return among[odds - answers.blur[among] <= min(odds.min(), to_beat)]


def improvements(odds: np.ndarray, among: np.ndarray, current: float) -> Iterator[int]:
    """The answers that lower p, the best first. A tie goes to the word asked first."""
    among = among[level(odds[among]) < level(np.array(current))]
    while len(among):
        levels = level(odds[among])
        choice = among[np.argmax(levels <= levels.min() + TIE)]
        yield int(choice)
        among = among[among != choice]


def level(odds: np.ndarray) -> np.ndarray:
    """The log-odds as a float32 probability holds them, which is what decides TextAttack's ties."""
    rounded = (1 + np.exp(-odds.clip(0, SATURATED))).astype(np.float32).astype(float) - 1
    return np.where((odds > 0) & (odds < SATURATED), -np.log(rounded), odds)
