"""The options that every command shares, and the types that options have.

The signatures and docstrings in each domain's `api.py` are the one declaration of its options: the
command line and job files are derived from them. This module is light, so that `--help` is quick.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass

Location = str | os.PathLike[str]
Names = str | Sequence[str] | None


@dataclass(frozen=True)
class Running:
    """How a command runs. None of this changes what it computes.

    Args:
        out: The run folder, a path or a URI such as s3://bucket/run. Finished steps found there
            are reused. The command line's default is under runs/; Python's keeps nothing on disk.
        workers: 1 works in this process, and more start Ray on loopback. By default the job's
            size decides.
        device: auto, cpu or cuda.
        gpus: Each worker's share of a GPU, such as 0.5. By default one each, if there are enough.
        address: The Ray cluster to run on: its head's HOST:PORT, or auto.
        dashboard: Start Ray's dashboard for a local run, and say how to open it.
        require: A limit that the results must meet, such as 'damage<=0.1', or
            'damage<=0.1 for defence=filter'. If one is missed, the exit code is 3.
        dry_run: Only check the input, and give the plan with its time and memory.
        progress: Whether to show progress on stderr.
    """

    out: Location | None = None
    workers: int | None = None
    device: str = "auto"
    gpus: float | None = None
    address: str | None = None
    dashboard: bool = False
    require: Names = None
    dry_run: bool = False
    progress: bool = False
