"""Variables of MATLAB files, v5 and v7.3, in the shapes that MATLAB gave them."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from zsl_jax.data.faults import missing_key, quietly, reading
from zsl_jax.data.limits import check_declared

_FORM = "a MATLAB file"


def variable_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    import pymatreader  # slow to import, and needed for these files alone

    with reading(path, _FORM), quietly():
        return {name: tuple(shape) for name, shape, _ in pymatreader.whosmat(path)}


def read_variables(
    path: Path, required: Iterable[str], optional: Iterable[str] = ()
) -> dict[str, np.ndarray]:
    """Numbers keep their axes of length 1. Text, and cells of text, become vectors."""
    import pymatreader

    shapes = variable_shapes(path)
    for name in required:
        if name not in shapes:
            raise missing_key(path, name, shapes)
    wanted = [name for name in dict.fromkeys((*required, *optional)) if name in shapes]
    for name in wanted:
        check_declared(path, repr(name), shapes[name], item_bytes=4)
    with reading(path, _FORM), quietly():
        values = pymatreader.read_mat(path, variable_names=wanted)
        return {name: _as_array(values[name], shapes[name]) for name in wanted}


def _as_array(value: object, shape: tuple[int, ...]) -> np.ndarray:
    if value is None:
        return np.zeros(0)
    if hasattr(value, "toarray"):  # a sparse matrix
        return value.toarray()
    array = np.asarray(value)
    is_numeric = array.dtype.kind in "biuf" and array.size == np.prod(shape)
    return array.reshape(shape) if is_numeric else array.reshape(-1)
