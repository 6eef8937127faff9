"""Progress on stderr: bars on a terminal, plain lines elsewhere."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from mithridate.engine.words import printable


class Progress:
    def __init__(self, shown: bool) -> None:
        self.console = Console(stderr=True, quiet=not shown, markup=False, highlight=False)

    def say(self, message: str) -> None:
        self.console.print(printable(message), soft_wrap=True, emoji=False)

    @contextmanager
    def bar(self, title: str, total: float) -> Iterator[Callable[[float], None]]:
        """Yields a function that advances the bar."""
        if not self.console.is_terminal or self.console.quiet:
            self.say(title)
            yield lambda _: None
            return
        columns = (
            progress.SpinnerColumn(finished_text="✓"),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TimeRemainingColumn(elapsed_when_finished=True),
        )
        with progress.Progress(*columns, console=self.console, refresh_per_second=4) as bars:
            task = bars.add_task(title, total=total)
            yield lambda amount: bars.advance(task, amount)
