"""Whether descriptions belong to the samples: classes that look alike are described alike."""

import math

import numpy as np
from jaxtyping import Float, Int, Num

_FEWEST_CLASSES = 5
_MOST_ROWS = 4000
_CLEARLY_BETTER = 0.1


def better_fit(
    features: Num[np.ndarray, "samples features"],
    labels: Int[np.ndarray, " samples"],
    rows: Int[np.ndarray, " rows"],
    readings: tuple[np.ndarray, np.ndarray],
) -> int | None:
    """Which of two readings of the descriptions, each a row per label, fits these rows clearly."""
    rows = rows[:: len(rows) // _MOST_ROWS + 1]
    labels, features = labels[rows], features[rows]
    classes = np.unique(labels)
    if len(classes) < _FEWEST_CLASSES:
        return None
    looks = _likeness(np.stack([features[labels == c].mean(axis=0, dtype=float) for c in classes]))
    first, second = (looks @ _likeness(reading[classes].astype(float)) for reading in readings)
    by_chance = 2.5 / math.sqrt(len(looks))
    return int(second > first) if abs(second - first) > max(_CLEARLY_BETTER, by_chance) else None


def _likeness(vectors: Float[np.ndarray, "classes width"]) -> Float[np.ndarray, " pairs"]:
    """How alike each pair is, centred and at unit length: a product of two is a correlation."""
    tiny = float(np.finfo(np.float32).tiny)
    standard = (vectors - vectors.mean(axis=0)) / np.maximum(vectors.std(axis=0), tiny)
    pairs = (standard @ standard.T)[np.triu_indices(len(vectors), 1)]
    return (pairs - pairs.mean()) / max(float(np.linalg.norm(pairs - pairs.mean())), tiny)
