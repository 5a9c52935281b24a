"""Features that only count the rows or tell the time, and so give away a sorted file's labels."""

import re

import numpy as np
from jaxtyping import Bool, Float32

from zsl_jax.data.columns import Names
from zsl_jax.data.names import name_key

_FEWEST_ROWS = 20
_HEADER = re.compile(
    r"(row|sample|record|line|serial)[ _.-]?(no|nr|num|number|id|idx|index|#)\.?|row|idx|index"
    r"|(unix|epoch|date)?[ _.-]?time[ _.-]?stamp.*|(unix|epoch|date)[ _.-]?time.*|date"
)


def counter_columns(
    rows: Float32[np.ndarray, "rows features"], names: Names, classes: int
) -> Bool[np.ndarray, " features"]:
    """`rows` stand in the file's order."""
    found = np.array([bool(_HEADER.fullmatch(name_key(n))) for n in names or [""] * rows.shape[1]])
    if len(rows) < _FEWEST_ROWS:
        return found
    rises, falls = (rows[1:] > rows[:-1]).sum(axis=0), (rows[1:] < rows[:-1]).sum(axis=0)
    steps, against = np.maximum(rises, falls), np.minimum(rises, falls)
    # A clock may start again with each recording. Values may repeat, above all in float32, which
    # keeps today's time to two minutes; but a sorted file's true trait steps once a class.
    is_large = np.abs(rows).min(axis=0) > 1e8
    found |= (against <= steps / 20) & (steps > np.where(is_large, 0, 2 * classes))
    for column in np.flatnonzero((rows[:_FEWEST_ROWS] % 1 == 0).all(axis=0) & ~found):
        found[column] = _is_shuffled_count(rows[:, column])
    return found


def _is_shuffled_count(values: Float32[np.ndarray, " rows"]) -> bool:
    """Whole numbers that never repeat, in a range so narrow that measurements would."""
    if len(values) ** 2 < 20 * np.ptp(values) or (values % 1).any():
        return False
    return len(np.unique(values)) == len(values)
