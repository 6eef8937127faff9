"""Progress on stderr: bars on a terminal, plain lines elsewhere."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from rich import progress
from rich.console import Console

from mithridate.engine.credentials import scrubbed
from mithridate.engine.words import printable

LINE_SECONDS = 60


class Progress:
    def __init__(self, shown: bool) -> None:
        self.console = Console(stderr=True, quiet=not shown, markup=False, highlight=False)

    def say(self, message: str) -> None:
        self.console.print(printable(scrubbed(message)), soft_wrap=True, emoji=False)

    @contextmanager
    def bar(self, title: str, total: float) -> Iterator[Callable[[float], None]]:
        """Yields a function that advances the bar."""
        if not self.console.is_terminal or self.console.quiet:
            self.say(title)
            yield Logbook(self.say, title, total)
            return
        columns = (
            progress.SpinnerColumn(finished_text="✓"),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TimeRemainingColumn(elapsed_when_finished=True),
        )
        with progress.Progress(
            *columns, console=self.console, refresh_per_second=4, speed_estimate_period=600
        ) as bars:
            task = bars.add_task(title, total=total)
            yield lambda amount: bars.advance(task, amount)


@dataclass
class Logbook:
    """In a log, a long step gets one line a minute, and a short one none."""

    say: Callable[[str], None]
    title: str
    total: float
    done: float = 0.0
    lines: int = 0
    start: float = field(default_factory=time.monotonic)

    def __call__(self, amount: float) -> None:
        self.done += amount
        spent, share = time.monotonic() - self.start, self.done / self.total
        if spent // LINE_SECONDS > self.lines and 0 < share < 0.999:
            self.lines = int(spent // LINE_SECONDS)
            self.say(f"{self.title}: {share:.0%}, about {duration(spent / share - spent)} left")


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"
