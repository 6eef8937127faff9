"""Our own attack: shortlist edits, then choose by refitting the rows that they touch.

The attacker knows the victim, the recipe and the graph, and trains replicas with seeds of its own.
Much of an embedding is peculiar to its seed, and an edit that exploits that part does nothing to a
retrained model, so every rating here is a mean over the victim and the replicas.

1. Anchors are the entities worth moving: the target's two ends, and some rivals.
2. Each anchor is refitted under a push that harms the target, which shows where it can be moved.
3. Edits are shortlisted by how much better they fit there (additions) or worse (deletions).
4. The two rows of each shortlisted edit are refitted with it, and the target is ranked again.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mithridate.engine import seeds
from mithridate.engine.specs import number
from mithridate.graph.attacks.base import Attacker, Edit, Situation
from mithridate.graph.attacks.contest import Contest, expected_mrr
from mithridate.graph.attacks.refit import Refitter, Sample
from mithridate.graph.embeddings import CHUNK
from mithridate.graph.triples import ENDS, is_among_first, no_triples

RIVALS, CLOSEST, FARTHEST = 32, 3, 1024  # ranks: of rivals that count, are anchors, may be anchors
SCANNED = 32_768  # training queries, the most answered, that an end may be made to answer
ADDITIONS, DELETIONS, KEPT = 16, 512, 4  # edits of an anchor: rated by their loss, and refitted

# Indices of anchors, directed triples in which those are given, and how many of each one's to keep.
Family = tuple[np.ndarray, np.ndarray, int]


@dataclass(frozen=True)
class Search:
    sign: int  # 1 to add, -1 to delete
    replicas: int = number(4, int, 0, 64)

    def __call__(self, situation: Situation) -> Iterator[Edit]:
        """Each edit is chosen given those taken before. Its score is 1 - the expected MRR."""
        refitters, size = situation.attacker.once(prepare), situation.rules.size
        tables, offered = [refitter.trained.entities for refitter in refitters], no_triples()
        while True:
            contests, anchors = self.contests(situation, refitters, tables)
            triples = self.shortlist(situation, contests, anchors, size.keys(offered))
            if not len(triples):
                return
            ends = situation.victim.ids(triples[:, ENDS])
            rows = [contest.edited(triples, self.sign) for contest in contests]
            margins = [
                contest.margins(ends, new) for contest, new in zip(contests, rows, strict=True)
            ]
            mrrs, taken = expected_mrr(torch.stack(margins).mean(0)), len(situation.taken)
            # Targets at one hub often agree on a deletion. What is gone anyway comes last.
            gone = [self.sign < 0 and tuple(each) in situation.pooled for each in triples.tolist()]
            for best in np.lexsort((mrrs, np.array(gone))):
                offered = np.vstack([offered, triples[best]])
                yield Edit(triples[best], 1 - float(mrrs[best]))
                if len(situation.taken) > taken:
                    moved = zip(tables, rows, strict=True)
                    tables = [table.index_put((ends[best],), new[best]) for table, new in moved]
                    break

    def contests(
        self, situation: Situation, refitters: list[Refitter], tables: list[Tensor]
    ) -> tuple[list[Contest], np.ndarray]:
        """The target in each model, and its anchors: its two ends, then rivals."""
        victim, ends = situation.victim, situation.target[ENDS]
        queries, pairs = victim.ids(situation.queries), list(zip(refitters, tables, strict=True))
        models = [refitter.trained for refitter in refitters]
        if situation.taken:
            models = [r.trained.with_tensors({"entities": table}) for r, table in pairs]
        scores = torch.stack([each.scores(each.query_vectors(queries)) for each in models]).sum(0)
        filtered = torch.zeros_like(scores, dtype=torch.bool)
        sides, answers = map(victim.ids, situation.rules.graph.known.answers(situation.queries))
        filtered[sides, answers] = True
        filtered[[0, 1], queries[:, 2]] = True  # a named target may be in no split
        order = scores.masked_fill(filtered, -math.inf).topk(min(FARTHEST, len(tables[0]))).indices
        # An entity with few triples is easily moved, so take each that has fewer than all above it.
        ranked = order.cpu().numpy()
        degrees = refitters[0].sample.degrees[ranked]
        chosen = np.diff(np.minimum.accumulate(degrees, axis=1), prepend=0) < 0
        chosen[:, :CLOSEST] = True
        chosen &= self.sign > 0  # deleting a rival's triples does next to nothing
        anchors = np.append(ends, np.setdiff1d(ranked[chosen], ends))
        return [Contest(*pair, queries, order[:, :RIVALS], filtered) for pair in pairs], anchors

    def shortlist(
        self,
        situation: Situation,
        contests: list[Contest],
        anchors: np.ndarray,
        offered: np.ndarray,
    ) -> np.ndarray:
        """Permitted triples, whose keys are not among the `offered`."""
        rules, size, kept = situation.rules, situation.rules.size, [no_triples()]
        pushed = [contest.pushed(anchors) for contest in contests]
        if self.sign > 0:
            families, may = additions(situation, contests, anchors, pushed), rules.may_add
        else:
            owners, queries = contests[0].refitter.sample.of(anchors, DELETIONS)
            families, may = [(owners, queries, KEPT)], rules.may_delete
        for owners, queries, count in families:
            triples = size.forward(queries)
            allowed = may(triples) & ~np.isin(size.keys(triples), offered)
            if allowed.any():
                owners, queries, triples = owners[allowed], queries[allowed], triples[allowed]
                pairs, rows = zip(contests, pushed, strict=True), situation.victim.ids(owners)
                relief = torch.stack([contest.relief(queries, new[rows]) for contest, new in pairs])
                order = np.lexsort((-self.sign * relief.sum(0).cpu().numpy(), owners))
                kept.append(triples[order[is_among_first(owners[order], count)]])
        return size.distinct(np.concatenate(kept))


def prepare(attacker: Attacker) -> list[Refitter]:
    sample = Sample(attacker.rules.graph, attacker.recipe, seeds.generator(attacker.seed, "refit"))
    return [
        Refitter(each, attacker.recipe, sample) for each in (attacker.victim, *attacker.replicas)
    ]


def most_answered(attacker: Attacker) -> tuple[np.ndarray, list[Tensor]]:
    """Training queries, and their vectors in each model."""
    refitters = attacker.once(prepare)
    triples = refitters[0].sample.triples
    _, first, counts = np.unique(attacker.rules.size.query_keys(triples), True, return_counts=True)
    lots = seeds.lots(attacker.seed, triples[first, :2])
    queries = triples[first[np.lexsort((lots, -counts))[:SCANNED]], :2]
    chunks = attacker.victim.ids(queries).split(CHUNK)
    return queries, [torch.cat([r.trained.query_vectors(c) for c in chunks]) for r in refitters]


def additions(
    situation: Situation, contests: list[Contest], anchors: np.ndarray, pushed: list[Tensor]
) -> list[Family]:
    """Make an end answer a training query, or link any anchor to an end.

    A link may use any relation, which finds the symmetric, inverse and near-duplicate ones.
    """
    size = situation.rules.size

    def family(queries: np.ndarray, vectors: list[Tensor], movers: int, count: int) -> Family:
        """For each of the first anchors, the queries whose score of it gains most by its push."""
        gains = []
        for contest, asked, rows in zip(contests, vectors, pushed, strict=True):
            both = torch.cat([rows[:movers], contest.table[situation.victim.ids(anchors[:movers])]])
            after, before = contest.refitter.model.scores(asked, both).T.chunk(2)
            gains.append(after - before)
        best = torch.stack(gains).sum(0).topk(min(ADDITIONS, len(queries))).indices.cpu().numpy()
        owners = np.arange(movers).repeat(best.shape[1])
        others, relations = queries[best.ravel()].T
        return owners, np.stack([anchors[owners], size.reverse(relations), others], axis=1), count

    queries, vectors = situation.attacker.once(most_answered)
    families = [family(queries, vectors, 2, KEPT)]
    links = np.array(list(itertools.product(anchors[:2], range(2 * size.relations))))
    if len(links := links[~situation.rules.is_target_query(links)]):
        given, relations = situation.victim.ids(links).T
        vectors = [contest.refitter.query(contest.table[given], relations) for contest in contests]
        families.append(family(links, vectors, len(anchors), 1))
    return families
