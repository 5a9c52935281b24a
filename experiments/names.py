"""What labels, traits and unlabelled samples add to zero-shot. DATA needs name vectors."""

import dataclasses
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Int
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from zsl_jax import Dataset, Run
from zsl_jax.data.class_set import ClassSet
from zsl_jax.experiments.study import Study, figures, main
from zsl_jax.report import mean_sd

LABELS = (1, 2, 4, 8)
_PROBE_COSTS = (3, 30, 300)
_COLUMNS = ("zsl", "unseen", "seen", "h", "ece")


def experiment(study: Study) -> None:
    """zero-shot, fused and fused-transductive, with all the labels, with few and with none."""
    rows = [
        [name, *figures(run, _COLUMNS), f"{run.results['seconds']['total'] / len(run.history):.0f}"]
        for name, run in _runs(study)
    ]
    study.table("table", ["model", *_COLUMNS, "seconds a seed"], rows, "Test figures")
    _without_labels(study)
    _by_labels(study)


def _runs(study: Study) -> Iterator[tuple[str, Run]]:
    data = study.data
    yield "zero-shot", study.train("zero-shot")
    yield "fused", study.train("fused")
    yield "fused-transductive, pool=mixed", study.train("fused-transductive", {"pool": "mixed"})
    for count in LABELS[: 1 if study.flags.quick else 3]:
        few = dataclasses.replace(data, train_rows=first_of_each(data, data.train_rows, count, 0))
        yield f"fused, labels for each seen class: {count}", study.on(few, count).train("fused")
    noise = np.random.default_rng(0).random((len(data.class_names), 30), np.float32)
    useless = dataclasses.replace(
        data, classes=ClassSet.of(data.class_names, noise, data.name_vectors)
    )
    yield "fused, random traits", study.on(useless, "noise").train("fused")


def _without_labels(study: Study) -> None:
    data, table = study.data, []
    labels = data.labels[data.test_rows]
    draws = [np.random.default_rng(seed).permutation(np.unique(labels))[:5] for seed in range(5)]
    pools = {"all classes": [labels], "five classes": draws[: 2 if study.flags.quick else None]}
    for name, kinds in pools.items():
        pairs = []
        for number, classes in enumerate(kinds):
            rows = data.test_rows[np.isin(labels, classes)]
            pool = Dataset.from_arrays(
                data.features[rows],
                np.full(len(rows), -1),
                data.name_vectors,
                name_vectors=data.name_vectors,
            )
            runs = (
                study.on(pool, f"{name}-{number}").train(method)
                for method in ("zero-shot", "fused-transductive")
            )
            pairs.append([_accuracy(run, data, rows) for run in runs])
        before, after = np.transpose(pairs)
        table.append(
            [name, mean_sd(list(before)), mean_sd(list(after)), f"{min(after - before):+.1f}"]
        )
    header = ["pool", "zero-shot", "fused-transductive", "least gain"]
    study.table("no-labels", header, table, "Accuracy on a pool with no label")


def _by_labels(study: Study) -> None:
    """Every class has labels here, and all its other samples are for the test."""
    data, counts = study.data, LABELS[: 1 if study.flags.quick else None]
    every, unit = np.flatnonzero(data.labels >= 0), normalize(data.features)
    tested = np.setdiff1d(every, first_of_each(data, every, max(counts), 0))
    start = _accuracy(study.train("zero-shot"), data, tested)
    fused, probe = [], []
    for count in counts:
        rows = first_of_each(data, every, count, 0)
        few = dataclasses.replace(data, train_rows=rows, test_rows=tested, validation_classes=None)
        fused.append(_accuracy(study.on(few, f"all-{count}").train("fused"), data, tested))
        # The rival's regularisation is chosen on the test set, in its favour.
        fits = (
            LogisticRegression(C=cost, max_iter=300).fit(unit[rows], data.labels[rows])
            for cost in _PROBE_COSTS
        )
        probe.append(max(_per_class(data.labels[tested], f.predict(unit[tested])) for f in fits))
    table = [
        [count, *(f"{value:.1f}" for value in (start, *pair))]
        for count, *pair in zip(counts, probe, fused, strict=True)
    ]
    header = ["labels for each class", "zero-shot", "linear probe", "fused"]
    study.table("labels", header, table, "Accuracy, with labels in every class")

    def draw(axes: Sequence[Any]) -> None:
        axes[0].plot([0, *counts], [start, *fused], marker="o", label="fused")
        axes[0].plot(counts, probe, marker="s", label="linear probe")
        axes[0].axhline(start, color="grey", linestyle="--", label="zero-shot")
        axes[0].set(xlabel="labels for each class", ylabel="accuracy, %", title=data.name)
        axes[0].legend()

    study.figure("labels", 1, draw)


def first_of_each(
    data: Dataset, rows: Int[np.ndarray, " rows"], count: int, seed: int
) -> Int[np.ndarray, " chosen"]:
    """So many of the rows of each class, in a seeded order."""
    rows = np.random.default_rng(seed).permutation(rows)
    labels = data.labels[rows]
    return np.sort(np.concatenate([rows[labels == label][:count] for label in np.unique(labels)]))


def _accuracy(run: Run, data: Dataset, rows: Int[np.ndarray, " rows"]) -> float:
    return statistics.fmean(
        _per_class(data.labels[rows], run.model(seed).scores(data.features[rows]).argmax(axis=1))
        for seed in run.results["seeds"]
    )


def _per_class(labels: np.ndarray, predicted: np.ndarray) -> float:
    return 100 * statistics.fmean(np.mean(predicted[labels == c] == c) for c in np.unique(labels))


if __name__ == "__main__":
    main("names", experiment)
