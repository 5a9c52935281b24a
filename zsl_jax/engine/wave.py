"""A wave: runs that are stacked on the devices and advance together, an epoch at a time."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh
from jaxtyping import Float

from zsl_jax.contracts import History, Tree, Weights
from zsl_jax.engine.devices import fetch, place
from zsl_jax.engine.jobs import Judge, as_history
from zsl_jax.engine.programs import RunInputs, init_run, programs


class Wave:
    """`keys` names the job in each place. A job may stand in several, to fill the wave."""

    def __init__(
        self,
        keys: Sequence[str],
        runs: Sequence[RunInputs],
        features: Float[Array, "rows features"],
        mesh: Mesh,
        judge: Judge | None,
        checkpoint: Tree | None = None,
    ) -> None:
        self.keys = list(keys)
        self._mesh, self._programs = mesh, programs(mesh, judge)
        self._inputs = features, place(jax.tree.map(_stack, *runs), mesh, by_run=True)
        self.epoch = 0
        self._metrics: list[dict[str, np.ndarray]] = []
        if checkpoint is not None and set(keys) <= set(checkpoint["keys"]):
            self._restore(checkpoint)
        else:
            self._state = self._programs.init(*self._inputs)

    def advance(self) -> None:
        """Trains for one epoch, and waits for it."""
        self.epoch += 1
        epochs = place(np.full(len(self.keys), self.epoch, np.int32), self._mesh, by_run=True)
        self._state, metrics = self._programs.epoch(*self._inputs, self._state, epochs)
        self._metrics.append(fetch(metrics))

    def history(self, key: str) -> History:
        of_run = _take(self._metrics, self.keys.index(key))
        return as_history(jax.tree.map(_stack, *of_run))

    def has_diverged(self, key: str) -> bool:
        losses = self._metrics[-1].get("loss")
        return losses is not None and not np.isfinite(losses[self.keys.index(key)])

    def outputs(self, keys: Sequence[str]) -> list[Weights]:
        stacked = fetch(self._programs.output(*self._inputs, self._state))
        return [_take(stacked, self.keys.index(key)) for key in keys]

    def checkpoint(self) -> Tree:
        state = fetch(jax.tree.leaves(self._state))
        metrics = jax.tree.map(_stack, *self._metrics)
        return {"keys": self.keys, "epoch": self.epoch, "state": state, "metrics": metrics}

    def _restore(self, checkpoint: Tree) -> None:
        positions = [checkpoint["keys"].index(key) for key in self.keys]
        structure = jax.tree.structure(jax.eval_shape(self._programs.init, *self._inputs))
        state = jax.tree.unflatten(structure, _take(checkpoint["state"], positions))
        self._state = place(state, self._mesh, by_run=True)
        self.epoch = checkpoint["epoch"]
        self._metrics = [
            _take(_take(checkpoint["metrics"], e), positions) for e in range(self.epoch)
        ]


def bytes_per_run(run: RunInputs, features: Float[Array, "rows features"]) -> int:
    """An estimate: the state and its gradients, the inputs, and one copy of the run's rows."""
    state = jax.eval_shape(init_run, features, run)
    rows = (len(run.task.rows) + len(run.task.pool)) * features.shape[1] * features.dtype.itemsize
    return 2 * _size(state) + _size(jax.eval_shape(lambda run: run, run)) + rows


def _size(shapes: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))


def _stack(*leaves: Any) -> np.ndarray:
    stacked = np.stack(leaves)
    return stacked.astype(jax.dtypes.canonicalize_dtype(stacked.dtype), copy=False)


def _take(tree: Any, positions: int | list[int]) -> Any:
    return jax.tree.map(lambda leaf: np.array(leaf[positions]), tree)
