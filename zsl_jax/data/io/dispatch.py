"""What a DATA argument refers to, and the one place that decides a file's format."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from zsl_jax.data.dataset import Dataset
from zsl_jax.data.downloads import BENCHMARKS, benchmark_folder
from zsl_jax.data.io.benchmark import read_benchmark, stream_mat, write_benchmark
from zsl_jax.data.io.cells import TABLE_SUFFIXES
from zsl_jax.data.io.contents import Contents, Request
from zsl_jax.data.io.folder import (
    find_table,
    read_folder,
    stream_folder,
    stream_table,
    write_folder,
)
from zsl_jax.data.io.glyphs import draw_glyphs
from zsl_jax.data.io.image_files import holds_images
from zsl_jax.data.io.npy import stream_npy
from zsl_jax.data.io.npz import read_npz, stream_npz, write_npz
from zsl_jax.data.io.photographs import read_photographs
from zsl_jax.data.io.stream import FeatureStream, of_matrix
from zsl_jax.data.io.texts import open_texts, read_texts
from zsl_jax.errors import ZslError, did_you_mean
from zsl_jax.files import PathLike, replacing

GLYPHS = "glyphs"


class Format(NamedTuple):
    """One that has no `read` holds features alone, which serve to predict but not to train."""

    stream: Callable[[Path, Request], FeatureStream]
    read: Callable[[Path, Request], Contents] | None = None


_FILES = {
    ".npy": Format(stream_npy),
    ".npz": Format(stream_npz, read_npz),
    ".mat": Format(stream_mat),
}
_FILES |= dict.fromkeys(TABLE_SUFFIXES, Format(stream_table))


def format_of(path: Path) -> Format | None:
    if not path.is_dir():
        return _FILES.get(path.suffix.lower())
    if not os.access(path, os.R_OK | os.X_OK):
        raise ZslError(f"{path} can't be opened: permission denied.")
    if find_table(path, "samples"):
        return Format(stream_folder, read_folder)
    return Format(stream_mat, read_benchmark) if any(path.glob("[!.]*.mat")) else None


def locate(source: PathLike | None) -> Path | None:
    """The file or folder, or None for the built-in data. A path that exists wins over a name."""
    if source is None or (source == GLYPHS and not format_of(Path(GLYPHS))):
        return None
    path = Path(source).expanduser()
    if path.exists():
        return path
    if folder := benchmark_folder(str(source)):
        if not folder.exists():
            raise ZslError(f"{source} is not here yet. Run `zsl data download {folder.name}`.")
        return folder
    beside = [str(other) for other in path.parent.glob("*")]
    raise ZslError(
        f"{source} does not exist.{did_you_mean(str(source), [GLYPHS, *BENCHMARKS, *beside])} "
        "Give the path of a file or folder, 'glyphs', or the name of a downloaded benchmark."
    )


def read_contents(path: Path | None, request: Request) -> Contents:
    if path is None:
        return draw_glyphs()
    found = format_of(path)
    if found and not request.features and (texts := open_texts(path, request)):
        return read_texts(path, texts, request)
    if found and found.read:
        return found.read(path, request)
    if path.is_dir() and holds_images(path):
        return read_photographs(path, request)
    remedy = "" if path.is_dir() else " For a .mat, .csv or .npy file of features, give its folder."
    raise ZslError(
        f"{path} is not DATA, which is a folder of photographs, a table with a column 'text', an "
        ".npz file, a folder with samples.csv and classes.csv, or a folder with att_splits.mat "
        f"and features.{remedy}"
    )


def holds_features(source: PathLike) -> bool:
    """Whether `open_features` is the reader for it, as it isn't for images."""
    return (path := locate(source)) is None or format_of(path) is not None


def open_features(source: PathLike, request: Request) -> FeatureStream:
    """Any DATA, or a file of features alone, with the columns that the request names."""
    if (path := locate(source)) is None:
        return of_matrix(GLYPHS, draw_glyphs().features)
    if not (found := format_of(path)):
        raise ZslError(f"{path} holds no features. Give DATA, or one of {', '.join(_FILES)}.")
    return found.stream(path, request).with_features(request.names)


def save(dataset: Dataset, out: PathLike, *, as_benchmark: bool = False) -> None:
    """Write an `.npz` file where `out` ends so, and otherwise a table or benchmark folder."""
    path = Path(out)
    is_npz = path.suffix.lower() == ".npz"
    if path.suffix.lower() in (".csv", ".xlsx", ".mat", ".npy") or (is_npz and as_benchmark):
        wanted = "a folder" if as_benchmark else "a folder or an .npz file"
        raise ZslError(f"{path}: the data can't be written as one {path.suffix}. Name {wanted}.")
    write = write_npz if is_npz else write_benchmark if as_benchmark else write_folder
    with replacing(path) as scratch:
        if path.exists() and (is_npz or not path.is_dir() or any(path.iterdir())):
            raise ZslError(f"{path} exists already. Remove it, or choose another name.")
        write(dataset, scratch)
