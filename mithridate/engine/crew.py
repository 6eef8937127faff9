"""The workers of one run: in this process, on an embedded Ray, or on a cluster."""

import time
import uuid
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import torch

from mithridate.engine import launcher, luggage
from mithridate.engine.errors import InputError
from mithridate.engine.options import Running
from mithridate.engine.pool import LocalPool, Pool, Worker, checkpoint_seconds
from mithridate.engine.progress import Progress
from mithridate.engine.sizing import Layout, Node, Workload, check_gpu_memory, choose_layout
from mithridate.engine.store import Store


class Crew:
    """Sized at once, and started on first use, so that a fully resumed run never waits for Ray."""

    def __init__(
        self, running: Running, workload: Workload, progress: Progress, resources: ExitStack
    ) -> None:
        self.running, self.workload = running, workload
        self.progress, self.resources = progress, resources
        if running.address:
            resources.enter_context(launcher.joined_ray(running.address))
            self.layout = self.on_cluster()
        else:
            self.layout = choose_layout(running, [Node.here()], workload)
        self.device = "cuda" if self.layout.gpu_share else "cpu"
        self.uses_ray = bool(self.layout.workers > 1 or running.address or running.dashboard)
        if self.layout.gpu_share and not running.address:
            check_gpu_memory(workload, torch.cuda.mem_get_info()[1] * self.layout.gpu_share)

    def on_cluster(self) -> Layout:
        """Sized by what is free, once that has stopped changing: a run may have just ended."""
        from mithridate.engine.scheduler import FREEING_SECONDS, cluster_nodes, is_idle

        deadline = time.monotonic() + FREEING_SECONDS
        while not is_idle() and time.monotonic() < deadline:
            time.sleep(0.2)
        return choose_layout(self.running, cluster_nodes(), self.workload)

    def __str__(self) -> str:
        if not self.uses_ray:
            return f"in this process, on {self.device}"
        return f"on {self.layout}, on {'the cluster' if self.running.address else 'embedded Ray'}"

    def start(self, name: str, folder: Store, files: Iterable[Path]) -> Pool:
        layout, running = self.layout, self.running
        if not self.uses_ray:
            return LocalPool(Worker(torch.device(self.device), layout.gpu_share or 1), layout.lanes)
        if not running.address:
            self.start_ray()
        from mithridate.engine.actors import Briefing
        from mithridate.engine.scheduler import actor_pool

        proof = folder / f".proof-{uuid.uuid4().hex}"
        proof.write(b"")
        self.resources.callback(proof.discard)
        carried = luggage.listed([*files, *self.workload.files] if running.address else files)
        briefing = Briefing(layout, running.device == "cuda", proof, carried, checkpoint_seconds())
        pool = self.resources.enter_context(actor_pool(name, briefing, self.progress.say))
        arrivals = pool.open()
        check_gpu_memory(self.workload, min(each.gpu_bytes for each in arrivals))
        if self.layout.gpu_share and any(each.device == "cpu" for each in arrivals):
            self.progress.say("Torch finds no CUDA on some workers' nodes, so those use the CPU")
            self.device = "cpu"
        return pool

    def start_ray(self) -> None:
        layout = self.layout
        self.progress.say("Starting Ray on loopback")
        cpus, gpus = layout.workers * layout.threads, torch.cuda.device_count()
        dashboard = self.resources.enter_context(
            launcher.embedded_ray(cpus, gpus, self.running.dashboard)
        )
        if self.running.dashboard and not dashboard:
            raise InputError("this program has started Ray itself, so use that Ray's dashboard")
        if dashboard:
            Progress(True).say(
                f"Dashboard: open {dashboard.url} while the run lasts, and paste the token that "
                f"`cat {dashboard.token_file}` prints"
            )
