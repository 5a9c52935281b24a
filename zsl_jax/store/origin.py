"""Where a Dataset came from: the arguments of `load`, kept so that a run can find it again."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from zsl_jax.data import Dataset
from zsl_jax.data.io.dispatch import GLYPHS, locate
from zsl_jax.data.settings import FILES, DataSettings
from zsl_jax.files import PathLike, found_path, portable_path

_ENCODERS, _LISTS = ("model", "weights"), ("unseen", "ignore_columns")


def note_origin(data: Dataset, arguments: Mapping[str, Any]) -> None:
    """Files are told from names and texts now, while the working directory is the same.

    Of several encoders, the second is noted as `model 1`.
    """
    origin: dict[str, Any] = {"files": {}, "values": {}}
    for name, given in arguments.items():
        are_several = name in _ENCODERS and isinstance(given, list | tuple)
        for place, value in enumerate(given if are_several else [given]):
            key = f"{name} {place}" if are_several else name
            if name == "source" and locate(value) is None:
                origin["values"][key] = GLYPHS
            elif file := _file(name, value):
                origin["files"][key] = str(file.parent.resolve() / file.name)
            elif value:
                origin["values"][key] = str(value) if isinstance(value, os.PathLike) else value
    object.__setattr__(data, "origin", origin)


def origin_of(data: Dataset, folder: PathLike) -> dict[str, Any] | None:
    """For the request of a run in `folder`. None for data that `load` did not read."""
    if not (data.origin and data.origin["files"]):
        return dict(data.origin) if data.origin else None
    files = {name: portable_path(file, folder) for name, file in data.origin["files"].items()}
    return {**data.origin, "files": files, "folder": portable_path(Path(folder).resolve())}


def load_arguments(
    origin: Mapping[str, Any], folder: Path, source: PathLike | None
) -> tuple[dict[str, Any], dict[str, str]]:
    """The arguments that load the data again, and those whose files are gone.

    A file may have moved with the run, which is now in `folder`, or with DATA, now at `source`.
    """
    first_folder = found_path(origin.get("folder", "."), folder)
    files = {name: found_path(text, first_folder) for name, text in origin["files"].items()}
    moves = [(first_folder, folder.resolve())]
    if source is not None and "source" in files:
        moves.insert(0, (files["source"], Path(source).absolute()))
    arguments, gone = dict(origin["values"]), {}
    for name, file in files.items():
        moved = (Path(os.path.normpath(new / os.path.relpath(file, old))) for old, new in moves)
        if found := next((place for place in (file, *moved) if place.exists()), None):
            arguments[name] = "@" * (name in _LISTS) + str(found)
        else:
            gone[name.split()[0]] = str(file)
    for key in sorted(key for key in arguments if " " in key):
        arguments.setdefault(key.split()[0], []).append(arguments.pop(key))
    known = ("source", *vars(DataSettings()))
    return {name: arguments[name] for name in known if name in arguments}, gone


def _file(name: str, value: Any) -> Path | None:
    if name in _LISTS and isinstance(value, str) and value.startswith("@"):
        value = value[1:]
    elif name not in ("source", *FILES, *_ENCODERS) or not value:
        return None
    path = Path(value).expanduser()
    return path if os.path.exists(path) else None  # noqa: PTH110, since a name may be too long
