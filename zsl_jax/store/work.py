"""The store of a run that has a folder."""

from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from zsl_jax.contracts import History, Tree
from zsl_jax.store.checkpoints import load_tree, save_tree


class FolderStore:
    """`close` it before the folder is let go, so that no write is still under way."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._writer = ThreadPoolExecutor(1)
        self._pending: list[Future[None]] = []

    def histories(self) -> dict[str, History]:
        parts = map(load_tree, sorted((self._directory / "finished").glob("[!.]*.npz")))
        return {key: history for part in parts for key, history in part.items()}

    def add_histories(self, histories: Mapping[str, History]) -> None:
        # A job finishes once, so the first one's key is a name that no other file has.
        save_tree(self._directory / "finished" / f"{next(iter(histories))}.npz", histories)

    def load(self, key: str) -> Tree | None:
        path = self._directory / f"{key}.npz"
        return load_tree(path) if path.exists() else None

    def save(self, key: str, tree: Tree) -> None:
        save_tree(self._directory / f"{key}.npz", tree)

    def save_in_background(self, key: str, tree: Tree) -> None:
        self._pending.append(self._writer.submit(self.save, key, tree))

    def wait(self) -> None:
        while self._pending:
            self._pending.pop(0).result()

    def close(self) -> None:
        self._writer.shutdown()
