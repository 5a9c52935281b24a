"""An output file that is checked before the work, and that appears whole or not at all."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from zsl_jax.errors import ZslError


def check_output(out: Path, suffix: str, *, overwrite: bool) -> None:
    with _scratch_beside(out):
        if out.suffix != suffix or out.is_dir():
            raise ZslError(f"{out}: the output must be a file whose name ends in {suffix}.")
        if out.exists() and not overwrite:
            raise ZslError(f"{out}: already exists. Choose another name, or pass --overwrite.")


@contextlib.contextmanager
def replacing(out: Path) -> Iterator[Path]:
    """A path to write to, which becomes `out` if the block succeeds."""
    with _scratch_beside(out) as scratch:
        yield scratch
        scratch.replace(out)


@contextlib.contextmanager
def _scratch_beside(out: Path) -> Iterator[Path]:
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out.parent, prefix=".zsl-") as folder:
            yield Path(folder, out.name)
    except OSError as error:
        raise ZslError(f"{out}: can't be written ({error.strerror}).") from error
