"""How long work tells its caller how far it has come."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with a label, the work done and the work in all."""


def no_progress(label: str, done: int, total: int) -> None:
    """The `Progress` of a caller who wants none."""
