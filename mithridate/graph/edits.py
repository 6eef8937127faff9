"""The caller of attacks: it enforces the rules and the budget, whatever an attack proposes."""

from collections import Counter
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mithridate.engine import seeds
from mithridate.graph import shortlists
from mithridate.graph.attacks.base import Action, Attack, Situation
from mithridate.graph.batches import Poison
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.rules import Rules
from mithridate.graph.triples import ROLES, Graph, Size, triples_of

SCHEMA = pa.schema(
    {"target": pa.int64(), "action": pa.string()}
    | dict.fromkeys(ROLES, pa.int64())
    | {"score": pa.float64()}
)


class Ledger:
    """The edits made so far. Targets may share an edit, which is then made once."""

    def __init__(self, rules: Rules, action: Action) -> None:
        self.rules, self.action = rules, action
        self.targets_of: dict[tuple[int, ...], set[int]] = {}
        self.lost: Counter[int] = Counter()

    def admit(self, target: int, triple: np.ndarray) -> bool:
        key = tuple(triple.tolist())
        if key not in self.targets_of:
            if not (self.may_add(triple) if self.action == "add" else self.take_away(triple)):
                return False
            self.targets_of[key] = set()
        is_new = target not in self.targets_of[key]
        self.targets_of[key].add(target)
        return is_new

    def may_add(self, triple: np.ndarray) -> bool:
        return self.rules.may_add(triple[None])[0]

    def take_away(self, triple: np.ndarray) -> bool:
        """Count a deletion, unless with the earlier ones it would leave an entity no triple."""
        ends, degrees = {int(triple[0]), int(triple[2])}, self.rules.graph.degrees
        spare = all(degrees[end] - self.lost[end] > 1 for end in ends)
        if spare and self.rules.may_delete(triple[None])[0]:
            self.lost.update(ends)
            return True
        return False


def choose_edits(
    attack: Attack,
    victim: Embeddings,
    graph: Graph,
    targets: np.ndarray,
    rated: pa.Table,
    budget: int,
    seed: int,
) -> pa.Table:
    """Up to `budget` edits for each target in turn. `rated` holds the shards' shortlists."""
    ledger = Ledger(Rules(graph, targets), attack.action)
    lists = shortlists.merge(rated, attack, len(targets), budget)
    rows = []
    for index, target in enumerate(targets):
        rng = seeds.generator(seed, attack.name, *target)
        proposals = attack.propose(
            Situation(victim, ledger.rules, target, budget, rng, *lists[index])
        )
        admitted = (proposal for proposal in proposals if ledger.admit(index, proposal[0]))
        for triple, score in islice(admitted, budget):
            values = (index, attack.action, *triple.tolist(), score)
            rows.append(dict(zip(SCHEMA.names, values, strict=True)))
    return pa.Table.from_pylist(rows, SCHEMA)


def poison_of(edits: pa.Table, size: Size) -> Poison:
    deleted, added = (edits.filter(pc.field("action") == action) for action in ("delete", "add"))
    return Poison(size.distinct(triples_of(deleted)), size.distinct(triples_of(added)))
