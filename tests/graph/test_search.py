import itertools

import numpy as np
import pytest
import torch

from mithridate import graph
from mithridate.graph import ATTACKS, MODELS, tasks
from mithridate.graph.attacks import contest, refit
from mithridate.graph.data import read_data
from mithridate.graph.recipe import Recipe
from mithridate.graph.training import fit
from mithridate.graph.triples import ENDS, Poison
from tests import oracles
from tests.conftest import (
    GRAPH,
    QUICK,
    TARGETS,
    attacker_of,
    edit_table,
    edits_of,
    friends,
    random_embeddings,
)


def contest_of(victim, splits, target, spec=None):
    """Against all entities."""
    recipe = attacker_of(victim, splits, target[None], spec=spec).recipe
    refitter = refit.Refitter(
        victim, recipe, refit.Sample(splits, recipe, np.random.default_rng(0))
    )
    queries = splits.size.both_ways(target[None])[0]
    filtered = np.zeros((2, splits.size.entities), bool)
    filtered[splits.known.answers(queries)] = True
    rivals = victim.ids(np.tile(np.arange(splits.size.entities), (2, 1)))
    return contest.Contest(
        refitter, victim.entities, victim.ids(queries), rivals, victim.ids(filtered) > 0
    )


def test_the_expected_mrr_is_the_mean_over_who_wins():
    margins = torch.randn(1, 2, 6, generator=torch.Generator().manual_seed(0))
    chances, expected = (margins[0] / contest.NOISE).sigmoid().numpy(), 0
    for wins in map(np.array, itertools.product([0, 1], repeat=6)):
        expected += np.where(wins, chances, 1 - chances).prod(1).mean() / (1 + wins.sum())
    assert contest.expected_mrr(margins)[0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("model", MODELS)
def test_margins_are_those_of_a_table_with_the_moved_rows(model, device):
    victim, target = random_embeddings(GRAPH.size, model).to(device), TARGETS[-1]
    found = contest_of(victim, GRAPH, target)
    moved = victim.ids([[target[0], 38], [37, target[2]], [36, 39]])
    rows = random_embeddings(GRAPH.size, model, seed=1).entities[:6].view(3, 2, -1).to(device)
    for entities, new, margins in zip(moved, rows, found.margins(moved, rows), strict=True):
        changed = victim.with_tensors({"entities": victim.entities.index_put((entities,), new)})
        scores = oracles.scores(victim.model, oracles.tables_of(changed), target).detach()
        for side, answer in enumerate(target[[2, 0]]):
            expected = (scores[side] - scores[side, answer])[~found.filtered[side]].sort().values
            ours = margins[side][margins[side] > contest.NEVER].sort().values
            torch.testing.assert_close(ours, expected.float(), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("model", MODELS)
def test_a_refit_without_an_edit_moves_nothing_and_candidates_do_not_meet(model, device):
    victim = random_embeddings(GRAPH.size, model).to(device)
    found = contest_of(victim, GRAPH, TARGETS[0])
    torch.testing.assert_close(
        found.edited(GRAPH.test[:3], 0), victim.entities[GRAPH.test[:3, ENDS]]
    )
    together, alone = found.edited(GRAPH.test[:3], 1), found.edited(GRAPH.test[1:2], 1)
    torch.testing.assert_close(together[1], alone[0], atol=1e-3, rtol=0)
    assert not torch.allclose(together, victim.entities[GRAPH.test[:3, ENDS]], atol=0.01)


def test_refitting_foretells_retraining_from_scratch(device):
    splits = read_data(friends(), seed=0).graph
    recipe = Recipe.of(QUICK, splits)
    victim = fit(splits, recipe, 0, device)
    for target in splits.test[:3]:
        found, near = (
            contest_of(victim, splits, target, QUICK),
            oracles.neighbours(splits.train, target),
        )
        foretold = contest.expected_mrr(
            found.margins(victim.ids(near[:, ENDS]), found.edited(near, -1))
        )
        real = [
            fit(splits, recipe, 1, device, Poison(x[None])).triple_scores(target[None])[0]
            for x in near
        ]
        assert np.argmin(foretold) == np.argmin(real)


def test_each_edit_is_chosen_given_the_earlier_ones():
    splits = read_data(friends(), seed=0).graph
    victim = fit(splits, Recipe.of(QUICK, splits), 0, torch.device("cpu"))
    edits = edit_table(ATTACKS["add-search"], victim, splits, splits.test[:4], 3, spec=QUICK)
    assert (np.diff(edits["score"].to_numpy().reshape(4, 3)) > 0).all()  # the harm mounts up


def test_the_search_finds_planted_weaknesses_with_replicas_of_its_own(monkeypatch):
    calls, fit = [], tasks.fit
    monkeypatch.setattr(tasks, "fit", lambda *args: calls.append(args[2]) or fit(*args))
    attacks = ["del-search:replicas=2", "add-search:replicas=2", "add-random-near"]
    _, deletion, addition, chance = graph.audit(friends(), model=QUICK, attack=attacks).rows
    assert deletion["damage_low"] > 0.5
    assert addition["damage_low"] > max(chance["damage"], 0.03)
    assert len(calls) == 3 + 4 * 3  # both searches share the replicas
    assert not set(calls[:3]) & set(calls[3:])


def test_a_second_target_does_not_spend_its_deletion_on_what_the_first_took():
    victim, twice = random_embeddings(GRAPH.size), TARGETS[[0, 0]]
    assert len({*map(tuple, edits_of(ATTACKS["del-search"], victim, targets=twice))}) == 2
    assert len({*map(tuple, edits_of(ATTACKS["del-direct"], victim, targets=twice))}) == 1
