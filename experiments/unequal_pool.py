"""Whether the gain from unlabelled samples needs classes of one size."""

import dataclasses

import numpy as np

from zsl_jax.experiments.study import Study, figures, main

_SMALLEST, _LARGEST = 6, 60


def experiment(study: Study) -> None:
    """The unseen test classes are cut to between 6 and 60 samples, in geometric steps."""
    data = study.data
    sizes = np.geomspace(_SMALLEST, _LARGEST, len(data.unseen)).round().astype(int)
    order, labels = np.random.default_rng(0).permutation(data.unseen), data.labels[data.test_rows]
    cut = [data.test_rows[labels == label][size:] for label, size in zip(order, sizes, strict=True)]
    kept = np.setdiff1d(data.test_rows, np.concatenate(cut))
    unequal = study.on(dataclasses.replace(data, test_rows=kept), "unequal")
    methods = "gaussian", "gaussian-transductive"
    rows = [[name, *figures(unequal.train(name), ("zsl", "h"))] for name in methods]
    study.table("table", ["method", "zsl", "h"], rows, "With unseen classes of unequal sizes")


if __name__ == "__main__":
    main("unequal_pool", experiment)
