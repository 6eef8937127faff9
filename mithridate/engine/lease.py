"""One run at a time in a folder, on any store, without a dead run ever blocking the next.

The holder is whoever created the file with the highest number, which only one contender can do. It
rewrites that file every few seconds. A contender takes the next number if the holder's process is
gone from this machine or, from another machine, if the file has stopped changing.
"""

import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psutil

from mithridate.engine.errors import InputError, MithridateError, RunError
from mithridate.engine.store import Store, impatient

BEAT_SECONDS, SILENT_SECONDS = 3.0, 30.0
HELD: set[str] = set()  # the tokens of this process's leases


class Lease:
    def __init__(self, folder: Store, run: str, say: Callable[[str], None]) -> None:
        self.folder, self.run, self.say = folder, run, say
        self.holder = {"token": uuid.uuid4().hex, "machine": machine(), "pid": os.getpid()}
        self.holder["started"] = age_of(os.getpid())
        self.ended, self.is_lost = threading.Event(), False
        self.thread = threading.Thread(target=self.beat, daemon=True)

    def __enter__(self) -> "Lease":
        HELD.add(str(self.holder["token"]))
        while True:
            number = self.latest()
            if number:
                self.outlast(self.folder / str(number))
            self.file = self.folder / str(number + 1)
            if self.latest() == number and self.file.create(self.content()):
                self.thread.start()
                return self

    def __exit__(self, *error: object) -> None:
        self.ended.set()
        self.thread.join(BEAT_SECONDS)
        HELD.discard(str(self.holder["token"]))
        with suppress(OSError, MithridateError):
            if self.is_held():
                self.folder.remove()

    def latest(self) -> int:
        return max((int(f.name) for f in self.folder.tree() if f.name.isdigit()), default=0)

    def content(self) -> bytes:
        return json.dumps(self.holder | {"time": time.time()}).encode()

    def outlast(self, file: Store) -> None:
        """Return once the file's holder is known to be dead."""
        holder = holder_of(file)
        if holder.get("machine") == self.holder["machine"]:
            if is_running(holder):
                raise self.refusal(holder)
            return
        self.say(f"Another run has used {self.run}; making sure that it has ended")
        deadline = time.monotonic() + SILENT_SECONDS
        while time.monotonic() < deadline and file.exists():
            if (now := holder_of(file)) and now != holder:
                raise self.refusal(now)
            time.sleep(BEAT_SECONDS / 6)

    def refusal(self, holder: dict[str, Any]) -> InputError:
        return InputError(
            f"another run (process {holder.get('pid')} on {str(holder.get('machine')).split()[0]}) "
            f"is using {self.run}; wait for it, or name another folder"
        )

    def is_held(self) -> bool:
        is_last = self.latest() == int(self.file.name)
        return is_last and holder_of(self.file).get("token") == self.holder["token"]

    def beat(self) -> None:
        was_down = False
        while not self.is_lost and not self.ended.wait(BEAT_SECONDS):
            try:
                with impatient():
                    self.is_lost = not self.is_held()
                    if not self.is_lost and not self.ended.is_set():
                        self.file.write(self.content())
                was_down = False
            except OSError as error:  # the run itself waits for the store, or gives up
                if isinstance(error, ConnectionError) and not was_down:
                    self.say(f"The store of {self.run} does not answer; waiting for it")
                was_down = True

    def check(self, afresh: bool = False) -> None:
        if self.is_lost or (afresh and not self.is_held()):
            self.is_lost = True
            raise RunError(f"{self.run} was taken over by another run, or deleted")


def holder_of(file: Store) -> dict[str, Any]:
    """Empty if the file is being created, or has just been removed."""
    try:
        return dict(file.read_json())
    except (FileNotFoundError, ValueError, TypeError):
        return {}


def machine() -> str:
    """Containers may share a host name, and still not see each other's processes."""
    namespace = "/proc/self/ns/pid"
    return f"{socket.gethostname()} {os.path.exists(namespace) and os.readlink(namespace)}"


def age_of(pid: int) -> int:
    """In seconds of the machine's uptime, which setting the clock leaves alone."""
    return round(psutil.Process(pid).create_time() - psutil.boot_time())


def is_running(holder: dict[str, Any]) -> bool:
    if holder["pid"] == os.getpid():
        return holder["token"] in HELD
    try:
        is_same = abs(age_of(holder["pid"]) - holder["started"]) <= 2  # else the id was reused
        return is_same and psutil.Process(holder["pid"]).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
