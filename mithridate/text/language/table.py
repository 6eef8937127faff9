"""The table that scripts/build_wordnet.py writes: a zip of text columns, each read on first use.

A part of speech (pos) is n, v, a or r. A count says how often a sense occurs in WordNet's tagged
corpus, and is left out when it is 0.

    synsets      by line number  its one-word lemmas: `movie:26 film:17`
    senses       lemma           its synsets, commonest first for each pos: `n81:17 v90`
    similar      synset          for an adjective in that corpus, the similar ones in it
    exceptions   `pos form`      an irregular form's lemmas
    inflections  `pos lemma`     its forms in the order of INFLECTED, with commas between
    phrases      first word      pos and second word of each expression: `vup vaway`
    names        name            its kind, then `common` if it is an ordinary word too
    tags         word            its commonest Penn tag
"""

import zipfile
from functools import cache
from pathlib import Path

FILE = Path(__file__).with_name("wordnet.zip")
OFFENSIVE = "!"  # leads the lemmas of a synset that WordNet marks as a slur or an obscenity
INFLECTED = {
    "n": ("NNS",),
    "v": ("VBD", "VBN", "VBG", "VBZ"),
    "a": ("JJR", "JJS"),
    "r": ("RBR", "RBS"),
}


def column(name: str) -> list[str]:
    with zipfile.ZipFile(FILE) as archive:
        return archive.read(name).decode().split("\n")


@cache
def section(name: str) -> dict[str, str]:
    return dict(zip(column(f"{name}.keys"), column(f"{name}.values"), strict=True))


@cache
def synsets() -> list[str]:
    return column("synsets.values")
