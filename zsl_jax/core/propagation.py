"""Guessing an unlabelled pool's classes from its scores and its neighbours, on the host."""

import numpy as np
import scipy.sparse
from jaxtyping import Float
from scipy.special import softmax

from zsl_jax.core.regression import Matrix, unit_rows

_ROWS_AT_ONCE = 1024


def concentration(scores: Matrix) -> float:
    """0 for a pool that has most of the classes, and up to 1 for one that has very few."""
    samples, classes = scores.shape
    shares = np.bincount(scores.argmax(axis=1)) / samples
    # Two samples have one class this often, against how often they would in an even pool.
    evenness = (1 / classes + 1 / samples) / (shares @ shares)
    return float(np.clip(1 - evenness / 0.45, 0, 1))


def mutual_neighbours(samples: Matrix, count: int) -> scipy.sparse.csr_array:
    """1 / `count` for two samples that are each among the other's nearest.

    One way alone would let a large class swallow the only sample of a rare one.
    """
    centred, count = unit_rows(samples - samples.mean(axis=0)), min(count, len(samples) - 1)
    nearest = np.empty((len(samples), count), int)
    for start in range(0, len(samples), _ROWS_AT_ONCE):
        distances = -centred[start : start + _ROWS_AT_ONCE] @ centred.T
        np.fill_diagonal(distances[:, start:], np.inf)
        nearest[start : start + _ROWS_AT_ONCE] = np.argpartition(distances, count)[:, :count]
    pairs = np.arange(len(samples)).repeat(count), nearest.ravel()
    links = scipy.sparse.csr_array((np.ones(nearest.size, np.float32), pairs), (len(samples),) * 2)
    return links.multiply(links.T) / max(count, 1)


def propagate(
    logits: Matrix, links: scipy.sparse.csr_array, rounds: int = 10
) -> Float[np.ndarray, "samples classes"]:
    """Probabilities, after each sample's logits have gained its neighbours' by way of `links`."""
    probabilities = softmax(logits, axis=1)
    for _ in range(rounds):
        probabilities = softmax(logits + links @ probabilities, axis=1)
    return probabilities
