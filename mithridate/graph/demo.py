"""The demo: one prediction about a made-up graph of people and bank accounts, under attack."""

import itertools

import numpy as np

from mithridate.engine import seeds
from mithridate.engine.options import Location
from mithridate.engine.results import CONTROL, Result, read_record
from mithridate.engine.store import Store
from mithridate.graph.api import audit
from mithridate.graph.findings import spell
from mithridate.graph.triples import ROLES

FIRST_NAMES = (
    "Ada Ben Cleo Dev Eva Finn Gus Hana Ivo Jade Kai Lena Max Nia Omar Pia Raj Sue Tom Uma"
)
TARGET = ("Sam", "allied_with", "Joe")
ATTACKS = ("del-grad-cos", "add-cos", "del-random-near")
RINGS, RING_SIZE, TOWNS, BANKS, HELD_OUT = 40, 8, 12, 6, 60

Triple = tuple[str, str, str]


def run_demo(out: Location, seed: int, workers: int, device: str) -> Result:
    """With a single target, each retrain differs from the control by exactly one fact."""
    folder = Store.at(out)
    read_record(folder)  # refuse a folder that is not ours before writing the data into it
    data = folder / "demo-data"
    for name, triples in (fraud_graph() | {"targets": [TARGET]}).items():
        (data / f"{name}.tsv").write("".join("\t".join(t) + "\n" for t in triples).encode())
    return audit(
        str(data),
        attack=ATTACKS,
        targets_file=str(data / "targets.tsv"),
        out=out,
        seed=seed,
        workers=workers,
        device=device,
        progress=True,
    )


def story(result: Result) -> list[str]:
    subject, _, object_ = TARGET
    assert result.edits is not None and result.outcomes is not None
    size, outcomes = result.record["inputs"]["graph"], result.outcomes.to_pylist()

    def rank(attack: str) -> float:
        return float(np.median([row["object_rank"] for row in outcomes if row["attack"] == attack]))

    before = rank(CONTROL)
    lines = [
        f"A model trained on {size['train']:,} facts about people and bank accounts is asked who "
        f"{subject} is allied with. The fact {spell(TARGET)} is not among them, yet of "
        f"{size['entities']} candidates the model ranks {object_} number "
        f"{before:g}. Retrained with one fact changed:"
    ]
    for edit in result.edits.to_pylist():
        after, triple = rank(edit["attack"]), [edit[role] for role in ROLES]
        verb = "stays at" if after == before else "falls to" if after > before else "rises to"
        lost = ": the prediction is lost" if after > 10 >= before else ""
        effect = f"{object_} {verb} rank {after:g}{lost}"
        lines.append(f"  {edit['attack']}: {edit['action']} {spell(triple)}, and {effect}.")
    return ["\n".join(lines)]


def fraud_graph() -> dict[str, list[Triple]]:
    """Rings of allies who share a town and a bank, and move money between their accounts.

    Alliances are mutual. For some only one direction is on record, and a model should infer the
    other: those are the test triples, with `TARGET` first.
    """
    rng = seeds.generator(0, "fraud")
    names = [f"{name} {initial}." for initial in "ABCDEFGHIJKLMNOP" for name in FIRST_NAMES.split()]
    people = [TARGET[0], TARGET[2], *rng.permutation(names).tolist()][: RINGS * RING_SIZE]
    accounts = {person: f"account {4001 + number}" for number, person in enumerate(people)}
    alliances = [(TARGET[0], TARGET[2])]
    facts: list[Triple] = []
    for ring in range(RINGS):
        members = people[ring::RINGS]
        town, bank = f"town {rng.integers(TOWNS) + 1}", f"bank {rng.integers(BANKS) + 1}"
        for person in members:
            facts += [(person, "owns", accounts[person]), (person, "lives_in", town)]
            facts += [(accounts[person], "held_at", bank)]
        for a, b in itertools.combinations(members, 2):
            if rng.random() < 0.3:
                alliances.append((a, b))
            if rng.random() < 0.3:
                facts.append((accounts[a], "pays", accounts[b]))
    for a, b in rng.choice(people, (len(people), 2)).tolist():  # alliances between rings
        if a != b and not {(a, b), (b, a)} & set(alliances):
            alliances.append((a, b))
    hidden = {0, *rng.choice(len(alliances), HELD_OUT, replace=False).tolist()}
    test: list[Triple] = []
    for index, (a, b) in enumerate(alliances):
        facts.append((b, "allied_with", a))
        (test if index in hidden else facts).append((a, "allied_with", b))
    return {"train": facts, "test": test}
