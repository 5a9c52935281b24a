"""DATA as a folder of photographs, in which a subfolder is a class."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zsl_jax.data.io.contents import Contents, Request
from zsl_jax.data.io.folder import own_class_file
from zsl_jax.data.io.image_files import empty_subfolders, list_images
from zsl_jax.data.labels import TEST, TRAIN, distinct_names
from zsl_jax.data.names import name_key, some_of
from zsl_jax.errors import ZslError

_NO_CLASS = ("unlabelled", "unlabeled", "unsorted")
_TRAINING, _TESTING = ("train", "training"), ("test", "testing")
_VALIDATION = ("val", "valid", "validation")


def read_photographs(folder: Path, request: Request) -> Contents:
    """The photographs' paths, classes and split. Their features are still to be made."""
    own = own_class_file(folder)
    images = list_images(folder, root=folder, expected=[own, request.classes])
    parents = [image.id.split("/")[:-1] for image in images]
    levels = _split_levels(folder, parents)
    split = np.array([levels.get(above[0], TRAIN) if above else TRAIN for above in parents])
    subfolders = [_class_folder(above, levels) for above in parents]
    given = [subfolder.rpartition("/")[2] for subfolder in subfolders]
    empty = [path.name for top in levels or [""] for path in empty_subfolders(folder / top)]
    codes, names = distinct_names(np.array([*given, *filter(_names_a_class, empty)], dtype=object))
    labels = codes[: len(images)]
    firsts = {label: at for at, label in reversed(list(enumerate(labels.tolist()))) if label >= 0}
    return Contents(
        features=np.empty((len(images), 0), np.float32),
        labels=labels,
        class_names=names,
        split=split if levels else None,
        ids=tuple(image.id for image in images),
        class_order=(),
        class_table=None if request.classes else own,
        places={names[label]: str(folder / subfolders[at]) for label, at in firsts.items()},
        modality="image",
        sources=tuple(str(Path(image.path).absolute()) for image in images),
    )


def _names_a_class(subfolder: str) -> bool:
    return name_key(subfolder).strip("_ ") not in _NO_CLASS


def _class_folder(above: Sequence[str], levels: dict[str, int]) -> str:
    """The path of the subfolder that gives a photograph its class, or ""."""
    depth = 2 if above and above[0] in levels else 1
    is_labelled = len(above) >= depth and _names_a_class(above[depth - 1])
    return "/".join(above[:depth]) if is_labelled else ""


def _split_levels(folder: Path, parents: Sequence[Sequence[str]]) -> dict[str, int]:
    """The part that each of `train/`, `test/` and `val/` plays, where those are no classes."""
    tops = sorted({above[0] for above in parents if above and _names_a_class(above[0])})
    levels = [top for top in tops if name_key(top) in (*_TRAINING, *_TESTING, *_VALIDATION)]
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
