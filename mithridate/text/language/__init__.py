"""Which words of a text may be swapped, and for what."""

from mithridate.text.language.entities import Mention, choose_entities, count_entities, entity_slots
from mithridate.text.language.recognisers import check_recogniser, load_recogniser
from mithridate.text.language.rules import RULES, Rule, find_slots
from mithridate.text.language.slots import Slot
from mithridate.text.language.tokens import count_tokens, word_spans

__all__ = [
    "RULES",
    "Mention",
    "Rule",
    "Slot",
    "check_recogniser",
    "choose_entities",
    "count_entities",
    "count_tokens",
    "entity_slots",
    "find_slots",
    "load_recogniser",
    "word_spans",
]
