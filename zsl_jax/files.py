"""Output that is checked before the work, and that appears whole or not at all."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from zsl_jax.errors import ZslError, argument

PathLike = str | os.PathLike[str]
_REMEDY = "Make room, or choose another place."


def check_output(
    out: Path, suffix: str, *, overwrite: bool, inputs: Iterable[PathLike | None] = ()
) -> None:
    """Refuses a name that can't or mustn't be written. Not even `overwrite` replaces `inputs`."""
    with _scratch_beside(out, _REMEDY):
        if out.resolve() in [Path(path).resolve() for path in inputs if path]:
            raise ZslError(f"{out}: the output would replace your input. Choose another name.")
        if out.suffix != suffix or out.is_dir():
            raise ZslError(f"{out}: the output must be a file whose name ends in {suffix}.")
        if out.exists() and not overwrite:
            raise ZslError(
                f"{out}: already exists. Choose another name, or pass {argument('--overwrite')}."
            )


@contextlib.contextmanager
def replacing(out: Path, remedy: str = _REMEDY) -> Iterator[Path]:
    """A path for a file or a folder, which becomes `out` once all of it is on the disk."""
    with _scratch_beside(out, remedy) as folder:
        scratch = folder / f"partial{out.suffix}"
        yield scratch
        for path in filter(Path.is_file, folder.rglob("*")):
            with path.open("r+b") as file:
                os.fsync(file.fileno())
        scratch.replace(out)


@contextlib.contextmanager
def _scratch_beside(out: Path, remedy: str) -> Iterator[Path]:
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out.parent, prefix=".", suffix=".partial") as folder:
            yield Path(folder)
    except OSError as error:
        raise ZslError(f"Cannot write {out}: {error.strerror or error}.\n{remedy}") from error
