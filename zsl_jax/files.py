"""Output that appears whole or not at all, and paths that can be shared."""

import contextlib
import getpass
import hashlib
import os
import platform
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import platformdirs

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


def portable_path(path: PathLike, run_folder: PathLike | None = None) -> str:
    """A path as a run may store it, with no root, user or host. `found_path` is the inverse.

    It is relative to the run where the two lie in one project (`../data/birds`), or else starts at
    home (`~/data/birds`). Any other folder is written as a digest (`~5d41402abc4b/birds`), whose
    meaning stays in the user's own state directory.
    """
    path, home = Path(path).absolute(), Path.home().resolve()
    path = path.resolve() if path.name == ".." else path.parent.resolve() / path.name
    if run_folder is not None and (folder := Path(run_folder).resolve()).drive == path.drive:
        shared = Path(os.path.commonpath([folder, path]))
        relative = Path(os.path.relpath(path, folder))
        if shared not in (home, *home.parents) and not _names_anyone(relative.parent):
            return "./" * str(relative).startswith("~") + relative.as_posix()
    is_at_home = home != home.parent and path.is_relative_to(home)
    if is_at_home and not _names_anyone(path.relative_to(home).parent):
        return f"~/{path.relative_to(home).as_posix()}"
    note = _known_folders() / hashlib.sha256(os.fsencode(path.parent)).hexdigest()[:12]
    if not note.exists():
        # Without the note, whoever needs the file asks the user for it.
        with contextlib.suppress(ZslError), replacing(note) as scratch:
            scratch.write_bytes(os.fsencode(path.parent))
    return f"~{note.name}/{path.name}"


def found_path(text: str, run_folder: PathLike) -> Path:
    """Where a stored path leads on this machine. There may be nothing there."""
    start, _, rest = text.partition("/")
    if start == "~":
        return Path.home() / rest
    if re.fullmatch("~[0-9a-f]{12}", start):
        note = _known_folders() / start[1:]
        return Path(os.fsdecode(note.read_bytes()), rest) if note.exists() else Path(text)
    return Path(os.path.normpath(Path(run_folder).resolve() / text))


def _known_folders() -> Path:
    return platformdirs.user_state_path("zsl_jax") / "folders"


def _names_anyone(folders: Path) -> bool:
    """As `/scratch/alice` or `results-of-alice` do."""
    names = [Path.home().name, platform.node().partition(".")[0]]
    with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
        names.append(getpass.getuser())
    words = "|".join(re.escape(name) for name in names if name)
    return bool(re.search(rf"(?<![a-z])({words})(?![a-z])", str(folders), re.IGNORECASE))


@contextlib.contextmanager
def _scratch_beside(out: Path, remedy: str) -> Iterator[Path]:
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out.parent, prefix=".", suffix=".partial") as folder:
            yield Path(folder)
    except OSError as error:
        raise ZslError(f"Cannot write {out}: {error.strerror or error}.\n{remedy}") from error
