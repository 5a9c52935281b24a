"""The stage that the closed forms share: class means and one eigendecomposition of a covariance.

It reads the features from the host in batches, so they need not fit on the device.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jax import Array
from jaxtyping import Float, PRNGKeyArray

from zsl_jax.contracts import Stage, Task
from zsl_jax.core.numerics import unit_length
from zsl_jax.core.shapes import Features, Labels, SampleMask
from zsl_jax.errors import ZslError
from zsl_jax.options import option

MOST_FEATURES = 16_384
_NUMBERS_IN_A_BATCH = 2**22


class Covariance(NamedTuple):
    """A covariance's eigenvectors and eigenvalues, and the class means along those axes."""

    centre: Float[Array, " features"]
    sizes: Float[Array, " seen"]
    variances: Float[Array, " features"]
    axes: Float[Array, "features features"]
    rotated_means: Float[Array, "seen features"]


class Moments(Stage):
    name = "moments"

    preprocess: str = option("unit", "See `prepared_features`.", choices=("unit", "centre", "none"))
    within_classes: bool = option(True, "Deviations from the class's mean, or else from 0.")

    def init(self, key: PRNGKeyArray, task: Task) -> Covariance:
        if task.features.shape[1] > MOST_FEATURES:
            raise ZslError(
                f"The data has {task.features.shape[1]:,} features, and a covariance is limited to "
                f"{MOST_FEATURES:,}. Reduce them first, or use prototypical or class-encoder."
            )
        count, classes = int(task.count), len(task.classes.seen)
        sizes = np.bincount(task.labels[:count], minlength=classes)
        # Batches are summed in float64, and the scatter is taken about means that are already
        # known, so a million rows lose no more digits than one batch does.
        centre = (
            sum(rows[mask].sum(axis=0, dtype=float) for rows, _, mask in _batches(task)) / count
        )
        sums = sum(
            np.asarray(_class_sums(self.preprocess, classes, centre, *batch), float)
            for batch in _batches(task)
        )
        means = sums / sizes[:, None]
        origins = jnp.asarray(means if self.within_classes else np.zeros_like(means))
        scatter = sum(
            np.asarray(_scatter(self.preprocess, centre, origins, *batch), float)
            for batch in _batches(task)
        )
        if not np.isfinite(scatter).all():
            scatter = np.zeros_like(scatter)  # the means then carry the overflow to the protocol
        freedom = max(count - classes, 1) if self.within_classes else count
        variances, axes = scipy.linalg.eigh(scatter / freedom, driver="evd")
        parts = centre, sizes, np.maximum(variances, 0), axes, means @ axes
        return Covariance(*(jnp.asarray(part, jnp.float32) for part in parts))


def prepared_features(
    preprocess: str, centre: Float[Array, " features"], features: Features
) -> Features:
    """With "none", as they are; with "centre", centred; with "unit", also of length 1."""
    centred = features if preprocess == "none" else features - centre[None]
    return unit_length(centred) if preprocess == "unit" else centred


def _batches(task: Task) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Features, labels and masks of the training rows, in the file's order and in one shape."""
    order = np.argsort(task.rows[: task.count])
    size = min(max(_NUMBERS_IN_A_BATCH // task.features.shape[1], 1), 2048, len(task.rows))
    for start in range(0, len(order), size):
        positions = np.arange(start, start + size)
        batch = order.take(positions, mode="clip")
        features = np.asarray(task.features[task.rows[batch]], np.float32)
        yield features, np.asarray(task.labels[batch]), positions < len(order)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _class_sums(
    preprocess: str,
    classes: int,
    centre: Float[Array, " features"],
    features: Features,
    labels: Labels,
    mask: SampleMask,
) -> Float[Array, "classes features"]:
    prepared = prepared_features(preprocess, centre, features)
    return jax.ops.segment_sum(prepared * mask[:, None], labels, classes)


@functools.partial(jax.jit, static_argnums=0)
def _scatter(
    preprocess: str,
    centre: Float[Array, " features"],
    origins: Float[Array, "classes features"],
    features: Features,
    labels: Labels,
    mask: SampleMask,
) -> Float[Array, "features features"]:
    deviations = (prepared_features(preprocess, centre, features) - origins[labels]) * mask[:, None]
    return jnp.matmul(deviations.T, deviations, precision="highest")
