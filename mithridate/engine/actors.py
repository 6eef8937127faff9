"""A worker as a long-lived Ray actor.

Import this only once `launcher` has Ray up: any use of Ray before that starts a default cluster.
"""

import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import ray
import torch

import mithridate
from mithridate.engine import luggage
from mithridate.engine.errors import InputError, MithridateError
from mithridate.engine.pool import Call, Worker
from mithridate.engine.sizing import Layout
from mithridate.engine.store import Store


@dataclass(frozen=True)
class Briefing:
    """What a worker must know before its first call."""

    layout: Layout
    needs_cuda: bool
    proof: Store  # a file that the driver has just written to the run folder
    files: Mapping[Path, str]
    checkpoint_seconds: float
    version: str = mithridate.__version__


class Arrival(NamedTuple):
    device: str
    gpu_bytes: float
    lacks_files: bool


class WorkerActor:
    def start(self, briefing: Briefing) -> Arrival:
        node, share = ray.util.get_node_ip_address(), briefing.layout.gpu_share
        if briefing.version != mithridate.__version__:
            raise InputError(
                f"node {node} has Mithridate {mithridate.__version__}, and the driver has "
                f"{briefing.version}; install the same on all"
            )
        has_cuda = bool(ray.get_gpu_ids()) and torch.cuda.is_available()
        if briefing.needs_cuda and not has_cuda:
            raise InputError(f"device is 'cuda', and torch on node {node} finds no CUDA GPU")
        check_reach(briefing.proof, node)
        torch.set_num_threads(briefing.layout.threads)
        device = torch.device("cuda" if has_cuda else "cpu")
        self.worker = Worker(device, share or 1, briefing.checkpoint_seconds, self.note)
        memory = torch.cuda.mem_get_info()[1] * share if has_cuda else float("inf")
        return Arrival(device.type, memory, luggage.lacks(briefing.files))

    def unpack(self, file: Path, data: bytes) -> None:
        """Into Ray's session folder, since an actor is killed and gets no chance to clean up."""
        if not hasattr(self, "root"):
            session = ray._private.worker.global_worker.node.get_session_dir_path()
            self.root = Path(tempfile.mkdtemp(prefix="mithridate-", dir=session))
        luggage.unpack(file, data, self.root)

    def run(self, number: int, call: Call) -> None:
        self.progress = number, 0.0
        self.worker.run(call)

    def note(self, fraction: float) -> None:
        self.progress = self.progress[0], fraction

    @ray.method(concurrency_group="watch", enable_task_events=False)
    def watch(self) -> tuple[int, float]:
        """The number of the call in hand, and how far it has come."""
        return getattr(self, "progress", (-1, 0.0))


def check_reach(proof: Store, node: str) -> None:
    try:
        answer = proof.parent / f".{node}-{os.getpid()}"
        if proof.exists():
            answer.write(b"")
            return answer.remove()
        reason = "it does not see what the driver wrote there"
    except (OSError, MithridateError) as error:
        reason = str(error)
    raise InputError(
        f"a worker on node {node} cannot use the run folder ({reason}); give an out that every "
        "node can read and write, such as s3://bucket/run or a shared file system"
    )
