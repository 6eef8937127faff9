"""One small graph audit as a real process, which can be held at a tripwire."""

import json
import shutil
import subprocess
from pathlib import Path

import psutil

from mithridate import graph
from tests.cluster.conftest import DRIVERS, PROGRAM, until
from tests.conftest import friends, write_splits

SETTINGS = "--model tripwire.py:Counted:dim=16,epochs=20,batch=64 --attack tripwire.py:attack"
SETTINGS += " --attack add-random-near --target-rank 50 --retrains 1 --json"


class Audit:
    def __init__(self, folder, env, *options):
        self.folder, self.env, self.options = folder, dict(env), options
        self.out = str(folder / "run")
        shutil.copy(Path(__file__).with_name("tripwire.py"), folder)
        write_splits(folder / "data", friends())

    def start(self, *options):
        command = [*PROGRAM, "graph", "audit", "data", *SETTINGS.split()]
        process = subprocess.Popen(
            [*command, "--out", self.out, *self.options, *options],
            cwd=self.folder,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,  # so that a test can signal its group, as a terminal does
        )
        DRIVERS.append(process)
        return process

    def held_at(self, wire):
        """The driver, and the process that has reached the wire."""
        (self.folder / f"{wire}.armed").touch()
        driver, mark = self.start(), self.folder / f"{wire}.pid"
        until(lambda: mark.exists() or driver.poll() is not None)
        assert mark.exists(), driver.communicate()
        return driver, psutil.Process(int(mark.read_text()))

    def release(self, wire):
        (self.folder / f"{wire}.go").touch()

    def finish(self, driver=None):
        """Its summary, and what it said."""
        driver = driver or self.start()
        summary, said = driver.communicate(timeout=300)
        assert driver.returncode == 0, said
        return json.loads(summary), said

    def failure(self, driver, code):
        """Its last line, which must be all that there is to the error."""
        summary, said = driver.communicate(timeout=300)
        assert (driver.returncode, summary) == (code, ""), said
        assert "Traceback" not in said
        return said.splitlines()[-1]

    def tables(self):
        result = graph.Result.load(self.out)
        return result.edits, result.outcomes, result.rows

    @property
    def steps_trained(self):
        return (self.folder / "steps.log").stat().st_size
