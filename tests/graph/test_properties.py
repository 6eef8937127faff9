from hypothesis import given
from hypothesis import strategies as st

from mithridate.graph import ATTACKS
from mithridate.graph.data import read_data
from tests.conftest import edits_of, random_embeddings, random_graph
from tests.graph.test_attacks import assert_permitted
from tests.graph.test_data import labelled
from tests.seeded import seeded

ENTITIES = st.sampled_from(["0", "00", "NA", "nan", '"q', "é", *"abcdef"])
TRIPLES = st.tuples(ENTITIES, st.sampled_from("rst"), ENTITIES)


def headed(triples):
    return [dict(zip(("subject", "relation", "object"), t, strict=True)) for t in triples]


@seeded(60)
@given(triples=st.lists(TRIPLES, min_size=1, max_size=60), seed=st.integers(0, 2**63 - 1))
def test_a_split_loses_no_triple_keeps_every_label_in_train_and_ignores_order(triples, seed):
    parts, again = (
        [labelled(read_data(headed(rows), seed), split) for split in ("train", "valid", "test")]
        for rows in (triples, triples[::-1])
    )
    assert parts == again
    assert sorted(triple for part in parts for triple in part) == sorted(set(triples))
    assert {label for t in parts[0] for label in t} == {label for t in triples for label in t}


@seeded(60)
@given(
    name=st.sampled_from([name for name in ATTACKS if "rollback" not in name]),
    entities=st.integers(12, 24),
    relations=st.integers(2, 4),
    budget=st.integers(0, 5),
    seed=st.integers(0, 1000),
)
def test_edits_keep_the_budget_and_the_rules_on_any_graph(name, entities, relations, budget, seed):
    graph, attack = random_graph(entities, relations, 70, seed), ATTACKS[name]
    victim, targets = random_embeddings(graph.size, "distmult", seed=seed), graph.test[:3]
    edits = edits_of(attack, victim, graph, targets, budget, seed)
    assert all(len(own) <= budget * attack.triples_per_edit for own in edits)
    assert_permitted(attack.action, edits, graph, targets)
