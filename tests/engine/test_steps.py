import subprocess
import sys
import threading
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pytest
import safetensors
import torch

from mithridate.engine.crew import Crew
from mithridate.engine.datasets import digest
from mithridate.engine.options import Running
from mithridate.engine.pool import Call, LocalPool, Worker
from mithridate.engine.progress import Progress
from mithridate.engine.sizing import Stage, Workload
from mithridate.engine.steps import Step, Steps, Task
from mithridate.engine.store import Store


def writer(value):
    def write(worker, part):
        if not value:
            raise ZeroDivisionError
        part.write_table(pa.table({"value": [value]}))

    return Task(write)


def run(folder, **parts):
    quiet, workload = Progress(False), Workload([Stage("sum", "", 1, 0)], 0)
    crew = Crew(Running(), workload, quiet, ExitStack())
    steps = Steps(Store.at(folder), "sum", crew, quiet, lambda: None)
    output = steps.dataset("sum", "settings")
    steps.run("", [Step(output, {name: writer(value) for name, value in parts.items()})])
    return output, steps.counts()


def test_parts_of_an_interrupted_step_are_never_read(tmp_path):
    with pytest.raises(ZeroDivisionError):
        run(tmp_path, left_over=5, broken=0)
    output, counts = run(tmp_path, a=1, b=2)
    assert (output.folder / "left_over").exists()
    assert output.table()["value"].to_pylist() == [1, 2]
    assert counts == {"run": 1, "reused": 0}


def test_a_step_is_reused_unless_a_part_is_gone(tmp_path):
    output, _ = run(tmp_path, a=1)
    assert run(tmp_path, a=0)[1] == {"run": 0, "reused": 1}
    (output.folder / "a").remove()
    assert run(tmp_path, a=3)[0].table()["value"].to_pylist() == [3]


def test_arrays_are_written_as_the_safetensors_library_reads_them(tmp_path):
    grid = np.arange(15).reshape(3, 5)
    kinds = ["bool", "uint8", "int16", "float16", "int32", "float32", "int64", "float64"]
    arrays = {kind: grid.astype(kind) for kind in kinds} | {"turned é": grid.T, "none": grid[:0]}
    Store.at(tmp_path / "arrays").write_arrays(arrays, {"note": "é"})
    with safetensors.safe_open(tmp_path / "arrays", "np") as file:
        assert file.metadata() == {"note": "é"}
        assert sorted(file.keys()) == sorted(arrays)
        for name, array in arrays.items():
            np.testing.assert_array_equal(file.get_tensor(name), array, strict=True)


def test_digests_tell_contents_apart():
    zeros = np.zeros(4, dtype=np.int32)
    contents = [("ab", "c"), ("a", "bc"), (zeros,), (zeros.reshape(2, 2),), (zeros.view("f4"),)]
    assert len({digest(*content) for content in contents}) == len(contents)
    assert digest({"a": 1, "b": 2}) == digest({"b": 2, "a": 1})


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("mithridate.cli.main", ["torch", "ray", "pyarrow", "numpy"]),
        ("mithridate.graph.driver", ["ray", "dgl", "mithridate.cli"]),
        ("mithridate.engine.run", ["ray", "mithridate.graph"]),
    ],
)
def test_imports_keep_to_their_layers(module, absent):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert module in loaded
    assert not set(absent) & set(loaded)


def test_narrow_calls_run_side_by_side_and_stop_when_one_fails():
    def spin(worker):
        meeting.wait()
        while True:
            worker.report(0.5)

    def fail(worker):
        meeting.wait()
        raise ZeroDivisionError

    meeting, threads = threading.Barrier(2, timeout=60), torch.get_num_threads()
    calls = [Call("", function, is_narrow=True) for function in (spin, fail)]
    with pytest.raises(ZeroDivisionError):
        list(LocalPool(Worker(torch.device("cpu")), lanes=2).run(calls, lambda amount: None))
    assert torch.get_num_threads() == threads
