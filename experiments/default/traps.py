"""What must cost nothing: wrong names, a pool of a few classes, and labels for a few classes."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from experiments.default.tasks import Draw, without_traits
from zsl_jax import Dataset
from zsl_jax.data.class_set import ClassSet

TASKS = ("steel", "emotion", "topics-english", "banking77-10", "CUB-siglip")


def table(tasks: Sequence[Dataset], draws: int) -> Iterator[list[str]]:
    found = [
        [dict(_cases(Draw.of(data, seed), seed)) for seed in range(draws)]
        for data in map(without_traits, tasks)
    ]
    yield ["Case", *(f"`{data.name}`" for data in tasks)]
    for case in found[0][0]:
        means = (np.mean([one[case] for one in of_task], axis=0) for of_task in found)
        yield [case, *(f"{ours:.1f} ({plain:.1f})" for ours, plain in means)]


def _cases(draw: Draw, seed: int) -> Iterator[tuple[str, tuple[float, float]]]:
    """Each case's accuracy, and the one that it should reach."""
    data, names = draw.data, draw.data.classes.name_vectors
    order = np.random.default_rng(seed).permutation(len(names))
    swapped = np.empty_like(names)
    swapped[order] = names[np.roll(order, 1)]
    for regime in ("1", "4"):
        wrong, none = (
            _accuracy(draw._replace(data=_with_names(data, vectors)), draw.labelled(regime))
            for vectors in (swapped, 0 * names)
        )
        yield f"Every class has another's name, labels: {regime} (no names)", (wrong, none)

    is_in, rest = _parted(draw, order[: -(-len(order) // 8)])
    found = _accuracy(rest, draw.at_hand[:0], draw.at_hand[is_in[draw.at_hand]])
    baseline = rest.accuracy(rest.zero_shot())
    yield "A pool of one class in eight: the others (zero-shot)", (found, baseline)

    is_in, rest = _parted(draw, order[::2])
    labelled = draw.labelled("4")[is_in[draw.labelled("4")]]
    baseline = rest.accuracy(rest.zero_shot())
    for name, pool in (("a pool", None), ("no pool", draw.at_hand[:0])):
        found = _accuracy(rest, labelled, pool)
        yield f"4 labels for half the classes, {name}: the others (zero-shot)", (found, baseline)


def _accuracy(draw: Draw, labelled: np.ndarray, pool: np.ndarray | None = None) -> float:
    return draw.accuracy(draw.trained(labelled, pool).scores(draw.later_features))


def _parted(draw: Draw, classes: np.ndarray) -> tuple[np.ndarray, Draw]:
    """Which rows are of these classes, and a draw that scores the other classes alone."""
    is_in = np.isin(draw.data.labels, classes)
    return is_in, draw._replace(later=draw.later[~is_in[draw.later]])


def _with_names(data: Dataset, names: np.ndarray) -> Dataset:
    return dataclasses.replace(data, classes=ClassSet.of(data.class_names, None, names))
