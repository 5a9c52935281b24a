"""Where an encoder's packages and files come from: the `embed` extra, the hub or a folder."""

import importlib
import io
from pathlib import Path
from types import ModuleType
from typing import Any

from zsl_jax.contracts import Progress
from zsl_jax.errors import ZslError


def import_extra(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ZslError(
            f"The encoders need the package {name}, which is not installed. "
            'In your clone of zsl_jax, run: pip install ".[embed]"'
        ) from error


def model_file(model: str, name: str, progress: Progress) -> Path:
    """The file `name` of a model that is a local folder, or else a repository on the hub."""
    if not Path(model).is_dir():
        return download(model, name, progress)
    if not (path := Path(model, name)).is_file():
        raise ZslError(f"{model}: this model folder has no {name}.")
    return path


def download(repository: str, name: str, progress: Progress) -> Path:
    hub = import_extra("huggingface_hub")
    bar = _reporting_bar(f"Downloading {name}", progress)
    try:
        return Path(hub.hf_hub_download(repository, name, tqdm_class=bar))
    except Exception as error:  # The client lets through the errors of its HTTP library too.
        cause = str(error).strip().partition("\n")[0]
        raise ZslError(
            f"Can't get {name} of {repository!r} from huggingface.co: {cause}\n"
            "Check the name and the connection, or give the path of a local copy."
        ) from error


def _reporting_bar(label: str, progress: Progress) -> type:
    """A tqdm class that reports to `progress`, where the hub's own would print."""
    from tqdm import tqdm

    class Bar(tqdm):
        def __init__(self, *, total: int | None = None, initial: int = 0, **_: Any) -> None:
            super().__init__(total=total, initial=initial, file=io.StringIO())

        def display(self, *_: Any, **__: Any) -> None:
            if self.total:
                progress(label, self.n, self.total)

    return Bar
