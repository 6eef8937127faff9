"""Gradient rollback (Lawrence et al., 2021). The attacker watches the victim's training.

Training is replayed with the victim's seed. Each neighbour of a target is credited with the change
that each of its steps made to its subject's, relation's and object's rows. Its score is the fall
in sigmoid(f(target)) when that is taken back. Nothing is kept for the other triples.
"""

import numpy as np
import torch
from torch import Tensor

from mithridate.engine.devices import add_rows
from mithridate.graph import training
from mithridate.graph.attacks.base import Attacker
from mithridate.graph.embeddings import Embeddings
from mithridate.graph.shards import Neighbourhoods
from mithridate.graph.triples import ENDS

Rows = tuple[Tensor, ...]  # the subjects', the relations' and the objects'


def rollback(attacker: Attacker, near: Neighbourhoods) -> dict[str, np.ndarray]:
    graph, device = attacker.rules.graph, attacker.victim.entities.device
    members, credits = [], []
    for poison, seed in attacker.defence.plan(graph, None, attacker.seed, device).members:
        replay = training.start(graph, attacker.recipe, seed, device, poison)
        credits.append(record(replay, near.triples))
        members.append(replay.embeddings())
    joined = tuple(torch.cat(rows, dim=1) for rows in zip(*credits, strict=True))
    return {"rollback": falls(Embeddings.joined(members), joined, near)}


def record(replay: training.Training, watched: np.ndarray) -> Rows:
    """Run the training, and sum the changes for each of the `watched` triples, which are sorted."""
    live = replay.embeddings()
    tables, size = (live.entities, live.relations, live.entities), live.size
    keys = size.keys(watched)
    sums = tuple(table.new_zeros(len(watched), table.shape[1]) for table in tables)
    for triples, step in replay.steps():
        found = size.keys(triples[triples[:, 0] < size.entities])
        places = keys.searchsorted(found)
        places = places[keys.take(places, mode="clip") == found]
        ids = live.ids(watched[places]).T
        before = [table[column] for table, column in zip(tables, ids, strict=True)]
        step()
        for total, table, column, rows in zip(sums, tables, ids, before, strict=True):
            add_rows(total, live.ids(places), table[column] - rows)
    return sums


def falls(model: Embeddings, credits: Rows, near: Neighbourhoods) -> np.ndarray:
    keys, found = model.size.keys(near.triples), []
    for target_of, triples in near.in_chunks():
        targets = model.ids(near.targets[target_of])
        places, ids = model.ids(keys.searchsorted(model.size.keys(triples))), model.ids(triples)
        rows = model.rows(targets)
        # A self-loop's subject and object are one row, whose change counts once.
        subjects, objects = (
            rows[end]
            - credits[0][places].where(
                ids[:, :1] == targets[:, end, None],
                credits[2][places] * (ids[:, 2:] == targets[:, end, None]),
            )
            for end in ENDS
        )
        relations = rows[1] - credits[1][places] * (ids[:, 1:2] == targets[:, 1:2])
        before, after = (
            model.score(*each).double() for each in (rows, (subjects, relations, objects))
        )
        # The difference of sigmoids, in a form that keeps its digits where both are near 0 or 1.
        found.append(before.sigmoid() * (-after).sigmoid() - after.sigmoid() * (-before).sigmoid())
    return torch.cat(found).cpu().numpy()
