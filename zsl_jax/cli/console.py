"""Progress and messages, on stderr, so that stdout holds results alone."""

import collections
import contextlib
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

SECONDS_BETWEEN_LOG_LINES = 15
_SECONDS_OF_PACE = 60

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
        TextColumn("{task.fields[left]}"),
    )
    with Progress(*columns, console=stderr, transient=True) as bar:
        task, pace = bar.add_task("starting", total=None, left=""), _Pace()
        yield lambda label, done, total: bar.update(
            task, description=label, completed=done, total=total, left=pace.left(label, done, total)
        )


def _line_reporter() -> Callable[[str, int, int], None]:
    last_label, last_time = "", 0.0
    pace = _Pace()

    def report(label: str, done: int, total: int) -> None:
        nonlocal last_label, last_time
        left = pace.left(label, done, total)
        if label != last_label or time.monotonic() - last_time > SECONDS_BETWEEN_LOG_LINES:
            stderr.print(f"{label}: {done}/{total}" + (left and f", {left}"))
            last_label, last_time = label, time.monotonic()

    return report


class _Pace:
    """The time left, at the pace of the last minute: a start may be slow, or come from a cache."""

    def __init__(self) -> None:
        self._label = ""
        self._marks: collections.deque[tuple[float, int]] = collections.deque()

    def left(self, label: str, done: int, total: int) -> str:
        now, marks = time.monotonic(), self._marks
        if label != self._label or (marks and done < marks[-1][1]):
            self._label = label
            marks.clear()
        marks.append((now, done))
        while len(marks) > 2 and now - marks[1][0] >= _SECONDS_OF_PACE:
            marks.popleft()
        then, done_then = marks[0]
        if not done_then < done < total:
            return ""
        return f"about {_duration((total - done) * (now - then) / (done - done_then))} left"


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(round(seconds), 1)} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
