import gzip

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from scipy import sparse

from mithridate import InputError
from mithridate.graph.data import read_data
from mithridate.graph.shards import load_dgl
from tests.conftest import friends, write_splits


def labelled(data, split="train"):
    columns = data.labels.columns(data.graph.splits[split]).values()
    return set(zip(*(column.to_pylist() for column in columns), strict=True))


def test_odd_labels_are_kept_as_typed(tmp_path):
    train = [("nan", "borders", "NA"), ("null", "r", '"quoted'), ("00412", "part_of", "412")]
    train += [('"both"', "r", "both"), ("New York, NY", "r", "#1"), ("=1+1", "r", "<script>")]
    data = read_data(write_splits(tmp_path, {"train": train, "test": train[:1]}), seed=0)
    assert labelled(data) == set(train)


def test_long_labels_at_the_end_of_a_large_file_stay_whole(tmp_path):
    train = [(str(i), "r", str(i + 1)) for i in range(200_000)]
    train += [("x" * 500 + end, "r", "1") for end in "ab"]
    assert labelled(read_data(write_splits(tmp_path, {"train": train, "test": []}), 0)) == set(
        train
    )


def test_unseen_repeated_and_leaked_triples_are_counted():
    train = [("a", "r", "b"), ("b", "r", "c"), ("a", "r", "b")]
    test = [("a", "r", "c"), ("a", "r", "new"), ("a", "other", "b"), ("b", "r", "c")]
    data = read_data({"train": train, "test": test}, seed=0)
    assert labelled(data, "test") == {("a", "r", "c"), ("b", "r", "c")}
    notes = " ".join(data.notes)
    assert "left out 2 of 4" in notes
    assert "dropped 1 repeated" in notes
    assert "Train also holds 1 test triple," in notes


def test_one_file_gets_a_split_that_keeps_every_label_in_train():
    triples = [("hub", f"r{i % 50}", f"leaf{i}") for i in range(400)] + friends()["train"][:200]
    data = read_data(triples, seed=3)
    parts = [labelled(data, split) for split in ("train", "valid", "test")]
    assert [len(part) for part in parts] == [540, 30, 30]
    assert set.union(*parts) == set(triples)
    assert {label for t in parts[0] for label in t} == {label for t in triples for label in t}
    assert labelled(read_data(triples[::-1], seed=3), "test") == parts[2]
    assert labelled(read_data(triples, seed=4), "test") != parts[2]


def test_named_targets_are_held_out_of_a_seeded_split():
    triples = friends()["train"]
    target = next(t for t in sorted(labelled(read_data(triples, 0))) if t[1] == "friend")
    data = read_data(triples, 0, targets_file=[target, target])
    assert target in labelled(data, "test") - labelled(data)
    assert len(data.named_targets) == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("p1\tfriend\tnobody", "line 3: the object 'nobody' is not in the training triples"),
        ("\t".join(friends()["train"][0]), "line 3: a target must be a prediction"),
    ],
)
def test_a_bad_target_is_an_error_with_its_line(line, message, data, tmp_path):
    (tmp_path / "targets.tsv").write_text("\t".join(friends()["test"][0]) + f"\n\n{line}\n")
    with pytest.raises(InputError, match=rf"targets\.tsv, {message}"):
        read_data(data, 0, tmp_path / "targets.tsv")


def test_split_files_may_differ_in_name_and_format(data, tmp_path):
    splits, folder = friends(), tmp_path / "other"
    folder.mkdir()
    (folder / "Train.tsv.gz").write_bytes(gzip.compress((data / "train.txt").read_bytes()))
    (folder / "kg_dev.csv").write_text((data / "valid.txt").read_text().replace("\t", ","))
    head, relation, tail = zip(*splits["test"], strict=True)
    table = pa.table({"tail": tail, "head": head, "relation": relation})
    pq.write_table(table, folder / "test.parquet")
    (folder / "latest.txt").write_text("not a split")
    for split, triples in splits.items():
        assert labelled(read_data(folder, 0), split) == set(triples)


def test_tables_in_memory_give_the_same_graph(data):
    splits = friends()
    arrow = pa.table(list(zip(*splits["train"], strict=True)), names=["a", "b", "c"])
    given = read_data(
        {"train": arrow, "valid": np.array(splits["valid"]), "test": splits["test"]}, 0
    )
    for name, triples in read_data(data, 0).graph.splits.items():
        np.testing.assert_array_equal(given.graph.splits[name], triples)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"test.txt": "a r b"}, "has no train file"),
        ({"train.txt": "a r b", "train.csv": "a,r,b"}, "several train files"),
        ({"train.txt": "\n\n"}, "train.txt holds no triples"),
        ({"train.txt": "subject relation object\n"}, "train.txt holds no triples"),
    ],
)
def test_an_unusable_folder_is_an_error(files, message, tmp_path):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_data(tmp_path, 0)


