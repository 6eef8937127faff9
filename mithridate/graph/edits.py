"""The caller of attacks: it enforces the rules and the budget, whatever an attack proposes."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mithridate.engine import seeds
from mithridate.engine.errors import RunError
from mithridate.graph import shortlists
from mithridate.graph.attacks.base import Attack, Attacker, Edit, Situation
from mithridate.graph.ranking import query_ranks
from mithridate.graph.rules import Rules
from mithridate.graph.triples import ROLES, Poison, Size, TripleSet, no_triples, triples_of

DECOY = tuple(f"decoy_{role}" for role in ROLES)  # a query with its answer, as `both_ways` has it
SCHEMA = pa.schema(
    {"target": pa.int64(), "edit": pa.int64(), "action": pa.string()}
    | dict.fromkeys(ROLES, pa.int64())
    | {"score": pa.float64()}
    | dict.fromkeys(DECOY, pa.int64())
    | {"decoy_rank": pa.float64()}
)

Key = tuple[int, ...]


class Ledger:
    """The edits made so far. Targets may share a triple, which is then changed once."""

    def __init__(self, rules: Rules, attack: Attack) -> None:
        self.rules, self.attack = rules, attack
        self.targets_of: dict[Key, set[int]] = {}
        self.lost: Counter[int] = Counter()  # by entity, and by relation after them
        self.held = np.concatenate([rules.graph.degrees, rules.graph.uses])

    def admit(self, target: int, edit: Edit) -> list[Key]:
        """The edit's triples that are new to this target; none, if any of them is forbidden."""
        keys = self.checked(edit)
        fresh = as_triples([key for key in keys if key not in self.targets_of])
        adds = self.attack.action == "add"
        if not (self.rules.may_add(fresh).all() if adds else self.take_away(fresh)):
            return []
        new = [key for key in keys if target not in self.targets_of.setdefault(key, set())]
        for key in new:
            self.targets_of[key].add(target)
        return new

    def checked(self, edit: Edit) -> list[Key]:
        size, most = self.rules.size, self.attack.triples_per_edit
        triples = np.atleast_2d(edit.triples)
        bounds = [size.entities, size.relations, size.entities]
        shaped = triples.dtype.kind in "iu" and triples.shape[1:] == (3,) and len(triples) <= most
        if not shaped or ((triples < 0) | (triples >= bounds)).any():
            raise RunError(
                f"{self.attack.name} proposed {triples.tolist()}; an edit is at most {most} "
                f"triple(s) of ids below {bounds}"
            )
        return list(dict.fromkeys(map(tuple, triples.tolist())))

    def take_away(self, triples: np.ndarray) -> bool:
        """Count deletions, unless with the earlier ones they would leave some id no triple."""
        offset = self.rules.size.entities
        lost = Counter(each for s, r, o in triples.tolist() for each in {s, o, offset + r})
        spare = all(self.held[each] > self.lost[each] + count for each, count in lost.items())
        if spare and self.rules.may_delete(triples).all():
            self.lost.update(lost)
            return True
        return False


def choose_edits(
    attack: Attack,
    attacker: Attacker,
    rated: Sequence[pa.Table],
    report: Callable[[float], None] = lambda fraction: None,
) -> pa.Table:
    """Up to the budget's edits for each target in turn. `rated` holds the shards' shortlists."""
    ledger, targets = Ledger(attacker.rules, attack), attacker.rules.targets
    lists, rows = shortlists.merge(rated, len(targets), attacker.budget), []
    for index, (target, (triples, scores)) in enumerate(zip(targets, lists, strict=True)):
        report(index / len(targets))
        rng = seeds.generator(attacker.seed, attack.name, *target)
        situation = Situation(attacker, target, rng, triples, scores, ledger.targets_of)
        proposals = attack.propose(situation)
        admitted = ((edit, keys) for edit in proposals if (keys := ledger.admit(index, edit)))
        for number, (edit, keys) in enumerate(islice(admitted, attacker.budget), 1):
            situation.taken.append(edit)
            decoy = [] if edit.decoy is None else edit.decoy.tolist()
            for key in keys:
                values = (index, number, attack.action, *key, edit.score, *decoy)
                rows.append(dict(zip(SCHEMA.names, values, strict=False)))
    with_decoys = [row for row in rows if DECOY[0] in row]
    decoys = as_triples([[row[name] for name in DECOY] for row in with_decoys])
    ranks = query_ranks(attacker.victim, decoys, TripleSet(attacker.rules.size, no_triples()))
    for row, rank in zip(with_decoys, ranks, strict=True):
        row["decoy_rank"] = rank
    return pa.Table.from_pylist(rows, SCHEMA)


def as_triples(rows: Sequence[Sequence[int]]) -> np.ndarray:
    """(n, 3), even of no rows."""
    return np.array(rows, np.int64).reshape(-1, 3)


def poison_of(edits: pa.Table, size: Size) -> Poison:
    deleted, added = (edits.filter(pc.field("action") == action) for action in ("delete", "add"))
    return Poison(size.distinct(triples_of(deleted)), size.distinct(triples_of(added)))


def first_decoys(edits: pa.Table, size: Size) -> pa.Table:
    """The rows that name a target's first decoy on each side."""
    rows = edits.filter(pc.field("decoy_rank").is_valid())
    sides = rows["decoy_relation"].to_numpy() // size.relations
    return rows.take(np.unique(2 * rows["target"].to_numpy() + sides, return_index=True)[1])
