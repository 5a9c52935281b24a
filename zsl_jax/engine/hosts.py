"""Several hosts run one program in step. The first of them alone touches the run folder."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from flax import serialization
from jax.experimental import multihost_utils

from zsl_jax.contracts import History, Store, Tree
from zsl_jax.errors import ZslError


def is_leader() -> bool:
    return jax.process_index() == 0


def highest(*numbers: int) -> tuple[int, ...]:
    """The largest of each number over the hosts, so that all take the same decision."""
    if jax.process_count() == 1:
        return numbers
    return tuple(multihost_utils.process_allgather(np.array(numbers)).max(axis=0).tolist())


def on_leader(work: Callable[[], Tree]) -> Tree:
    """Does the work on the first host. Every host gets its result, or its `ZslError`."""
    if jax.process_count() == 1:
        return work()
    message = b""
    if is_leader():
        outcome: dict[str, Any]
        try:
            outcome = {"result": work()}
        except ZslError as error:
            outcome = {"error": str(error)}
        message = serialization.msgpack_serialize(outcome)
    (size,) = highest(len(message))
    # A power of two, so that a few compiled broadcasts serve every size.
    padded = np.frombuffer(message.ljust(1 << size.bit_length()), np.uint8)
    received = multihost_utils.broadcast_one_to_all(padded).astype(np.uint8)
    outcome = serialization.msgpack_restore(received[:size].tobytes())
    if "error" in outcome:
        raise ZslError(outcome["error"])
    return outcome["result"]


class LeaderStore:
    """A store that lives with the first host, and answers alike on all."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def histories(self) -> dict[str, History]:
        return on_leader(self._store.histories)

    def add_histories(self, histories: Mapping[str, History]) -> None:
        on_leader(lambda: self._store.add_histories(histories))

    def load(self, key: str) -> Tree | None:
        return on_leader(lambda: self._store.load(key))

    def save(self, key: str, tree: Tree) -> None:
        on_leader(lambda: self._store.save(key, tree))

    def save_in_background(self, key: str, tree: Tree) -> None:
        on_leader(lambda: self._store.save_in_background(key, tree))

    def wait(self) -> None:
        on_leader(self._store.wait)
