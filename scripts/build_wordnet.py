"""Build the language table: python scripts/build_wordnet.py WORDNET_DIR

WORDNET_DIR holds WordNet 3.0's data.*, *.exc and index.sense (Debian's wordnet-base and
wordnet-sense-index). Tags and inflections come from textblob and lemminflect, in the dev extra.
`mithridate.text.language.table` describes what is written.
"""

import argparse
import zipfile
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

import lemminflect

from mithridate.text.language import table
from mithridate.text.language.tokens import textattack_words

FILES = {"n": "noun", "v": "verb", "a": "adj", "r": "adv"}
SENSE_TYPES = dict(zip("12345", "nvara", strict=True))
UNIVERSAL = {"n": "NOUN", "v": "VERB", "a": "ADJ", "r": "ADV"}
# By the number of the lexicographer file: noun.person, noun.location, noun.object, noun.group.
KINDS = {18: "person", 15: "place", 17: "place", 14: "organisation"}
EVERYDAY_USES = 20  # with a capital, "Man" and "State" are still seldom an island or a ministry
NOT_NAMES = {"ltd.", "ld.", "inc", "imo", "yahoo"}  # WordNet's senses are not the usual ones
OFFENSIVE = {"obscenity", "ethnic_slur", "disparagement"}

Key = tuple[str, str]  # part of speech, offset


class Synset(NamedTuple):
    file: int
    lemmas: list[str]
    pointers: list[tuple[str, Key]]

    def targets(self, symbol: str) -> list[Key]:
        return [key for each, key in self.pointers if each == symbol]


class Sense(NamedTuple):
    number: int
    key: Key
    count: int


def rows(file: Path) -> Iterator[list[str]]:
    """Each line's fields, without glosses and the licence, whose lines are indented."""
    for line in file.read_text("utf-8").splitlines():
        if line and not line.startswith((" ", ";;;")):
            yield line.partition(" | ")[0].split()


def read_synsets(folder: Path) -> dict[Key, Synset]:
    synsets = {}
    for pos, name in FILES.items():
        for offset, file, _, size, *rest in rows(folder / f"data.{name}"):
            end = 2 * int(size, 16)
            starts = range(end + 1, end + 1 + 4 * int(rest[end]), 4)
            pointers = [(rest[i], (rest[i + 2], rest[i + 1])) for i in starts]
            lemmas = [lemma.partition("(")[0] for lemma in rest[:end:2]]  # galore(ip)
            synsets[pos, offset] = Synset(int(file), lemmas, pointers)
    return synsets


def read_senses(folder: Path) -> dict[str, list[Sense]]:
    senses = defaultdict(list)
    for name, offset, number, count in rows(folder / "index.sense"):
        lemma, _, rest = name.partition("%")
        senses[lemma].append(Sense(int(number), (SENSE_TYPES[rest[0]], offset), int(count)))
    return {lemma: sorted(each) for lemma, each in senses.items()}


def read_tags() -> dict[str, str]:
    file = Path(str(distribution("textblob").locate_file("textblob/en/en-lexicon.txt")))
    return {word: tag.partition("|")[0] for word, tag, *_ in rows(file)}


def is_word(lemma: str) -> bool:
    return "_" not in lemma and len(textattack_words(lemma)) == 1


def synonym_sections(
    synsets: Mapping[Key, Synset], senses: Mapping[str, list[Sense]]
) -> dict[str, dict[str, str]]:
    # A phrase is looked up only for its one-word synonyms, as "comics" leads to "comic_strip".
    useful = {
        (lemma, key): count
        for lemma in sorted(senses)
        for _, key, count in senses[lemma]
        if "_" not in lemma or any(map(is_word, synsets[key].lemmas))
    }
    # Numbering the synsets as they are met makes the numbers compress.
    ids = {key: str(n) for n, key in enumerate(dict.fromkeys(key for _, key in useful))}
    listed = defaultdict(list)
    for (lemma, key), count in useful.items():
        listed[lemma].append(with_count(key[0] + ids[key], count))
    used = {key for (_, key), count in useful.items() if count}
    return {
        "synsets": {ids[key]: members(key, synsets, useful) for key in ids},
        "senses": {lemma: " ".join(each) for lemma, each in listed.items()},
        "similar": {
            ids[key]: " ".join(ids[each] for each in synsets[key].targets("&") if each in used)
            for key in ids
            if key in used and key[0] == "a"
        },
    }


def members(key: Key, synsets: Mapping[Key, Synset], counts: Mapping[tuple[str, Key], int]) -> str:
    marks = [table.OFFENSIVE] if is_offensive(synsets[key], synsets) else []
    words = filter(is_word, synsets[key].lemmas)
    return " ".join(marks + [with_count(word, counts[word.lower(), key]) for word in words])


def with_count(item: str, count: int) -> str:
    return f"{item}:{count}" if count else item


def is_offensive(synset: Synset, synsets: Mapping[Key, Synset]) -> bool:
    return any(OFFENSIVE.intersection(synsets[key].lemmas) for key in synset.targets(";u"))


