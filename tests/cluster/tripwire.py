"""Plug-ins that stop at a known point, so that a test can strike exactly there.

A copy of this file sits in each test's folder. If `NAME.armed` lies beside it, the first process
to reach that point writes its pid to `NAME.pid` and waits for `NAME.go`.
"""

import os
import time
from dataclasses import replace
from pathlib import Path

import torch

from mithridate.graph import ATTACKS, Model

HERE = Path(__file__).parent
TRIP_STEP = 150


def trip(name):
    try:
        (HERE / f"{name}.armed").rename(HERE / f"{name}.tripped")
    except FileNotFoundError:
        return
    (HERE / f"{name}.tripped").write_text(str(os.getpid()))
    (HERE / f"{name}.tripped").rename(HERE / f"{name}.pid")
    while not (HERE / f"{name}.go").exists():
        time.sleep(0.02)


class Counted(Model):
    """DistMult, which logs a byte for each step of training."""

    def query(self, given, relations, shared):
        if torch.is_grad_enabled() and given.requires_grad:
            with (HERE / "steps.log").open("ab", buffering=0) as log:
                log.write(b".")
                if log.tell() >= TRIP_STEP:
                    trip("training")
        return given * relations


def rate(attacker, near):
    trip("rating")
    return COSINE.rater.rate(attacker, near)


COSINE = ATTACKS["del-cos"]
attack = replace(COSINE, rater=replace(COSINE.rater, rate=rate))
