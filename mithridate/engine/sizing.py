"""How many workers a job gets, with what share of the machines, and whether it fits at all."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import psutil
import torch

from mithridate.engine.devices import fast_dtype
from mithridate.engine.errors import InputError
from mithridate.engine.options import Running
from mithridate.engine.words import counted

RAY_WORTH_SECONDS = 60  # on one core or GPU; below that, starting Ray costs more than it saves
GPU_CORES = 20  # about how many cores' work one GPU does
OLDER_CORE = 0.5  # the speed of one without bfloat16; the estimates are for one with it
CORES_EXPONENT = 0.7  # how a call's speed grows with its cores
CORES_PER_WORKER = 2  # one process uses two cores as well as two processes do, but not more
MAX_LANES = 4  # threads that run Python in one process; more only wait for each other
MAX_CLUSTER_THREADS = 8  # more gain little, and are taken from the cluster's other users
WORKER_BYTES = 500 * 2**20  # an idle worker with torch imported
RAY_BYTES = 500 * 2**20
GPU_STEPS = 10_000  # Ray counts resources in such steps, so a third must be rounded down
CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class Stage(NamedTuple):
    name: str
    work: str  # in words, for the plan
    calls: int  # that can run side by side
    core_seconds: float
    is_narrow: bool = False


@dataclass(frozen=True)
class Workload:
    """What a job needs, roughly."""

    stages: Sequence[Stage]
    bytes_per_worker: int
    model_bytes: int = 0  # the part of those that lies on a worker's GPU, if it has one
    files: Sequence[Path] = field(default=())  # on the driver's disk, and read by workers


class Node(NamedTuple):
    cpus: float
    gpus: float
    memory: float

    @classmethod
    def here(cls) -> "Node":
        """A container's limit counts, if it is lower than the machine's memory."""
        limits = [path.read_text().strip() for path in map(Path, CGROUP_LIMITS) if path.exists()]
        memory = min([psutil.virtual_memory().total, *(int(n) for n in limits if n.isdigit())])
        return cls(torch.get_num_threads(), torch.cuda.device_count(), memory)

    def room(self, threads: int, gpu_share: float, memory: float = 0) -> int:
        """For how many such workers. A share cannot straddle two GPUs."""
        counts = [self.cpus // threads] + ([self.memory // memory] if memory else [])
        if gpu_share:
            whole, rest = divmod(round(self.gpus * GPU_STEPS), GPU_STEPS)
            steps = round(gpu_share * GPU_STEPS)
            counts.append(whole * (GPU_STEPS // steps) + rest // steps)
        return int(min(counts))


class Layout(NamedTuple):
    workers: int
    threads: int  # of each
    gpu_share: float = 0
    lanes: int = 1  # for narrow calls, in a worker that is the driver itself

    def __str__(self) -> str:
        gpu = f" and {self.gpu_share:g} GPU" if self.gpu_share else ""
        return f"{counted(self.workers, 'worker')} with {counted(self.threads, 'core')}{gpu} each"

    def seconds(self, stage: Stage) -> float:
        lanes, calls = self.lanes if stage.is_narrow else 1, max(1, stage.calls)
        core = 1 if fast_dtype(torch.device("cpu")) == torch.bfloat16 else OLDER_CORE
        speed = GPU_CORES * self.gpu_share or core * (self.threads // lanes) ** CORES_EXPONENT
        return stage.core_seconds / calls * math.ceil(calls / self.workers / lanes) / speed

    def memory(self, workload: Workload) -> int:
        """Of all its processes."""
        each = WORKER_BYTES + workload.bytes_per_worker
        if self.workers > 1:
            return self.workers * each + WORKER_BYTES + RAY_BYTES
        lanes = self.lanes if any(stage.is_narrow for stage in workload.stages) else 1
        return WORKER_BYTES + lanes * workload.bytes_per_worker


def choose_layout(running: Running, nodes: Sequence[Node], workload: Workload) -> Layout:
    """The requested workers if there is room for them; else as many as pay off."""
    place = "the cluster" if running.address else "this machine"
    gpus = 0 if running.device == "cpu" else int(sum(node.gpus for node in nodes))
    if not gpus and (running.device == "cuda" or running.gpus):
        raise InputError(f"a GPU is asked for, and {place} has none; use the device cpu")
    each = WORKER_BYTES + workload.bytes_per_worker
    workers = running.workers or worthwhile(running, nodes, gpus, workload)
    share = running.gpus or (1 / math.ceil(workers / gpus) if gpus else 0)
    share = math.floor(share * GPU_STEPS) / GPU_STEPS
    if not running.address:  # its Ray is ours to start, so workers may outnumber the cores
        nodes = [node._replace(cpus=max(node.cpus, workers)) for node in nodes]

    def room(threads: int, memory: float = 0) -> int:
        return sum(node.room(threads, share, memory) for node in nodes)

    if room(1) < workers:
        raise InputError(
            f"{place} has room for only {room(1)} of {Layout(workers, 1, share)}; "
            "ask for fewer workers" + " or a smaller share of a GPU" * bool(share)
        )
    if room(1, each) < workers:
        raise InputError(
            f"each worker holds the whole model and needs about {gigabytes(each)}, so {place} "
            f"({gigabytes(sum(node.memory for node in nodes))}) has room for {room(1, each)} of "
            f"{counted(workers, 'worker')}; use fewer workers or a smaller model"
        )
    most = MAX_CLUSTER_THREADS if running.address else int(nodes[0].cpus)
    threads = next(count for count in range(most, 0, -1) if room(count, each) >= workers)
    if workers > 1 or share or running.address or running.dashboard:
        return Layout(workers, threads, share)
    return Layout(1, threads, lanes=max(1, min(MAX_LANES, room(1, 2 * each))))


def worthwhile(running: Running, nodes: Sequence[Node], gpus: int, workload: Workload) -> int:
    seconds = sum(stage.core_seconds for stage in workload.stages) / (GPU_CORES if gpus else 1)
    if seconds < RAY_WORTH_SECONDS and not (running.address or running.gpus):
        return 1
    share, cores = (running.gpus or 1, 1) if gpus else (0, CORES_PER_WORKER)
    spare = 2 * (WORKER_BYTES + workload.bytes_per_worker)
    room = sum(node.room(cores, share, spare) for node in nodes)
    return max(1, min(room, max(stage.calls for stage in workload.stages)))


def check_gpu_memory(workload: Workload, memory: float) -> None:
    if workload.model_bytes > memory:
        raise InputError(
            f"each worker holds the whole model, which needs about "
            f"{gigabytes(workload.model_bytes)} of a GPU, and has {gigabytes(memory)}; use a "
            "smaller model, a larger share of a GPU, or the device cpu"
        )


def gigabytes(count: float) -> str:
    return f"{count / 2**30:,.1f} GB"
