"""The descriptions in a `.mat`: `att`, with a column for each class or, in some copies, a row."""

from pathlib import Path

import numpy as np
from jaxtyping import Num

from zsl_jax.data.arrays import as_matrix
from zsl_jax.data.description_fit import better_fit
from zsl_jax.data.io.matlab import read_variables
from zsl_jax.data.labels import TRAIN, UNLABELLED, as_names, distinct_names, renumber
from zsl_jax.data.names import name_finder
from zsl_jax.data.samples import Samples
from zsl_jax.errors import ZslError, warn

# The files that we write have this variable, which settles how a square `att` lies.
BY_COLUMN = "att_has_a_column_per_class"


def read_attributes(
    path: Path, samples: Samples | None = None, width: int | None = None
) -> tuple[tuple[str, ...], Num[np.ndarray, "classes attributes"]]:
    """Where the file has no names, a class is named by its label: "1", "2" and so on.

    The `samples` to be described, or the `width` that a model expects, show which way `att` lies.
    """
    found = read_variables(path, ("att",), ("allclasses_names", BY_COLUMN))
    by_column = as_matrix(found["att"].T, f"{path}: the descriptions in 'att'")
    readings = [by_column] if BY_COLUMN in found else [by_column, by_column.T.copy()]
    size = f"{path}: 'att' is {by_column.shape[1]:,} x {len(by_column):,}"
    if "allclasses_names" in found:
        names = as_names(found["allclasses_names"], f"{path}: allclasses_names")
        if not (readings := [reading for reading in readings if len(reading) == len(names)]):
            raise ZslError(
                f"{size}, but allclasses_names has {len(names):,} names. The sizes must agree: "
                "save a column for each class."
            )
    else:
        names = numbered(max(by_column.shape))
    readings = [reading for reading in readings if reading.shape[1] == width] or readings
    descriptions = readings[0] if len(readings) == 1 else _likelier(readings, names, samples, size)
    return names[: len(descriptions)], descriptions


def numbered(count: int) -> tuple[str, ...]:
    return tuple(str(number) for number in range(1, count + 1))


def _likelier(
    readings: list[np.ndarray], names: tuple[str, ...], samples: Samples | None, size: str
) -> Num[np.ndarray, "classes attributes"]:
    by_column, by_row = readings
    better, last = None, 0
    if samples is not None and samples.kind == "features":
        find, (codes, given) = name_finder(names), distinct_names(samples.labels)
        places = [(*find(name), UNLABELLED)[0] for name in given]
        labels = renumber(codes, np.array(places, dtype=np.int64))
        last = labels.max() + 1
        if last > min(len(by_column), len(by_row)) or last == len(by_column) != len(by_row):
            return by_column if last <= len(by_column) else by_row
        trains = (labels != UNLABELLED) & (samples.split is None or samples.split == TRAIN)
        better = better_fit(samples.contents, labels, np.flatnonzero(trains), (by_column, by_row))
    if better == 0 or np.array_equal(by_column, by_row):
        return by_column
    has_rows = better == 1 or last == len(by_row) != len(by_column)
    warn(
        f"{size}, and is read with a {'row' if has_rows else 'column'} for each class"
        f"{', which fits the samples better' if better else ''}. The layout has a column for "
        f"each: {'transpose it, to be sure' if has_rows else 'if yours has a row, transpose it'}."
    )
    return by_row if has_rows else by_column
