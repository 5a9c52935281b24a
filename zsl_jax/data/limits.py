"""Limits on sizes, checked against what a file declares before any memory is taken."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from zsl_jax.errors import ZslError

MAX_AXIS = 100_000_000
MAX_WIDTH = 1_000_000
MAX_BYTES_IN_MEMORY = 32 * 2**30
MAX_DESCRIPTION_CELLS = 200_000_000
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


@contextlib.contextmanager
def reading(path: Path, form: str) -> Iterator[None]:
    """Turn whatever a parser raises on this file into a message that names it."""
    if not path.is_file():
        cause = "is a folder, not a file" if path.is_dir() else "does not exist"
        raise ZslError(f"{path} {cause}. Give the path of {form}.")
    try:
        yield
    except (ZslError, Warning):
        raise
    except MemoryError as error:
        raise ZslError(
            f"{path} is too large for the memory that is free. Large features can be saved "
            "as features.npy in a table folder, which is read in batches."
        ) from error
    except PermissionError as error:
        raise ZslError(f"{path} can't be opened: permission denied.") from error
    except Exception as error:  # parsers fail on damaged bytes with every type of exception
        raise ZslError(
            f"{path} is damaged, or is not {form} ({error}). Save or fetch it again."
        ) from error