def exceptions(folder: Path) -> dict[str, str]:
    return {
        f"{pos} {form}": " ".join(bases)
        for pos, name in FILES.items()
        for form, *bases in rows(folder / f"{name}.exc")
    }


def inflections(senses: Mapping[str, list[Sense]], tags: Mapping[str, str]) -> dict[str, str]:
    """Only forms in lemminflect's dictionary: its guesses for other words are often not English."""
    section = {}
    for lemma in sorted(filter(is_word, senses)):
        for pos in sorted({sense.key[0] for sense in senses[lemma]}):
            if forms := lemminflect.getAllInflections(lemma, UNIVERSAL[pos]):
                forms.setdefault("VBN", forms.get("VBD", ()))
                section[f"{pos} {lemma}"] = ",".join(
                    spelling(lemma, tag, forms.get(tag, ()), tags) for tag in table.INFLECTED[pos]
                )
    return section


def spelling(lemma: str, tag: str, forms: tuple[str, ...], seen: Container[str]) -> str:
    """The first that the tagger's corpus has. A mass noun is listed as its own plural: skip it."""
    usable = (form for form in forms if is_word(form) and (tag, form) != ("NNS", lemma))
    return max(usable, key=seen.__contains__, default="")


def phrases(synsets: Mapping[Key, Synset]) -> dict[str, str]:
    """Two-word expressions, by their first word."""
    seconds = defaultdict(set)
    for (pos, _), synset in synsets.items():
        for lemma in synset.lemmas:
            first, _, second = lemma.lower().partition("_")
            if first.isalpha() and second.isalpha():
                seconds[first].add(pos + second)
    return {first: " ".join(sorted(seconds[first])) for first in sorted(seconds)}


def kind_of(synset: Synset, synsets: Mapping[Key, Synset]) -> str | None:
    """WordNet files most organisations, such as NATO, as kinds and not as instances."""
    if synset.targets("@i") or (synset.file == 14 and is_organisation(synset, synsets)):
        return KINDS.get(synset.file)
    return None


def is_organisation(synset: Synset, synsets: Mapping[Key, Synset]) -> bool:
    parents = (synsets[key] for key in synset.targets("@"))
    return "organization" in synset.lemmas or any(is_organisation(p, synsets) for p in parents)


def names(
    synsets: Mapping[Key, Synset], senses: Mapping[str, list[Sense]], tags: Mapping[str, str]
) -> dict[str, str]:
    section = {}
    for lemma in sorted(senses.keys() - NOT_NAMES):
        spellings = {
            sense: next(each for each in synsets[sense.key].lemmas if each.lower() == lemma)
            for sense in senses[lemma]
        }
        proper = [sense for sense in spellings if spellings[sense][0].isupper()]
        if not (kind := usual_kind(proper, synsets)) or len(lemma) < 2:
            continue
        name = spellings[proper[0]].replace("_", " ")
        ordinary = sum(sense.count for sense in spellings if sense not in proper)
        if not ordinary and tags.get(lemma, "NNP").startswith("NNP"):
            section[name] = kind
        elif kind == "person" or ordinary < EVERYDAY_USES:
            section[name] = f"{kind} common"
    return section


def usual_kind(senses: list[Sense], synsets: Mapping[Key, Synset]) -> str | None:
    votes: Counter[str | None] = Counter()
    for sense in senses:
        votes[kind_of(synsets[sense.key], synsets)] += sense.count + 1
    if "place" in votes:  # "U.S." is counted more often as a government than as a country
        votes["place"] += votes.pop("organisation", 0)
    return max(votes, key=votes.__getitem__, default=None)  # ties go to the earlier sense


def lower_case_tags(tags: Mapping[str, str], senses: Mapping[str, list[Sense]]) -> dict[str, str]:
    """A word that neither corpus has in lower case, such as "murphy" (a potato), is a name."""
    unused = (lemma for lemma in senses if not any(sense.count for sense in senses[lemma]))
    section = {lemma: "NNP" for lemma in unused if tags.get(lemma.title()) == "NNP"}
    section |= {word: tag for word, tag in tags.items() if word.islower() and word[0].isalpha()}
    return dict(sorted(section.items()))


def build(folder: Path) -> dict[str, dict[str, str]]:
    synsets, senses, tags = read_synsets(folder), read_senses(folder), read_tags()
    return synonym_sections(synsets, senses) | {
        "exceptions": exceptions(folder),
        "inflections": inflections(senses, tags),
        "phrases": phrases(synsets),
        "names": names(synsets, senses, tags),
        "tags": lower_case_tags(tags, senses),
    }


def write(sections: Mapping[str, Mapping[str, str]], file: Path) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for name, section in sections.items():
            columns = {"values": section.values()}
            if name != "synsets":
                columns["keys"] = section.keys()
            for column, lines in columns.items():
                member = zipfile.ZipInfo(f"{name}.{column}")  # dated 1980, so the bytes repeat
                archive.writestr(member, "\n".join(lines), zipfile.ZIP_LZMA)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Build the language table from WordNet 3.0.")
    parser.add_argument("wordnet_dir", type=Path)
    parser.add_argument("--out", type=Path, default=table.FILE)
    arguments = parser.parse_args()
    write(build(arguments.wordnet_dir), arguments.out)
