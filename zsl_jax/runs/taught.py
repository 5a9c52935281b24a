"""A run folder for models that have grown since training, and so have no figures."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from zsl_jax.files import PathLike
from zsl_jax.model import Model
from zsl_jax.options import option_values
from zsl_jax.protocol.plan import pool_of
from zsl_jax.protocol.validation import FIGURES
from zsl_jax.runs.results import by_seed, versions
from zsl_jax.runs.run import Run, as_records
from zsl_jax.store.files import FORMAT
from zsl_jax.store.folder import write_run


def save_taught(
    folder: PathLike, models: Sequence[Model], digests: ArrayLike = (), *, overwrite: bool = False
) -> Run:
    """`digests` are those of the samples that the models are known to have learnt from."""
    first, path, seeds = models[0], Path(folder), [model.seed for model in models]
    method, no_rows = first.method, np.zeros(0, int)
    results = {
        "format": FORMAT,
        "method": method.name,
        "setting": method.setting,
        "pool": pool_of(method),
        "options": option_values(method),
        "taught": True,
        "data": {
            "name": path.resolve().name,
            "sha256": "",
            "samples": int(first.counts.sum()),
            "features": first.feature_count,
            "seen_classes": int(first.seen.sum()),
            "unseen_classes": int((~first.seen).sum()),
        },
        "protocol": {"folds": 0, "select": "h", "label_fraction": 1.0},
        "seeds": seeds,
        "chosen": by_seed(
            [{"epochs": 0, **m.calibration._asdict(), "options": {}} for m in models]
        ),
        "validation": {name: [None] * len(models) for name in FIGURES},
        "test": None,
        "warnings": [],
        "versions": versions(),
    }
    history = [{"seed": seed, "folds": [], "refit": {}} for seed in seeds]
    classes = {"class_names": np.array(first.class_names), "seen": first.seen}
    predictions = classes | {
        "rows": no_rows,
        "labels": no_rows,
        "training_digests": np.asarray(digests, np.uint64),
    }
    run = Run(results, history, predictions, [], path, dict(zip(seeds, models, strict=True)))
    write_run(path, as_records(run), overwrite=overwrite)
    return run
