"""The store of a run that has no folder."""

from collections.abc import Mapping

from zsl_jax.contracts import History, Tree


class MemoryStore:
    def __init__(self) -> None:
        self._histories: dict[str, History] = {}
        self._trees: dict[str, Tree] = {}

    def histories(self) -> dict[str, History]:
        return dict(self._histories)

    def add_histories(self, histories: Mapping[str, History]) -> None:
        self._histories.update(histories)

    def load(self, key: str) -> Tree | None:
        return self._trees.get(key)

    def save(self, key: str, tree: Tree) -> None:
        self._trees[key] = tree

    save_in_background = save

    def wait(self) -> None:
        """Nothing is ever pending."""
