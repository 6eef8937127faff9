import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pytest
import torch

from mithridate.engine.datasets import digest
from mithridate.engine.pool import Workload, choose_workers
from mithridate.engine.progress import Progress
from mithridate.engine.steps import Step, Steps, Task
from mithridate.engine.store import Store

CPU = torch.device("cpu")


def writer(value):
    def write(worker, part):
        if not value:
            raise MemoryError
        part.write_table(pa.table({"value": [value]}))

    return Task(write)


def run(folder, **parts):
    steps = Steps(Store.at(folder), 1, CPU, Progress(False), ExitStack())
    output = steps.dataset("sum", "settings")
    steps.run("", [Step(output, {name: writer(value) for name, value in parts.items()})])
    return output, steps.counts()


def test_parts_of_an_interrupted_step_are_never_read(tmp_path):
    with pytest.raises(MemoryError):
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


def test_digests_tell_contents_apart():
    zeros = np.zeros(4, dtype=np.int32)
    contents = [("ab", "c"), ("a", "bc"), (zeros,), (zeros.reshape(2, 2),), (zeros.view("f4"),)]
    assert len({digest(*content) for content in contents}) == len(contents)
    assert digest({"a": 1, "b": 2}) == digest({"b": 2, "a": 1})


def test_only_a_large_job_gets_ray_by_default(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    assert choose_workers(None, CPU, Workload(5, 100, 0)) == 1
    assert choose_workers(None, CPU, Workload(500, 1, 0)) == 1
    assert choose_workers(None, CPU, Workload(500, 3, 0)) == 3
    assert choose_workers(None, CPU, Workload(500, 100, 0)) == 4
    assert choose_workers(2, CPU, Workload(5, 1, 0)) == 2


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("mithridate.cli.main", ["torch", "ray", "pyarrow"]),
        ("mithridate.graph", ["ray", "dgl", "mithridate.cli"]),
        ("mithridate.engine.run", ["ray", "mithridate.graph"]),
    ],
)
def test_imports_keep_to_their_layers(module, absent):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert module in loaded
    assert not set(absent) & set(loaded)
