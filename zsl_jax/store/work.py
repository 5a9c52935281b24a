"""Where the engine keeps finished and half-finished work."""

import contextlib
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

from zsl_jax.errors import ZslError
from zsl_jax.store.checkpoints import has_checkpoint, load_checkpoint, save_checkpoint
from zsl_jax.store.trees import Tree


class WorkStore:
    """Finished work waits in memory, and is written every `seconds` and when the run is stopped.

    So a run that ends within that time writes no checkpoint, and nor does one with no directory.
    With a directory, use it as a context manager.
    """

    def __init__(self, directory: Path | None = None, seconds: float = 0) -> None:
        self._directory, self._seconds, self._written_at = directory, seconds, time.monotonic()
        self._trees: dict[str, Tree] = {}
        self._histories: dict[str, Any] = {}
        self._writer = ThreadPoolExecutor(1)
        self._pending: list[Future[None]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self._writer.shutdown()
        if error:
            with contextlib.suppress(ZslError):  # the first error is the one to report
                self.flush()

    def histories(self) -> dict[str, Any]:
        """The history of every finished job, by its key."""
        folders = self._directory.glob("finished/*") if self._directory else ()
        parts = map(load_checkpoint, filter(has_checkpoint, folders))
        return {key: history for part in parts for key, history in part.items()} | self._histories

    def add_histories(self, histories: Mapping[str, Any]) -> None:
        self._histories |= histories
        if time.monotonic() - self._written_at >= self._seconds:
            self.flush()

    def load(self, key: str) -> Tree | None:
        if self._directory and key not in self._trees and has_checkpoint(self._directory / key):
            return load_checkpoint(self._directory / key)
        return self._trees.get(key)

    def save(self, key: str, tree: Tree) -> None:
        self._trees[key] = tree

    def save_in_background(self, key: str, tree: Tree) -> None:
        """At once, after all that waits. The tree must not change until `wait` has returned."""
        assert self._directory
        self.flush()
        self._pending.append(self._writer.submit(save_checkpoint, self._directory / key, tree))

    def wait(self) -> None:
        while self._pending:
            self._pending.pop(0).result()

    def flush(self) -> None:
        """Outputs go first, since a history marks its job as finished."""
        if self._directory is None:
            return
        self.wait()
        for key in list(self._trees):
            save_checkpoint(self._directory / key, self._trees[key])
            del self._trees[key]
        if self._histories:
            # A job finishes once, so the first one's key is a name that no other has.
            name = next(iter(self._histories))
            save_checkpoint(self._directory / "finished" / name, self._histories)
        self._histories, self._written_at = {}, time.monotonic()
