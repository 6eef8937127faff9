"""Each target's best neighbours. Shards keep only these, so per-neighbour scores never travel."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mithridate.graph.attacks.base import Attack
from mithridate.graph.attacks.dissimilar import can_copy
from mithridate.graph.rules import Rules
from mithridate.graph.shards import Neighbourhoods
from mithridate.graph.triples import ROLES, is_among_first, triples_of

SCHEMA = pa.schema(
    {"measure": pa.string(), "action": pa.string(), "target": pa.int64()}
    | {"deletable": pa.bool_(), "score": pa.float64()}
    | dict.fromkeys(ROLES, pa.int64())
)


def length(budget: int) -> int:
    """More than the budget, because an earlier deletion can rule out a later one."""
    return 2 * budget + 16


def shortlist(
    near: Neighbourhoods, ratings: dict[str, np.ndarray], rules: Rules, ids: np.ndarray, budget: int
) -> pa.Table:
    """The best pairs for each measure and action. `ids` are the targets' numbers in the run.

    Additions start from what a deletion would pick, and from undeletable neighbours after those.
    """
    triples = near.triples[near.triple_of]
    deletable = near.deletable[near.triple_of]
    usable = {"delete": deletable, "add": can_copy(triples, near.targets[near.target_of], rules)}
    tables = []
    for measure, scores in ratings.items():
        order = np.lexsort((-scores, ~deletable, near.target_of))  # stable: ties go to lower ids
        for action, mask in usable.items():
            pairs = order[mask[order]]
            pairs = pairs[is_among_first(near.target_of[pairs], length(budget))]
            names = [pa.repeat(name, len(pairs)) for name in (measure, action)]
            values = [
                ids[near.target_of[pairs]],
                deletable[pairs],
                scores[pairs],
                *triples[pairs].T,
            ]
            tables.append(pa.table([*names, *values], schema=SCHEMA))
    return pa.concat_tables(tables)


def of(attack: Attack, lists: pa.Table) -> pa.Table:
    return lists.filter(
        (pc.field("measure") == attack.measure) & (pc.field("action") == attack.action)
    )


def merge(
    parts: Sequence[pa.Table], targets: int, budget: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each target's (triples, scores) from one attack's lists, however the graph was cut."""
    rows = pa.concat_tables([SCHEMA.empty_table(), *parts]).sort_by(
        [("target", "ascending"), ("deletable", "descending"), ("score", "descending")]
        + [(role, "ascending") for role in ROLES]
    )
    edges = rows["target"].to_numpy().searchsorted(np.arange(1, targets))
    triples, scores = triples_of(rows), rows["score"].to_numpy()
    lists = zip(np.split(triples, edges), np.split(scores, edges), strict=True)
    return [(triples[: length(budget)], scores[: length(budget)]) for triples, scores in lists]
