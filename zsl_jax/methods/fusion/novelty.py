"""How unlike the user's samples, and how far from every name, a sample is.

Novelty is |x W|² − k · (the cosine to the nearest name), for centred x. The first part is the
Mahalanobis distance from all the samples. Each part is in its standard deviations over held-out
rows, and the second is then weighted by the names' accuracy.
"""

from collections.abc import Sequence

import numpy as np
import scipy.linalg

from zsl_jax.contracts import Weights
from zsl_jax.core.regression import Matrix
from zsl_jax.methods.fusion.evidence import FOLDS
from zsl_jax.methods.fusion.samples import MOST_CELLS, Mask, content_ranks, spaced

_COVARIANCE_PRIOR = 0.5
_MOST_JUDGED = 512


def fit_novelty(
    rows: Matrix,
    centre: np.ndarray,
    names: Matrix,
    name_accuracy: float,
    class_folds: Sequence[Mask],
    absent_share: float,
) -> Weights:
    """Novelty is the least |x W − point|² + bias. `rows` are centred, and `names` have length 1.

    Later samples of a class that has none here will look more novel. So `class_folds`, which hide
    whole classes, give `absent_share` of the held-out values.
    """
    squares, turns = rows.T @ rows, content_ranks(rows) % FOLDS
    names = names if len(names) else 0 * centre[None]
    identity = _COVARIANCE_PRIOR * (np.trace(squares) / max(len(rows), 1) or 1)

    def root(scatter: Matrix, count: int) -> Matrix:
        # In proportion to the count, so that a fold's distances are on the scale of the whole's.
        shrunk = scatter * ((len(rows) + 1) / (count + 1))
        shrunk[np.diag_indices(len(shrunk))] += identity + 1e-5 * np.trace(squares)
        return scipy.linalg.cholesky(shrunk, lower=True, check_finite=False)

    most, parts = min(_MOST_JUDGED, len(rows) // FOLDS + 1, MOST_CELLS // len(names)), []
    folds = [(turns == fold, 1 - absent_share) for fold in range(FOLDS)]
    for hidden, share in folds + [(hidden, absent_share) for hidden in class_folds]:
        left_out, kept = rows[hidden], len(rows) - int(hidden.sum())
        mean = -left_out.sum(axis=0) / max(kept, 1)
        scatter = squares - left_out.T @ left_out - kept * np.outer(mean, mean)
        judged = left_out[spaced(len(left_out), round(share * most) if kept else 0)]
        whitened = scipy.linalg.solve_triangular(root(scatter, kept), (judged - mean).T, lower=True)
        parts.append([np.sum(whitened**2, axis=0), np.max((judged + centre) @ names.T, axis=1)])
    distances, nearness = np.concatenate(parts, axis=1)
    unit, spread = (np.float32((len(part) and part.std()) or 1) for part in (distances, nearness))
    names, whole = names * np.float32(name_accuracy / spread), root(squares, len(rows)) * unit**0.5
    points = names @ whole / 2
    return {
        "whitening": scipy.linalg.lapack.strtri(whole, lower=True)[0].T,
        "points": points,
        "bias": -np.sum(points**2, axis=1) - names @ centre,
        "held_out": distances / unit - nearness * np.float32(name_accuracy / spread),
    }
