"""Numbers and years, which the PWWS authors' recogniser takes for named entities too."""

import re

from mithridate.text.language.entities import Mention

# "one" is more often a pronoun.
SPELT = "zero|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
NUMBER = re.compile(rf"(?<![\w.,'#&$-])(?:\d++(?:[.,]\d++)*+|{SPELT})(?![\w;'-])", re.IGNORECASE)
YEAR = re.compile(r"(19|20)\d\d")


def find(text: str) -> list[Mention]:
    return [
        Mention(*number.span(), "year" if YEAR.fullmatch(number[0]) else "number")
        for number in NUMBER.finditer(text)
    ]
