"""The rules that say which words may be swapped, and for what."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from mithridate.engine.specs import look_up
from mithridate.text.language import any_sense, grammatical, paper
from mithridate.text.language.function_words import FUNCTION_WORDS
from mithridate.text.language.slots import Slot, merge


@dataclass(frozen=True)
class Rule:
    name: str
    summary: str
    slots: Callable[[str, frozenset[str]], list[Slot]]
    stop_words: frozenset[str] = frozenset()
    recogniser: str = "wordnet"  # of named entities, unless the user names another


RULES: Mapping[str, Rule] = {
    rule.name: rule
    for rule in (
        Rule(
            "grammatical",
            "synonyms that keep part of speech, inflection and case; no function words",
            grammatical.slots,
        ),
        Rule(
            "paper",
            "the PWWS authors' rule: base forms with the word's own tag",
            paper.slots,
            recogniser="wordnet+numbers",
        ),
        Rule(
            "wordnet",
            "TextAttack's rule: every WordNet sense, in any part of speech",
            any_sense.slots,
            FUNCTION_WORDS,
            recogniser="none",
        ),
    )
}


def find_slots(
    text: str, rule: str, stop_words: frozenset[str] | None = None, entities: Sequence[Slot] = ()
) -> list[Slot]:
    """In order, and never overlapping. `entities` take the place of the words that they cover."""
    chosen = look_up(rule, RULES, "candidate rule")
    words = chosen.slots(text, chosen.stop_words if stop_words is None else stop_words)
    return merge(words, entities)
