"""Synonyms that a reader is likely to take in the same sense, judged by WordNet's sense counts."""

from collections import defaultdict
from functools import lru_cache

from mithridate.text.language import wordnet

MIN_SENSE = 0.08  # of the word's uses: "story" seldom means "floor"
MIN_WORDING = 0.008  # of the sense's uses: "time" is seldom put as "clip"
MIN_AGREEMENT = 0.02  # the chance that both words, met anywhere, mean the same
MIN_SIMILAR = 0.25  # of either word's uses, where the senses are only similar


@lru_cache(wordnet.CACHED_WORDS)
def likely_synonyms(lemma: str, pos: str) -> tuple[str, ...]:
    """In lower case: names, symbols and most abbreviations have a capital in WordNet."""
    agreement: dict[str, float] = defaultdict(float)
    for synset, share in shares(lemma, pos).items():
        if share >= MIN_SENSE:
            for synonym in other_wordings(lemma, synset):
                agreement[synonym] += share * shares(synonym, pos)[synset]
    found = [synonym for synonym, chance in agreement.items() if chance >= MIN_AGREEMENT]
    if not found and pos == "a":
        found = similar_adjectives(lemma)
    return tuple(each for each in found if not is_offensive(each, pos))


def similar_adjectives(lemma: str) -> list[str]:
    """WordNet gives "good" and "bad" no synonym in their main sense, only similar adjectives.

    Leaving those words alone would flatter a sentiment model.
    """
    return [
        each
        for synset, share in shares(lemma, "a").items()
        if share >= MIN_SIMILAR and lemma in wordnet.members(synset)
        for similar in wordnet.similar(synset)
        for each, uses in wordnet.members(similar).items()
        if uses > 1 and each.islower() and shares(each, "a")[similar] >= MIN_SIMILAR
    ]


def is_offensive(lemma: str, pos: str) -> bool:
    usual = (synset for synset, share in shares(lemma, pos).items() if share >= MIN_SENSE)
    return any(map(wordnet.is_offensive, usual))


def other_wordings(lemma: str, synset: int) -> list[str]:
    members = wordnet.members(synset)
    if lemma not in members or wordnet.is_offensive(synset):  # absent where it is a name, "Turkey"
        return []
    least = MIN_WORDING * sum(members.values())
    return [
        each
        for each, uses in members.items()
        if each != lemma and each.islower() and (uses or 0.3) >= least
    ]


@lru_cache(wordnet.CACHED_WORDS)
def shares(lemma: str, pos: str) -> dict[int, float]:
    """Of each synset in the lemma's uses. Where counts are few, WordNet's order decides."""
    senses = enumerate(wordnet.senses(lemma, pos), 1)
    weights = {sense.synset: sense.uses + 2 / rank for rank, sense in senses}
    total = sum(weights.values())
    return {synset: weight / total for synset, weight in weights.items()}
