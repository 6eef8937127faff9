"""Probability-weighted word saliency (Ren, Deng, He and Che, ACL 2019), and its baselines.

All but `gradient` know only the victim's probabilities. Ties go to the earlier word of the text,
and to the first substitute in alphabetical order.
"""

from collections.abc import Iterable

import numpy as np
from scipy.special import expit

from mithridate.text.case import Answers, Asking, Case
from mithridate.text.variants import MASK


def doubt(odds: np.ndarray | float) -> np.ndarray:
    """1 - p, without the loss of digits that subtracting would bring."""
    return expit(np.negative(odds))


def saliencies(case: Case) -> Asking[np.ndarray]:
    """S: how much of the true class's probability goes when each open slot's word is hidden."""
    hidden = yield from case.ask(case.clean, dict.fromkeys(case.open, (MASK,)))
    return doubt(hidden.odds) - doubt(case.clean.odds)


def survey(case: Case) -> Asking[tuple[Answers, np.ndarray]]:
    """Every single swap, and the index among them of w*, each open slot's best."""
    answers = yield from case.ask(case.clean, case.open)
    case.spend(sum(map(len, case.open.values())) - len(answers.words))
    return answers, answers.best_by_slot()


def apply(case: Case, swaps: Iterable[tuple[int, str | None]]) -> Asking[None]:
    """Put the swaps in one after another, harmful or not, until the class changes."""
    for slot, word in swaps:
        if case.permits(case.changed(case.draft.swaps, slot, str(word))):
            case.draft = (yield from case.ask(case.draft, {slot: (word,)})).draft(0)
            if case.draft.fools:
                return


def by_score(
    answers: Answers, best: np.ndarray, scores: np.ndarray
) -> list[tuple[int, str | None]]:
    return [
        (int(answers.slots[i]), answers.words[i]) for i in best[np.argsort(-scores, kind="stable")]
    ]


def pwws(case: Case) -> Asking[None]:
    """In the order of H = D softmax(S), with D what w* takes of the true class's probability."""
    saliency = yield from saliencies(case)
    answers, best = yield from survey(case)
    drop = doubt(answers.odds[best]) - doubt(case.clean.odds)
    yield from apply(case, by_score(answers, best, drop * np.exp(saliency)))


def by_saliency(case: Case) -> Asking[None]:
    saliency = yield from saliencies(case)
    answers, best = yield from survey(case)
    yield from apply(case, by_score(answers, best, saliency))


def in_word_order(case: Case) -> Asking[None]:
    """w* is found for each word only when its turn comes."""
    for slot, words in case.open.items():
        if case.draft.fools or len(case.draft.swaps) >= case.max_swaps:
            return
        answers = yield from case.ask(case.clean, {slot: words})
        yield from apply(case, [(slot, answers.words[answers.best_by_slot()[0]])])


def at_random(case: Case) -> Asking[None]:
    swaps = ((slot, words[case.rng.integers(len(words))]) for slot, words in case.open.items())
    yield from apply(case, swaps)


def by_gradient(case: Case) -> Asking[None]:
    """White box. Each word's substitute, and their order, by (e(v) - e(w)) . dp/de."""
    assert case.slopes
    slopes = case.slopes(case.variants({}, case.open), case.label)
    parts = np.split(slopes, np.cumsum([len(words) for words in case.open.values()])[:-1])
    choices = [
        (part.min(), slot, words[part.argmin()])
        for (slot, words), part in zip(case.open.items(), parts, strict=True)
    ]
    yield from apply(case, ((slot, word) for _, slot, word in sorted(choices)))
