"""A model's files: in a folder, or at one commit of a repository on the hub.

A file that is in the hub's cache is taken from there, with no request to the hub.
"""

import contextlib
import functools
import hashlib
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from zsl_jax.encoders.encoder import LOCAL
from zsl_jax.encoders.extras import import_extra, silenced
from zsl_jax.errors import ZslError
from zsl_jax.progress import Progress


class ModelFiles:
    """`model` is a folder, a file of weights in one, or the name of a repository."""

    def __init__(self, model: str, progress: Progress) -> None:
        self.model, self._progress = model, progress
        self.source = LOCAL if Path(model).exists() else model
        self.folder = Path(model).parent if Path(model).is_file() else Path(model)
        if self.source != LOCAL:
            try:
                self.folder = self._snapshot(local_files_only=True, allow_patterns=[])
            except ZslError:
                self.folder = self._snapshot()

    def has(self, name: str) -> bool:
        return (self.folder / name).is_file() or name in self._listed

    def get(self, name: str) -> Path:
        if (path := self.folder / name).is_file():
            return path
        if self.source == LOCAL:
            raise ZslError(f"{self.model}: this model folder has no {name}.")
        with self._asking_hub(name) as hub:
            bar = _reporting_bar(f"Downloading {name}", self._progress)
            return Path(
                hub.hf_hub_download(self.model, name, revision=self.folder.name, tqdm_class=bar)
            )

    def settings(self, name: str) -> Any:
        """One of the JSON files; empty if the model has none of that name."""
        try:
            return json.loads(self.get(name).read_bytes()) if self.has(name) else {}
        except (OSError, json.JSONDecodeError, UnicodeError) as error:
            raise self.refusal(f"{name}: {error}") from error

    def refusal(self, cause: Exception | str) -> ZslError:
        first_line = str(cause).strip().partition("\n")[0]
        return ZslError(f"{self.model}: can't be loaded ({first_line}).")

    @functools.cached_property
    def _listed(self) -> set[str]:
        """The repository's files. Offline, with no list in the cache, only those at hand count."""
        if self.source == LOCAL:
            return set()
        self._snapshot(revision=self.folder.name)  # Asks the hub only if the cache has no list.
        with self._asking_hub("the list of files") as hub:
            with contextlib.suppress(hub.errors.CachedRepoTreeNotFoundError):
                tree = hub.get_cached_repo_tree(self.model, revision=self.folder.name)
                return {file.path for file in tree}
            return set()

    def _snapshot(self, **options: Any) -> Path:
        """The cache's folder of one commit, whose name it has."""
        with self._asking_hub("the list of files") as hub:
            quiet = _reporting_bar("", lambda *_: None)
            options = {"allow_patterns": ["config.json"], "tqdm_class": quiet} | options
            return Path(hub.snapshot_download(self.model, **options))

    @contextlib.contextmanager
    def _asking_hub(self, wanted: str) -> Iterator[ModuleType]:
        import_extra("huggingface_hub.utils")
        try:
            with silenced("huggingface_hub"):
                yield import_extra("huggingface_hub")
        except Exception as error:  # The client lets through the errors of its HTTP library too.
            cause = str(error).strip().partition("\n")[0]
            raise ZslError(
                f"Can't get {wanted} of {self.model!r} from huggingface.co: {cause}\n"
                "Check the name and the connection, or give the path of a local copy."
            ) from error


def file_sha256(path: Path) -> str:
    """The hub's cache links weights to a blob that is named by this, which spares reading them."""
    if path.suffix == ".safetensors" and path.is_symlink():
        link = path.readlink().as_posix()
        if blob := re.fullmatch(r"\.\./\.\./blobs/([0-9a-f]{64})", link):
            return blob[1]
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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
