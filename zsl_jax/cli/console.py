"""Progress and messages, on stderr, so that stdout holds results alone."""

import contextlib
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

SECONDS_BETWEEN_LOG_LINES = 15

# Messages quote users' text, so nothing in them is markup.
stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Yields `report(label, done, total)`: a bar on a terminal, and occasional lines in a log."""
    if not stderr.is_terminal:
        yield _line_reporter()
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=stderr, transient=True) as bar:
        task = bar.add_task("starting", total=None)
        yield lambda label, done, total: bar.update(
            task, description=label, completed=done, total=total
        )


def _line_reporter() -> Callable[[str, int, int], None]:
    last_label, last_time = "", 0.0

    def report(label: str, done: int, total: int) -> None:
        nonlocal last_label, last_time
        if label != last_label or time.monotonic() - last_time > SECONDS_BETWEEN_LOG_LINES:
            stderr.print(f"{label}: {done}/{total}")
            last_label, last_time = label, time.monotonic()

    return report
