"""DATA as a folder of photographs or of text files, in which a subfolder is a class."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from zsl_jax.data.class_set import ClassSet
from zsl_jax.data.faults import reading
from zsl_jax.data.io.folder import own_class_file
from zsl_jax.data.io.image_files import empty_subfolders, holds_images, list_images, list_texts
from zsl_jax.data.io.label_table import own_label_tables, with_label_tables
from zsl_jax.data.io.reader import OwnClasses, Request, SampleFile
from zsl_jax.data.labels import TEST, TRAIN, distinct_names, label_names
from zsl_jax.data.limits import MAX_CELL, too_long
from zsl_jax.data.names import name_finder, name_key, some_of
from zsl_jax.data.samples import Samples
from zsl_jax.data.spelling import respelt
from zsl_jax.data.text_files import open_text
from zsl_jax.errors import ZslError, warn

_NO_CLASS = ("unlabelled", "unlabeled", "unsorted", "unsup")
_TRAINING, _TESTING = ("train", "training"), ("test", "testing")
_VALIDATION = ("val", "valid", "validation")
_TEXTS_AT_ONCE = 512


def open_image(path: Path, request: Request) -> SampleFile:
    return SampleFile.of(Samples("image", [str(path.absolute())], [path.name]))


def open_files(folder: Path, request: Request) -> SampleFile:
    def texts() -> Iterator[Samples]:
        for part in [samples] if request.labelled else samples.batches(_TEXTS_AT_ONCE):
            read = [_read_text(Path(path), request.settings.charset) for path in part.contents]
            yield dataclasses.replace(part, contents=read)

    own, is_images = own_class_file(folder), holds_images(folder)
    tops = [top for top in sorted(folder.iterdir()) if top.is_dir() and _is_level(top.name)]
    tables = own_label_tables([folder, *tops])
    expected = [own, *tables, *request.settings.files]
    files = (
        list_images(folder, root=folder, expected=expected)
        if is_images
        else list_texts(folder, expected)
    )
    paths, ids = [str(Path(file.path).absolute()) for file in files], [file.id for file in files]
    samples, classes = Samples("image" if is_images else "text", paths, ids), OwnClasses(table=own)
    if request.labelled:
        samples, names = _by_subfolder(folder, samples)
        classes = OwnClasses(ClassSet.of(names), own, are_subfolders=True)
    if request.labelled or request.keep_columns:
        listed = with_label_tables(samples, folder, tables, request)
        classes = classes if listed.labels is samples.labels else OwnClasses(table=own)
        samples = listed
    return SampleFile.of(samples, classes) if is_images else SampleFile(texts, len(ids), classes)


def without_sites(samples: Samples, names: Sequence[str]) -> Samples:
    """Where no subfolder is one of these classes, they are sites, which may hold classes."""
    find, tops = name_finder(names), distinct_names(samples.labels)[1]
    if not tops or any(map(find, respelt(tops, names))):
        return samples
    paths = [name.split("/")[:-1] for name in samples.ids or ()]
    parts = sorted({part for path in paths for part in path})
    known = {part for part, name in zip(parts, respelt(parts, names), strict=True) if find(name)}
    labels = [next((part for part in path if part in known), "") for path in paths]
    rest = "the subfolders inside them give the classes" if known else "no sample is labelled"
    warn(f"{samples.source}: none of {some_of(tops)} is a listed class, so {rest}.")
    return dataclasses.replace(samples, labels=label_names(*distinct_names(labels)))


def _read_text(path: Path, charset: str | None) -> str:
    with reading(path, "a text file"), open_text(path, charset) as file:
        if len(text := file.read(MAX_CELL + 1)) > MAX_CELL:
            raise too_long(path, "cell")
    return text.replace("\r\n", "\n").strip()


def _by_subfolder(folder: Path, samples: Samples) -> tuple[Samples, tuple[str, ...]]:
    """With their classes and split; and the classes' names, those of empty subfolders too."""
    parents = [name.split("/")[:-1] for name in samples.ids or ()]
    levels = _split_levels(folder, parents)
    split = np.array([levels.get(above[0], TRAIN) if above else TRAIN for above in parents])
    subfolders = [_class_folder(above, levels) for above in parents]
    given = [subfolder.rpartition("/")[2] for subfolder in subfolders]
    empty = [path.name for top in levels or [""] for path in empty_subfolders(folder / top)]
    codes, names = distinct_names([*given, *filter(_names_a_class, empty)])
    labels = label_names(codes[: len(given)], names)
    places = {name: str(folder / own) for name, own in zip(labels, subfolders, strict=True)}
    own_split = split if levels else None
    return dataclasses.replace(samples, labels=labels, split=own_split, places=places), names


def _is_level(subfolder: str) -> bool:
    return name_key(subfolder) in (*_TRAINING, *_TESTING, *_VALIDATION)


def _names_a_class(subfolder: str) -> bool:
    return name_key(subfolder).strip("_ ") not in _NO_CLASS


def _class_folder(above: Sequence[str], levels: dict[str, int]) -> str:
    """The path of the subfolder that gives a file its class, or ""."""
    depth = 2 if above and above[0] in levels else 1
    is_labelled = len(above) >= depth and _names_a_class(above[depth - 1])
    return "/".join(above[:depth]) if is_labelled else ""


def _split_levels(folder: Path, parents: Sequence[Sequence[str]]) -> dict[str, int]:
    """The part that each of `train/`, `test/` and `val/` plays, where those are no classes."""
    tops = sorted({above[0] for above in parents if above and _names_a_class(above[0])})
    levels = [top for top in tops if _is_level(top)]
    others = [top for top in tops if top not in levels]
    # Beside `bus` and `car`, `train` is a class.
    if others and len(levels) < 2:
        return {}
    if others:
        raise ZslError(
            f"{folder} has {some_of(levels)}, which look like a split, but also {some_of(others)}. "
            "Move each class's subfolder into one of those, or rename them if they are classes."
        )
    has_test = any(name_key(level) in _TESTING for level in levels)
    tested = _TESTING if has_test else _VALIDATION
    return {level: TEST if name_key(level) in tested else TRAIN for level in levels}
