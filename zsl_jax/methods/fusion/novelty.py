"""How unlike the user's samples, and how far from every name, a sample is."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg
from jaxtyping import Float

from zsl_jax.core.regression import Matrix
from zsl_jax.methods.fusion.samples import Mask, spaced

Values = Float[np.ndarray, " _rows"]

_COVARIANCE_PRIOR = 0.5
_MOST_JUDGED = 512


def fit_novelty(
    rows: Matrix, squares: Matrix, folds: Sequence[Mask], nearness: Values, name_weight: float
) -> tuple[Matrix, float, list[Values]]:
    """Novelty is |x W|² − k · nearness, for centred x. This gives W, k and each fold's values.

    The first part is the Mahalanobis distance from all the samples, and `nearness` is the cosine to
    the nearest name. Each is in its standard deviations over held-out rows, and the second is then
    multiplied by `name_weight`.
    """
    width = rows.shape[1]
    identity = _COVARIANCE_PRIOR * (np.trace(squares) / max(len(rows), 1) or 1) * np.eye(width)

    def root(scatter: Matrix, count: int) -> Matrix:
        # In proportion to the count, so that a fold's distances are on the scale of the whole's.
        shrunk = scatter * (len(rows) + 1) / (count + 1) + identity.astype(np.float32)
        return scipy.linalg.cholesky(shrunk, lower=True, check_finite=False)

    distances, judged = [], []
    for hidden in folds:
        left_out, kept = rows[hidden], len(rows) - int(hidden.sum())
        centre = -left_out.sum(axis=0) / max(kept, 1)
        scatter = squares - left_out.T @ left_out - kept * np.outer(centre, centre)
        judged.append(np.flatnonzero(hidden)[spaced(len(left_out), _MOST_JUDGED)])
        offsets = (rows[judged[-1]] - centre).T
        whitened = scipy.linalg.solve_triangular(root(scatter, kept), offsets, lower=True)
        distances.append(np.sum(whitened**2, axis=0))
    unit = float(np.concatenate(distances).std() or 1) if len(rows) > 1 else np.inf
    factor = name_weight / float(nearness.std() or 1) if len(rows) > 1 else 1.0
    whitening = scipy.linalg.lapack.strtri(root(squares, len(rows)), lower=True)[0].T
    values = [d / unit - factor * nearness[j] for d, j in zip(distances, judged, strict=True)]
    return whitening / np.float32(unit**0.5), factor, values
