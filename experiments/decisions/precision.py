"""Half of each class is at hand, with or without a label. The other half comes later."""

import collections
import contextlib
import dataclasses
from collections.abc import Callable, Iterator

import numpy as np
from jaxtyping import Int

import zsl_jax
from zsl_jax import Dataset, Model

PRECISIONS = (0.9, 0.95)
LABELS_IN_A_CLASS, ROUNDS = 8, 4
_HEADER = "Data,Labels,Asked for,Refused,Precision,Lowest,Reached,Handled,Of the best,On the pool"

Rows = Int[np.ndarray, " _rows"]
Learner = Callable[[Dataset, Rows], Model]


def with_random_labels(data: Dataset, draws: int) -> Iterator[list[str]]:
    def learn(data: Dataset, at_hand: Rows) -> Model:
        return trained(data, at_hand, _ranks(data.labels[at_hand]) < LABELS_IN_A_CLASS)

    return _table(data, draws, learn)


def with_asked_labels(data: Dataset, draws: int) -> Iterator[list[str]]:
    """From names alone. The rounds ask for half of the samples at hand, or 8 for each class."""

    def learn(data: Dataset, at_hand: Rows) -> Model:
        model = trained(data, at_hand, np.zeros(len(at_hand), bool))
        count = min(LABELS_IN_A_CLASS * len(data.class_names), len(at_hand) // 2) // ROUNDS
        for _ in range(ROUNDS):
            asked = zsl_jax.predict(model, data.features[at_hand], ask=count) or []
            rows = at_hand[[int(row["id"]) for row in asked]]
            names = [data.class_names[label] for label in data.labels[rows]]
            model = model.add_samples(data.features[rows], names)
        return model

    return _table(data, draws, learn)


def trained(data: Dataset, rows: Rows, has_label: np.ndarray) -> Model:
    """The default model of these rows alone, whose classes have their names and no traits."""
    part = Dataset.from_arrays(
        data.features[rows],
        np.where(has_label, data.labels[rows], -1),
        class_names=data.class_names,
        name_vectors=data.name_vectors,
    )
    return zsl_jax.train(dataclasses.replace(part, encoder=data.encoder), "fused").model()


def _table(data: Dataset, draws: int, learn: Learner) -> Iterator[list[str]]:
    found = collections.defaultdict(list)
    for draw in range(draws):
        rows = np.random.default_rng(draw).permutation(np.flatnonzero(data.labels >= 0))
        is_later = _ranks(data.labels[rows]) % 2 == 1
        model = learn(data, rows[~is_later])
        for wanted in PRECISIONS:
            with contextlib.suppress(zsl_jax.ZslError):  # too few labels
                later, pool = (_routed(model, data, rows[s], wanted) for s in (is_later, ~is_later))
                found[wanted].append([*later, pool[0]])
    yield _HEADER.split(",")
    for wanted in PRECISIONS:
        cells = [data.name, f"{model.counts.sum():,}", f"{100 * wanted:.0f}"]
        cells.append(f"{draws - len(found[wanted])} of {draws}")
        if found[wanted]:
            reached, *others = 100 * np.array(found[wanted]).T
            cells += [f"{reached.mean():.1f}", f"{reached.min():.1f}"]
            cells.append(f"{np.sum(reached >= 100 * wanted)} of {len(reached)}")
            cells += [f"{one.mean():.1f}" for one in others]
        yield cells


def _routed(model: Model, data: Dataset, rows: Rows, wanted: float) -> list[float]:
    """Of the rows with no label: the precision, the share handled, and that over the best share."""
    rows = rows[~model.predict(data.features[rows]).labelled]
    given = model.predict(data.features[rows], precision=wanted).classes[:, 0] != ""
    probabilities = model.probabilities(data.features[rows])
    guesses = np.array(model.class_names)[probabilities.argmax(axis=1)]
    is_right = guesses == np.array(data.class_names)[data.labels[rows]]
    shares = is_right[np.argsort(-probabilities.max(axis=1))].cumsum() / np.arange(1, len(rows) + 1)
    best = np.flatnonzero(shares >= wanted).max(initial=0) + 1
    return [is_right[given].mean(), given.mean(), given.sum() / best]


def _ranks(labels: Int[np.ndarray, " samples"]) -> Int[np.ndarray, " samples"]:
    """How many earlier samples have the same label."""
    order, ranks = np.argsort(labels, kind="stable"), np.empty(len(labels), int)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return ranks
