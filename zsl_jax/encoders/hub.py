"""Where an encoder's packages and files come from: the extras, the hub or a folder.

A file that is in the hub's cache is taken from there, with no request to the hub.
"""

import contextlib
import hashlib
import importlib
import importlib.util
import io
import json
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from zsl_jax.errors import ZslError
from zsl_jax.progress import Progress, no_progress


def require_extra(extra: str, *packages: str) -> None:
    """Refuses without importing anything, as PyTorch takes seconds."""
    for package in packages:
        if importlib.util.find_spec(package) is None:
            raise ZslError(
                f"This encoder needs the package {package}, which is not installed. "
                f'In your clone of zsl_jax, run: pip install ".[{extra}]"'
            )


def import_extra(name: str) -> ModuleType:
    require_extra("embed", name.partition(".")[0])
    return importlib.import_module(name)


@contextlib.contextmanager
def silenced(library: str) -> Iterator[None]:
    """Holds back a library's log. Import it first, since importing may set the level."""
    logger = logging.getLogger(library)
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


def model_file(model: str, name: str, progress: Progress) -> Path:
    """The file `name` of a model that is a local folder, or else a repository on the hub."""
    if path := file_at_hand(model, name):
        return path
    if Path(model).is_dir():
        raise ZslError(f"{model}: this model folder has no {name}.")
    return download(model, name, progress)


def file_at_hand(model: str, name: str) -> Path | None:
    """Like `model_file`, but downloads nothing."""
    if Path(model).is_dir():
        return path if (path := Path(model, name)).is_file() else None
    with _asking_hub(model, name) as hub:
        cached = hub.try_to_load_from_cache(model, name)
    return Path(cached) if isinstance(cached, str) else None


def download(repository: str, name: str, progress: Progress, revision: str | None = None) -> Path:
    with _asking_hub(repository, name) as hub:
        bar = _reporting_bar(f"Downloading {name}", progress)
        return Path(hub.hf_hub_download(repository, name, revision=revision, tqdm_class=bar))


def snapshot(repository: str, names: Sequence[str]) -> Path:
    """A folder, named after its commit, with those of the files that the repository has."""
    with _asking_hub(repository, "the settings") as hub:
        wanted = {"allow_patterns": list(names), "tqdm_class": _reporting_bar("", no_progress)}
        with contextlib.suppress(hub.errors.CachedRepoTreeNotFoundError, OSError):
            # Without the list of files, the client can't tell whether its cache has them all.
            hub.get_cached_repo_tree(repository)
            return Path(hub.snapshot_download(repository, local_files_only=True, **wanted))
        return Path(hub.snapshot_download(repository, **wanted))


def file_sha256(path: Path) -> str:
    """The hub's cache links weights to a blob that is named by this, which spares reading them."""
    if path.suffix == ".safetensors" and path.is_symlink():
        link = path.readlink().as_posix()
        if blob := re.fullmatch(r"\.\./\.\./blobs/([0-9a-f]{64})", link):
            return blob[1]
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_settings(path: Path) -> dict[str, Any]:
    """One of a model's JSON files."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise ZslError(f"{path}: can't be read ({error}). Get the model's files again.") from error


@contextlib.contextmanager
def _asking_hub(repository: str, wanted: str) -> Iterator[ModuleType]:
    import_extra("huggingface_hub.utils")
    try:
        with silenced("huggingface_hub"):
            yield import_extra("huggingface_hub")
    except Exception as error:  # The client lets through the errors of its HTTP library too.
        cause = str(error).strip().partition("\n")[0]
        raise ZslError(
            f"Can't get {wanted} of {repository!r} from huggingface.co: {cause}\n"
            "Check the name and the connection, or give the path of a local copy."
        ) from error


def _reporting_bar(label: str, progress: Progress) -> type:
    """A tqdm class that reports to `progress`, where the hub's own would print."""
    from tqdm import tqdm

    class Bar(tqdm):
        def __init__(
            self, iterable: Any = None, *, total: int | None = None, initial: int = 0, **_: Any
        ) -> None:
            super().__init__(iterable, total=total, initial=initial, file=io.StringIO())

        def display(self, *_: Any, **__: Any) -> None:
            if self.total:
                progress(label, self.n, self.total)

    return Bar
