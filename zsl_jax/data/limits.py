"""Limits on sizes, checked against what a file declares before any memory is taken."""

import math
from collections.abc import Sequence
from pathlib import Path

from zsl_jax.errors import ZslError

MAX_AXIS = 100_000_000
MAX_WIDTH = 1_000_000
MAX_BYTES_IN_MEMORY = 32 * 2**30
MAX_DESCRIPTION_CELLS = 200_000_000
# In characters: a table's cell or a text file, and a table's row or a JSON record.
MAX_CELL, MAX_ROW = 2**24, 2**26
MAX_NESTING = 32
MAX_UNPACKED = 2 * 2**30
# Real features deflate to a tenth at best; a run of zeros deflates to a thousandth.
MAX_EXPANSION = 200
FREE_EXPANSION_BYTES = 256 * 2**20


def check_declared(
    path: Path, what: str, shape: Sequence[int], item_bytes: int, *, in_memory: bool = True
) -> None:
    """Refuse an array that is beyond the limits, or far larger than its file could hold."""
    size = math.prod(map(int, shape)) * item_bytes
    declares = f"{path}: {what} is declared as {' x '.join(f'{n:,}' for n in shape)}"
    if size > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * path.stat().st_size):
        raise ZslError(
            f"{declares} ({size / 2**30:,.1f} GiB), over the limit of {MAX_EXPANSION} times the "
            "file's size. The file is probably damaged; if not, save it without compression."
        )
    if max(shape, default=0) > MAX_AXIS:
        raise ZslError(f"{declares}, over the limit of {MAX_AXIS:,} along an axis. Use a part.")
    if in_memory and size > MAX_BYTES_IN_MEMORY:
        raise ZslError(
            f"{declares}, over the limit of {MAX_BYTES_IN_MEMORY // 2**30} GiB in memory. "
            "Save the features as features.npy in a table folder, which is read in batches."
        )


def check_description_size(path: Path, classes: int, width: int) -> None:
    if classes * width > MAX_DESCRIPTION_CELLS:
        raise ZslError(
            f"{path}: {classes:,} classes of {width:,} values each are over the limit of "
            f"{MAX_DESCRIPTION_CELLS:,}. Leave columns with many categories out."
        )


def too_long(where: object, part: str) -> ZslError:
    limits = {"cell": f"{MAX_CELL:,} characters", "row": f"{MAX_ROW:,} characters"}
    limit = limits.get(part, f"{MAX_UNPACKED // 2**30} GiB, unpacked,")
    remedy = "Check that no quotation mark is left open" if part == "row" else "Split it"
    return ZslError(f"{where} is over the limit of {limit} for a {part}. {remedy}.")
