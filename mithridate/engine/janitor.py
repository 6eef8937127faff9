"""Cleans up after a driver that was killed outright, as a process of its own.

Ray's servers die with the driver, but its agents would stay a minute, and its folder for ever.
"""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


@contextmanager
def watched(folder: Path, processes: list[psutil.Process]) -> Iterator[None]:
    pids = [str(process.pid) for process in processes]
    command = [sys.executable, "-P", __file__, str(folder), *pids]
    janitor = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
    try:
        yield
    finally:
        janitor.kill()
        janitor.communicate()


def wait_and_sweep(folder: str, *pids: str) -> None:
    processes = []  # psutil notes when each began, and so never signals a later owner of its id
    for pid in pids:
        with suppress(psutil.Error):
            processes.append(psutil.Process(int(pid)))
    sys.stdin.read()  # which ends when the driver does
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(processes, 2)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    wait_and_sweep(*sys.argv[1:])
