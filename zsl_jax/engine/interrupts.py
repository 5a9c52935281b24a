"""Ctrl-C and SIGTERM, held back until the engine has saved its work."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, after its work was saved."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(f"Stopped by {signal.Signals(signal_number).name}; the work is saved.")
        self.signal_number = signal_number


class StopRequest:
    """`signal_number` is 0 until a signal comes."""

    signal_number = 0

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Notes signals and lets the work go on. A second Ctrl-C stops it at once."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        before = {number: signal.signal(number, self._note) for number in _SIGNALS}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if self.signal_number == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal_number = number
