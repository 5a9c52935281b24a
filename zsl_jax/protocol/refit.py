"""A seed's final model, from its refit's weights and from what validation found."""

import dataclasses
from typing import NamedTuple

import numpy as np

from zsl_jax.contracts import History, Weights
from zsl_jax.core.calibration import OWN_SHARE
from zsl_jax.data.arrays import as_float32
from zsl_jax.decision.thresholds import Thresholds
from zsl_jax.engine.jobs import Split
from zsl_jax.model import Model
from zsl_jax.model.examples import Examples, preview, worth_keeping
from zsl_jax.protocol.selection import Choice, Validation
from zsl_jax.protocol.splits import Splitter

_AS_IN_THE_DATA = (
    "class_names",
    "descriptions",
    "name_vectors",
    "has_traits",
    "prompt",
    "encoder",
    "encoding",
    "feature_names",
)
_UNLABELLED_KEPT, _FEWEST_UNLABELLED = 256, 20


class Fit(NamedTuple):
    """What a refit gave. One from a finished run has the limits that its validation set, too."""

    weights: Weights
    histories: dict[str, History]
    thresholds: Thresholds | None = None


def final_model(choice: Choice, fit: Fit, split: Split, splitter: Splitter) -> Model:
    data, validation, rows = splitter.data, choice.validation, np.asarray(split.task.rows)
    seen = np.isin(np.arange(len(data.class_names)), data.seen)
    model = Model(
        method=choice.method,
        weights=fit.weights,
        seen=seen,
        feature_count=data.features.shape[1],
        calibration=validation.calibration,
        seed=split.seed,
        side_factors=validation.side_factors,
        scaling=splitter.scaling,
        sample_counts=np.bincount(data.labels[rows], minlength=len(seen)),
        **{name: getattr(data, name) for name in _AS_IN_THE_DATA},
    )
    if len(kept := rows[worth_keeping(data.labels[rows])]):
        ids = [data.ids[row] if data.ids else str(row) for row in kept]
        sources = [data.sources[row] if data.sources else None for row in kept]
        previews = [preview(source) for source in sources]
        examples = Examples(as_float32(data.features[kept]), data.labels[kept], ids, previews)
        model = dataclasses.replace(model, examples=examples)
    if validation.spread is not None:
        thresholds = fit.thresholds or _thresholds(validation, len(data.seen))
        return dataclasses.replace(
            model, spread=validation.spread, own_share=OWN_SHARE, thresholds=thresholds
        )
    if len(pool := data.unlabelled_rows) >= _FEWEST_UNLABELLED:
        some = pool[:: -(-len(pool) // _UNLABELLED_KEPT)]
        model = dataclasses.replace(model, unlabelled=as_float32(data.features[some]))
    if (
        not choice.method.needs_calibration
    ):  # one or two seen classes could set no unit for the scores
        model = dataclasses.replace(model, seen_share=np.zeros(len(seen), np.float32))
    return model.with_measured_spread()


def _thresholds(validation: Validation, classes: int) -> Thresholds:
    parts = [
        (f.novelty, f.shortfall(validation.calibration), f.is_seen) for f in validation.held_out
    ]
    novelty, shortfall, is_seen = map(np.concatenate, zip(*parts, strict=True))
    return Thresholds.of(novelty, shortfall, is_seen, classes)
