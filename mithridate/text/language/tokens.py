"""Splitting a text. Every repetition is possessive or bounded, so that time stays linear."""

import re
from itertools import accumulate

LETTERS = r"[\w\u0300-\u036f]++"  # with combining accents
ATTRIBUTES = r"(?:\s[^<>]*+|/)?"
# News feeds hold escaped tags, and character references that have lost their ampersand.
TAG = rf"</?[A-Za-z][\w:-]*+{ATTRIBUTES}>|&lt;/?[A-Za-z](?:(?!&[lg]t;).)*+&gt;"
REFERENCE = r"&?\#\d{1,6};(?:s\b|t\b)?|&[A-Za-z]{2,8};|\b(?:quot|amp|nbsp|lt|gt);"
URL = r"(?:https?://|www\.)[^\s<>]++"
ADDRESS = r"(?=[.@]\w)(?:\.\w++){0,3}(?:@[\w.-]++|\.(?:com|org|net|edu|gov|io)\b(?:/[^\s<>]*+)?)"
NUMBER = r"\d++(?:[.,:/]\d++)++"
INITIALS = r"(?:[A-Za-z]\.){2,}+"
APOSTROPHE = r"['\u2019]"
CLITIC = rf"{APOSTROPHE}[sS]\b"


def pattern(joiner: str) -> re.Pattern[str]:
    word = rf"{LETTERS}(?:(?:{joiner}){LETTERS})*+(?:{ADDRESS})?"
    rest = rf"{CLITIC}|\.{{2,}}+|-{{2,}}+|\S"
    return re.compile(rf"(?=\S)({TAG}|{URL}|{REFERENCE}|{NUMBER}|{INITIALS}|{word}|{rest})")


WITH_COMPOUNDS = pattern(rf"-|(?!{CLITIC}){APOSTROPHE}")
WITHOUT_COMPOUNDS = pattern(rf"(?!{CLITIC}){APOSTROPHE}")
MARKUP = re.compile(rf"{TAG}|{URL}|{REFERENCE}")
TAGS = re.compile(TAG)
CONTRACTION = re.compile(rf"\w{APOSTROPHE}(?:t|m|d|re|ve|ll)\b", re.IGNORECASE)
# Of TextAttack's homoglyphs, only these three are not letters or digits already.
TEXTATTACK_RUN = re.compile(r"[\w`\u02d7\u00d7'\-*@]++")
TEXTATTACK_INNER = "'-_*@"


def split(text: str, tokens: re.Pattern[str] = WITH_COMPOUNDS) -> tuple[list[str], list[int]]:
    """The tokens, and where each starts."""
    pieces = tokens.split(text)
    return pieces[1::2], list(accumulate(map(len, pieces)))[:-1:2]


def count_tokens(text: str) -> int:
    """Much as spaCy counts: hyphens, clitics and punctuation are tokens. HTML tags are not."""
    text = TAGS.sub(" ", text)
    return len(WITHOUT_COMPOUNDS.findall(text)) + len(CONTRACTION.findall(text))


def word_spans(text: str) -> list[tuple[int, int]]:
    return [
        (start, start + len(token))
        for token, start in zip(*split(text), strict=True)
        if (token[0].isalnum() or token[0] == "_") and token[-1] != ";"
    ]


def textattack_words(text: str) -> list[tuple[str, int]]:
    """Words as TextAttack 0.3.11 finds them in English text, and where each starts."""
    return [
        (word, run.start() + run[0].index(word[0]))
        for run in TEXTATTACK_RUN.finditer(text)
        if (word := run[0].strip(TEXTATTACK_INNER))
    ]
