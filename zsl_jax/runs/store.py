"""The store of a run that has a folder."""

from collections.abc import Mapping
from pathlib import Path

from zsl_jax.contracts import History, Tree
from zsl_jax.runs.checkpoints import load_tree, save_tree
from zsl_jax.runs.files import read_json, write_json


class FolderStore:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def histories(self) -> dict[str, History]:
        parts = map(read_json, sorted(self._directory.glob("finished/[!.]*.json")))
        return {key: history for part in parts for key, history in part.items()}

    def add_histories(self, histories: Mapping[str, History]) -> None:
        # A job finishes once, so the first one's key is a name that no other file has.
        path = self._directory / "finished" / f"{next(iter(histories))}.json"
        write_json(path, histories, indent=None)

    def load(self, key: str) -> Tree | None:
        return load_tree(self._directory / key)

    def save(self, key: str, tree: Tree) -> None:
        save_tree(self._directory / key, tree)
