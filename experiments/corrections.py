"""Few shots, teaching, rejection, coverage, and the loop of review and correction."""

import argparse
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int
from sklearn.metrics import roc_auc_score

import zsl_jax
from experiments.names import first_of_each
from zsl_jax import Dataset, Model
from zsl_jax.experiments.study import Study, figures, main
from zsl_jax.report import mean_sd

_ROUNDS, _IN_A_ROUND = 15, 20
_TAUGHT = 4


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--strangers", metavar="FILE.npy", help="features from another field")


def experiment(study: Study) -> None:
    """fused where the data has name vectors, and else gaussian."""
    method = "gaussian" if study.data.name_vectors is None else "fused"
    shots = (0, 1) if study.flags.quick else (0, 1, 4)
    runs = [study.train(method, shots=count or None) for count in shots]
    rows = [[count, *figures(run, ("zsl", "h"))] for count, run in zip(shots, runs, strict=True)]
    study.table("shots", ["shots", "zsl", "h"], rows, f"Test figures of {method}")
    models = [runs[0].model(seed) for seed in runs[0].results["seeds"]]
    measured = [dict(_trust(study, model)) for model in models]
    rows = [
        [name, *(mean_sd([one[name][side] for one in measured]) for side in (0, 1))]
        for name in measured[0]
    ]
    study.table("trust", ["%", "seen", "unseen"], rows, f"On the test samples, by {method}")
    _teaching(study, method, models)
    _loop(study, models)


def _trust(study: Study, model: Model) -> Iterator[tuple[str, list[float]]]:
    data = study.data
    features, labels = data.features[data.test_rows], data.labels[data.test_rows]
    sides = [np.isin(labels, side) for side in (data.seen, data.unseen)]
    is_wrong, doubt = model.scores(features).argmax(axis=1) != labels, model.doubt(features)
    lost = model.predict(features, reject=0.05).classes[:, 0] == ""
    holds = model.prediction_sets(features, 0.9)[np.arange(len(labels)), labels]
    yield "lost to --reject 0.05", [100 * lost[side].mean() for side in sides]
    yield "held by --coverage 0.9", [100 * holds[side].mean() for side in sides]
    yield (
        "AUROC of doubt, for errors",
        [_auroc(doubt[s & is_wrong], doubt[s & ~is_wrong]) for s in sides],
    )
    if study.flags.strangers:
        strange, novelty = model.novelty(np.load(study.flags.strangers)), model.novelty(features)
        yield "AUROC of novelty", [_auroc(strange, novelty[side]) for side in sides]


def _teaching(study: Study, method: str, models: Sequence[Model]) -> None:
    """Half of the unseen classes gain a few samples, and are scored as unseen all the same."""
    data = study.data
    of_half = data.test_rows[np.isin(data.labels[data.test_rows], data.unseen[::2])]
    rows = first_of_each(data, of_half, _TAUGHT, 0)
    tested = np.setdiff1d(data.test_rows, rows)
    joined = dataclasses.replace(
        data, train_rows=np.union1d(data.train_rows, rows), test_rows=tested
    )
    anew = study.on(joined, "taught").train(method)
    kinds = {
        "before": models,
        "taught": [_taught(model, data, rows) for model in models],
        "trained anew": [anew.model(model.seed) for model in models],
    }
    table = [[name, mean_sd([_h(m, data, tested) for m in ones])] for name, ones in kinds.items()]
    study.table("teach", ["model", "h"], table, f"{_TAUGHT} samples for half the unseen classes")


def _loop(study: Study, models: Sequence[Model]) -> None:
    """Half of the test samples are reviewed, and the other half are scored."""
    rounds = 2 if study.flags.quick else _ROUNDS
    curves = {
        order: np.mean([list(_review(study.data, m, order, rounds)) for m in models], axis=0)
        for order in ("most doubtful first", "at random")
    }
    counts = _IN_A_ROUND * np.arange(rounds + 1)
    rows = [[counts[n], *(f"{c[n]:.1f}" for c in curves.values())] for n in range(0, rounds + 1, 5)]
    study.table("loop", ["reviewed", *curves], rows, "Accuracy on samples that are not reviewed")

    def draw(axes: Sequence[Any]) -> None:
        for order, curve in curves.items():
            axes[0].plot(counts, curve, marker=".", label=order)
        axes[0].set(xlabel="samples confirmed or corrected", ylabel="accuracy, %")
        axes[0].legend()

    study.figure("loop", 1, draw)


def _review(data: Dataset, model: Model, order: str, rounds: int) -> Iterator[float]:
    waiting, scored = np.array_split(
        np.random.default_rng(model.seed).permutation(data.test_rows), 2
    )
    for _ in range(rounds + 1):
        yield 100 * np.mean(
            model.scores(data.features[scored]).argmax(axis=1) == data.labels[scored]
        )
        if order != "at random":
            waiting = waiting[np.argsort(-model.doubt(data.features[waiting]), kind="stable")]
        model, waiting = _taught(model, data, waiting[:_IN_A_ROUND]), waiting[_IN_A_ROUND:]


def _taught(model: Model, data: Dataset, rows: Int[np.ndarray, " rows"]) -> Model:
    return model.add_samples(data.features[rows], [data.class_names[c] for c in data.labels[rows]])


def _h(model: Model, data: Dataset, rows: Int[np.ndarray, " rows"]) -> float:
    seen = np.isin(np.arange(len(data.class_names)), data.seen)
    given = map(jnp.asarray, (model.scores(data.features[rows]), data.labels[rows], seen))
    return float(zsl_jax.core.gzsl_metrics(*given)["h"])


def _auroc(high: Float[np.ndarray, " some"], low: Float[np.ndarray, " others"]) -> float:
    return 100 * roc_auc_score(np.arange(len(high) + len(low)) < len(high), np.append(high, low))


if __name__ == "__main__":
    main("corrections", experiment, add_flags)