def test_too_many_relations_are_refused():
    with pytest.raises(InputError, match="Are the columns subject, relation, object"):
        read_data([("a", str(i), "b") for i in range(40_001)], 0)


@pytest.mark.parametrize("order", [(0, 2, 1), (1, 0, 2)])
def test_a_relation_in_another_column_needs_a_header(order):
    rows = np.array(friends()["train"])[:, order]
    with pytest.raises(InputError, match="second column seems to hold entities"):
        read_data(rows, 0)
    headed = pa.table(list(rows.T), names=[("head", "relation", "tail")[i] for i in order])
    assert labelled(read_data(headed, 0)) == labelled(read_data(friends()["train"], 0))


def test_labels_that_look_alike_are_kept_apart_and_pointed_out():
    data = read_data(
        {"train": [("Sam", "r", "SAM"), ("Zo\u00eb", "r", "Zoe\u0308")], "test": []}, 0
    )
    assert data.graph.size.entities == 4
    assert "letter case or Unicode form (2 cases" in data.notes[0]


@pytest.mark.parametrize(
    "form", ["{},{},{}\n", "{} {} {}\n", "{}\t{}\t{}\t0.5\n", "<{}> <{}> <{}> .\n"]
)
@pytest.mark.parametrize("header", [False, True])
def test_separators_a_header_and_a_fourth_column_give_the_same_triples(form, header, tmp_path):
    triples = friends()["train"]
    rows = [("head", "relation", "tail")] * (header and "<" not in form) + triples
    (tmp_path / "g.txt").write_text("".join(form.format(*row) for row in rows))
    found = labelled(read_data({"train": tmp_path / "g.txt", "test": []}, 0))
    assert {tuple(label.strip("<>") for label in triple) for triple in found} == set(triples)


@pytest.mark.parametrize("columns", ["subject=x,relation=y,object=z", "subject=3,relation=1"])
def test_named_columns_hold_for_a_targets_file_of_the_same_layout(columns):
    splits = friends()
    tables = {
        name: pa.table([*zip(*[(r, o, s) for s, r, o in rows], strict=True)], ["y", "z", "x"])
        for name, rows in splits.items()
    }
    plain = pa.table([*zip(*splits["test"], strict=True)], ["subject", "relation", "object"])
    for targets in (tables["test"], plain):
        data = read_data(tables, 0, targets, columns)
        assert labelled(data) == set(splits["train"])
        assert data.labels.spelt(data.named_targets) == list(map(list, splits["test"]))


def test_a_dgl_graph_with_relations_and_masks_on_its_edges():
    graph = load_dgl().graph(([0, 1, 2], [1, 2, 0]))
    graph.edata["kind"] = torch.tensor([4, 5, 4])
    graph.edata["train_mask"] = torch.tensor([True, True, False])
    graph.edata["test_mask"] = ~graph.edata["train_mask"]
    with pytest.raises(InputError, match="columns='relation=kind'"):
        read_data(graph, 0)
    named = read_data(graph, 0, columns="relation=kind")
    graph.edata["etype"] = graph.edata.pop("kind")
    for data in (named, read_data(graph, 0)):
        assert labelled(data) == {("0", "4", "1"), ("1", "5", "2")}
        assert labelled(data, "test") == {("2", "4", "0")}


def test_a_dgl_heterograph_keeps_its_types_of_node_apart():
    edges = {("user", "likes", "film"): ([0], [0]), ("user", "knows", "user"): ([0], [1])}
    graph = load_dgl().heterograph(edges)
    for source in (graph, {"train": graph, "test": []}):
        found = labelled(read_data(source, 0))
        assert found == {("user:0", "likes", "film:0"), ("user:0", "knows", "user:1")}


def test_adjacency_matrices():
    ring = sparse.csr_array(([1, 0, 2], ([0, 1, 2], [1, 2, 0])))
    assert labelled(read_data(ring, 0)) == {("0", "edge", "1"), ("2", "edge", "0")}
    data = read_data({"train": {"next": ring, "back": ring.T}, "test": []}, 0)
    assert {("0", "next", "1"), ("1", "back", "0")} < labelled(data)
    with pytest.raises(InputError, match="not square"):
        read_data(ring[:2], 0)
