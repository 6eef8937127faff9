"""Look-ups in WordNet, and the inflections of its lemmas. Words are given in lower case."""

from typing import NamedTuple

from mithridate.text.language import table

CACHED_WORDS = 2**15
PARTS_OF_SPEECH = "nvar"
POS_OF_TAG = {"NN": "n", "VB": "v", "JJ": "a", "RB": "r"}
BASE_TAGS = {"n": ("NN",), "v": ("VB", "VBP"), "a": ("JJ",), "r": ("RB",)}
SUFFIXES = {
    pos: [tuple(rule.split(">")) for rule in rules.split()]
    for pos, rules in {
        "n": "s> ses>s ves>f xes>x zes>z ches>ch shes>sh men>man ies>y",
        "v": "s> ies>y es>e es> ed>e ed> ing>e ing>",
        "a": "er> est> er>e est>e",
        "r": "",
    }.items()
}
ENDINGS = {pos: tuple(old for old, _ in rules) for pos, rules in SUFFIXES.items()}


class Sense(NamedTuple):
    synset: int
    uses: int  # in WordNet's tagged corpus


def senses(lemma: str, pos: str) -> list[Sense]:
    """Commonest first."""
    listed = table.section("senses").get(lemma, "").split()
    parts = (each[1:].partition(":") for each in listed if each[0] == pos)
    return [Sense(int(synset), int(uses or 0)) for synset, _, uses in parts]


def members(synset: int) -> dict[str, int]:
    """The one-word lemmas, in WordNet's case, and how often each was used in this sense."""
    parts = (each.partition(":") for each in table.synsets()[synset].split())
    return {lemma: int(uses or 0) for lemma, _, uses in parts if lemma != table.OFFENSIVE}


def similar(synset: int) -> list[int]:
    return [int(each) for each in table.section("similar").get(str(synset), "").split()]


def is_offensive(synset: int) -> bool:
    return table.synsets()[synset].startswith(table.OFFENSIVE)


def base_forms(word: str, pos: str) -> list[str]:
    """WordNet's morphy, as NLTK has it: the exception list, or else one suffix rule."""
    forms = [word]
    if irregular := table.section("exceptions").get(f"{pos} {word}"):
        forms += irregular.split()
    elif word.endswith(ENDINGS[pos]):
        forms += [word[: -len(old)] + new for old, new in SUFFIXES[pos] if word.endswith(old)]
    index = table.section("senses")
    return [form for form in dict.fromkeys(forms) if pos in index.get(form, "")]


def synonyms(word: str, parts_of_speech: str) -> set[str]:
    """The lemmas of every sense, the word's own included."""
    return {
        lemma
        for pos in parts_of_speech
        for form in base_forms(word, pos)
        for sense in senses(form, pos)
        for lemma in members(sense.synset)
    }


def forms(lemma: str, pos: str) -> dict[str, str]:
    """By Penn tag. Empty for a lemma that is too rare for the dictionary of inflections."""
    listed = table.section("inflections").get(f"{pos} {lemma}")
    if listed is None:
        return {}
    inflected = zip(table.INFLECTED[pos], listed.split(","), strict=True)
    return dict.fromkeys(BASE_TAGS[pos], lemma) | {tag: form for tag, form in inflected if form}
