"""Seeded inputs of any size, which need no download. No default was tuned on them."""

from collections.abc import Callable
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mithridate.text.language import table, wordnet

COMMUNITY = 24  # entities that mostly link to each other
LITTLE_WORDS = "the a of and to in it that with for was this but on at by".split()
VOCABULARY, CUES, CUE_SHARE, LITTLE_SHARE = 4000, 150, 0.12, 0.4
TASTES, GENRES, YEAR = 8, 20, 365 * 86_400


def distinct(draw: Callable[[int], np.ndarray], count: int, rng: np.random.Generator) -> np.ndarray:
    """Exactly so many different keys, shuffled. `draw` is asked again while repeats leave a gap."""
    keys = np.empty(0, np.int64)
    for _ in range(100):
        keys = np.sort(np.concatenate([keys, draw(max(count // 4, 5 * (count - len(keys)) // 4))]))
        keys = keys[np.diff(keys, prepend=-1) > 0]
        if len(keys) >= count:
            return rng.permutation(keys)[:count]
    raise ValueError(f"there is no room for {count:,} different rows")


def zipf(size: int, count: int, rng: np.random.Generator, offset: float = 1) -> np.ndarray:
    """Numbers below `size`, each about as likely as 1 / (number + offset)."""
    return (offset * ((1 + size / offset) ** rng.random(count) - 1)).astype(np.int64)


def graph(
    triples: int, entities: int | None = None, relations: int = 18, seed: int = 0
) -> np.ndarray:
    """(triples, 3) distinct ids in random order, by default with an entity for every eight.

    Relations are of three kinds in turn: symmetric within a community, which gives targets of
    rank 1; from a community to the one paired with it; and to a hub that the community shares.
    """
    rng = np.random.default_rng(seed)
    communities = max(2, (entities or triples // 8) // COMMUNITY)
    entities = communities * COMMUNITY
    hubs = rng.permutation(entities)[zipf(communities, communities * relations, rng)]

    def draw(count: int) -> np.ndarray:
        home, relation = rng.integers(communities, size=count), rng.integers(relations, size=count)
        subject, kind = home * COMMUNITY + zipf(COMMUNITY, count, rng, 12), relation % 3
        away = np.where(kind == 1, (home ^ 1) % communities, home)
        object_ = away * COMMUNITY + zipf(COMMUNITY, count, rng, 12)
        object_ = np.where(kind == 2, hubs[home * relations + relation], object_)
        keys = (subject * relations + relation) * entities + object_
        mirrored = (object_ * relations + relation) * entities + subject
        return np.concatenate(
            [keys[subject != object_], mirrored[(subject != object_) & ~kind.astype(bool)]]
        )

    queries, objects = np.divmod(
        distinct(lambda count: draw(3 * count // 4), triples, rng), entities
    )
    return np.stack([*np.divmod(queries, relations), objects], axis=1)


def labelled(triples: np.ndarray) -> pa.Table:
    """Ids as a user's table would have them: e12, r3, e40."""
    columns = zip(("subject", "relation", "object"), "ere", triples.T, strict=True)
    return pa.table(
        {
            role: pc.binary_join_element_wise(letter, pa.array(ids).cast(pa.string()), "")
            for role, letter, ids in columns
        }
    )


@cache
def english() -> list[str]:
    """The most used words of WordNet's tagged corpus."""
    words = [word for word in table.section("senses") if word.isalpha() and len(word) > 2]
    uses = {
        word: sum(sense.uses for pos in "nva" for sense in wordnet.senses(word, pos))
        for word in words
    }
    return sorted(words, key=lambda word: (-uses[word], word))[:VOCABULARY]


def texts(count: int, words: int = 30, classes: int = 2, seed: int = 0) -> pa.Table:
    """Columns text and label. Each class has cue words, and a tenth of a text's cues mislead."""
    rng, vocabulary = np.random.default_rng(seed), np.array(english() + LITTLE_WORDS, object)
    cues = rng.permutation(VOCABULARY // 2)[: classes * CUES].reshape(classes, CUES)
    plain = np.setdiff1d(np.arange(VOCABULARY), cues)
    labels = rng.integers(classes, size=count)
    lengths = rng.integers(words // 2 + 1, 3 * words // 2 + 1, size=count)
    total = lengths.sum()
    hinted = np.where(
        rng.random(total) < 0.9, labels.repeat(lengths), rng.integers(classes, size=total)
    )
    kind = rng.random(total)
    ids = np.select(
        [kind < CUE_SHARE, kind < CUE_SHARE + LITTLE_SHARE],
        [cues[hinted, zipf(CUES, total, rng, 5)], VOCABULARY + zipf(len(LITTLE_WORDS), total, rng)],
        plain[zipf(len(plain), total, rng, 20)],
    )
    sentences = [" ".join(each) + "." for each in np.split(vocabulary[ids], lengths.cumsum()[:-1])]
    return pa.table({"text": sentences, "label": labels})


def ratings(count: int, users: int, items: int, seed: int = 0) -> pa.Table:
    """Columns user, item, rating and time: tastes of rank 8, and long tails of users and items."""
    rng = np.random.default_rng(seed)
    activity = rng.lognormal(0, 0.8, users)

    def draw(size: int) -> np.ndarray:
        user = rng.choice(users, size, p=activity / activity.sum())
        return user * items + zipf(items, size, rng, 30)

    user, item = np.divmod(distinct(draw, count, rng), items)
    scores = rng.normal(3.5, 0.5, items)[item] + rng.normal(0, 0.4, users)[user]
    for _ in range(TASTES):
        scores += 0.2 * rng.normal(size=users)[user] * rng.normal(size=items)[item]
    stars = rng.normal(scores, 0.6).round().clip(1, 5).astype(np.int64)
    times = 30 * YEAR + rng.integers(3 * YEAR, size=count)
    return pa.table({"user": user, "item": item, "rating": stars, "time": times})


def genres(items: int, seed: int = 0) -> pa.Table:
    """The attributes that `hybrid` needs, for the items of `ratings`."""
    pairs = np.random.default_rng(seed).integers(GENRES, size=(items, 2))
    return pa.table({"item": np.arange(items), "genres": [f"g{a}|g{b}" for a, b in pairs]})
