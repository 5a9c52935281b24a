"""Guessing an unlabelled pool's classes from its scores and its neighbours, on the host."""

import numpy as np
import scipy.sparse
from jaxtyping import Float
from scipy.special import softmax

from zsl_jax.core.regression import Matrix, unit_rows

_ROWS_AT_ONCE = 1024


def evenness(scores: Matrix) -> float:
    """About 1 for a pool with as much of one class as of another, and near 0 if it has very few."""
    samples, classes = scores.shape
    shares = np.bincount(scores.argmax(axis=1)) / samples
    # How often two samples would have one class in an even pool, against how often they have.
    return float((1 / classes + 1 / samples) / (shares @ shares))


def absence_bias(scores: Matrix) -> Float[np.ndarray, " classes"]:
    """Logits against the classes that a pool of few seems to lack, and 0 for any other pool.

    It is counted once. Counted anew in each round, it would give all of a class whose samples are
    split between two names to one of them, which is often the wrong one.
    """
    shares = np.bincount(scores.argmax(axis=1), minlength=scores.shape[1]) / len(scores)
    strength = np.interp(evenness(scores), (0.15, 0.35), (4, 0))
    return (strength * np.log(np.minimum(shares / (shares @ shares), 1) + 0.02)).astype(np.float32)


def evening_bias(logits: Matrix, strength: float) -> Float[np.ndarray, " classes"]:
    """For each class. At strength 1 all get equal shares, as by Sinkhorn's iteration."""
    bias = np.zeros(logits.shape[1], np.float32)
    for _ in range(10 if strength else 0):
        bias = strength * (bias - np.log(softmax(logits + bias, 1).mean(0) * len(bias) + 0.02))
    return bias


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
