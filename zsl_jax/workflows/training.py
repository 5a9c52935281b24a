"""`train` and `sweep`: from a user's words to a plan, and from the plan to a run."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from zsl_jax.contracts import Method
from zsl_jax.data import Dataset
from zsl_jax.errors import ZslError, argument
from zsl_jax.options import option_name
from zsl_jax.progress import Progress
from zsl_jax.protocol.configurations import grid_configurations, search_configurations, suited
from zsl_jax.protocol.epochs import Epoch
from zsl_jax.protocol.plan import make_plan
from zsl_jax.protocol.settings import Protocol
from zsl_jax.protocol.splits import MIN_CLASSES_TO_VALIDATE
from zsl_jax.registry import make_method
from zsl_jax.runs.run import Run
from zsl_jax.workflows.execution import Execution, execute
from zsl_jax.workflows.loading import load
from zsl_jax.workflows.repeating import repeatable

DataLike = Dataset | str | os.PathLike[str] | None
MethodLike = str | Method | type[Method]
CHECKPOINT_SECONDS = 30.0


@repeatable
def train(
    data: DataLike = None,
    method: MethodLike | None = None,
    options: Mapping[str, Any] | None = None,
    *,
    preset: str | None = None,
    seeds: int = 1,
    first_seed: int = 0,
    folds: int | None = None,
    val_classes: Sequence[Iterable[str]] = (),
    select: str = "h",
    label_fraction: float = 1.0,
    scaling: str = "auto",
    shots: int = 0,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    wave_size: int | None = None,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    progress: Progress | None = None,
    on_epoch: Callable[[Epoch], object] | None = None,
    label: str | None = None,
    like: Run | str | os.PathLike[str] | None = None,
) -> Run:
    """Validates, refits and scores one method, for each seed. With no data it uses `glyphs`.

    The default method is `fused` where the data has name vectors, and else `prototypical`.
    The arguments are the flags of `zsl train`. `options` override `preset`. `val_classes` has a
    list of class names for each fold. `progress(label, done, total)` is called between epochs, and
    `on_epoch` with each `Epoch`. `like` is a run's folder, which gives all that is left out.

    >>> first = zsl_jax.train("glyphs", "eszsl", folds=1, label="baseline", out="run")
    >>> zsl_jax.train(like="run", seeds=2, out="run", resume=True).results["seeds"]
    [0, 1]
    """
    base, data = _method_and_data(method, options, preset, data)
    protocol = seeds, first_seed, folds, val_classes, select, label_fraction, scaling, shots
    plan = make_plan(data, Protocol(*protocol), base.default_folds)
    execution = Execution(
        out, resume, overwrite, wave_size, checkpoint_seconds, progress, on_epoch, label
    )
    return execute([suited(base, plan)], plan, execution)


def sweep(
    data: DataLike = None,
    method: MethodLike | None = None,
    options: Mapping[str, Any] | None = None,
    *,
    grid: Mapping[str, Sequence[Any]] | None = None,
    search: int | None = None,
    halving: bool | None = None,
    preset: str | None = None,
    seeds: int = 1,
    first_seed: int = 0,
    folds: int | None = None,
    val_classes: Sequence[Iterable[str]] = (),
    select: str = "h",
    label_fraction: float = 1.0,
    scaling: str = "auto",
    shots: int = 0,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    wave_size: int | None = None,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    progress: Progress | None = None,
    on_epoch: Callable[[Epoch], object] | None = None,
    label: str | None = None,
) -> Run:
    """Validates many configurations; the best alone is refitted and meets the test set.

    Give `grid`, the values to try for each option, or `search`, a number of quasi-random
    configurations. `halving` stops weak ones early, by default in a search only. `options` hold
    for all configurations. The other arguments are as in `train`.
    """
    base, data = _method_and_data(method, options, preset, data)
    configurations = _configurations(base, list(options or {}), grid, search)
    plan = make_plan(
        data,
        Protocol(seeds, first_seed, folds, val_classes, select, label_fraction, scaling, shots),
    )
    if not plan.folds:
        raise ZslError(
            f"A sweep chooses on validation, which needs {MIN_CLASSES_TO_VALIDATE} seen classes. "
            f"{plan.splitter.data.name} has {len(plan.splitter.data.seen)}: use zsl train."
        )
    execution = Execution(
        out, resume, overwrite, wave_size, checkpoint_seconds, progress, on_epoch, label
    )
    return execute(
        list(dict.fromkeys(suited(method, plan) for method in configurations)),
        plan,
        execution,
        is_sweep=True,
        halving=search is not None if halving is None else halving,
    )


def as_dataset(data: DataLike) -> Dataset:
    return data if isinstance(data, Dataset) else load(data)


def _method_and_data(
    method: MethodLike | None, options: Mapping[str, Any] | None, preset: str | None, data: DataLike
) -> tuple[Method, Dataset]:
    """A method that was named is checked first, since encoding the data may take long."""
    if method is not None:
        return make_method(method, options, preset), as_dataset(data)
    data = as_dataset(data)
    return make_method(
        "prototypical" if data.name_vectors is None else "fused", options, preset
    ), data


def _configurations(
    base: Method, fixed: Sequence[str], grid: Mapping[str, Sequence[Any]] | None, search: int | None
) -> list[Method]:
    if search is not None and not grid:
        return search_configurations(base, search, fixed)
    if search is not None or not grid:
        raise ZslError(
            f"A sweep needs either {argument('--grid KEY=V1,V2,...')} or {argument('--search N')}, "
            "and not both."
        )
    if both := set(map(option_name, grid)) & set(map(option_name, fixed)):
        raise ZslError(f"{min(both)} is both set and in the grid. Give it in one place.")
    return grid_configurations(base, grid)
