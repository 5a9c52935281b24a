"""DATA as a folder of photographs, in which a subfolder is a class."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zsl_jax.data.class_set import ClassSet
from zsl_jax.data.io.folder import own_class_file
from zsl_jax.data.io.image_files import empty_subfolders, list_images
from zsl_jax.data.io.reader import OwnClasses, Request, SampleFile
from zsl_jax.data.labels import TEST, TRAIN, distinct_names, label_names
from zsl_jax.data.names import name_key, some_of
from zsl_jax.data.samples import Samples
from zsl_jax.errors import ZslError

_NO_CLASS = ("unlabelled", "unlabeled", "unsorted")
_TRAINING, _TESTING = ("train", "training"), ("test", "testing")
_VALIDATION = ("val", "valid", "validation")


def open_photographs(folder: Path, request: Request) -> SampleFile:
    """Where no labels are wanted, `folder` may be one image."""
    if not folder.is_dir():
        return SampleFile.of(Samples("image", [str(folder.absolute())], [folder.name]))
    own = own_class_file(folder)
    images = list_images(folder, root=folder, expected=[own, request.settings.classes])
    paths, ids = [str(Path(image.path).absolute()) for image in images], [i.id for i in images]
    if not request.labelled:
        return SampleFile.of(Samples("image", paths, ids))
    parents = [image.id.split("/")[:-1] for image in images]
    levels = _split_levels(folder, parents)
    split = np.array([levels.get(above[0], TRAIN) if above else TRAIN for above in parents])
    subfolders = [_class_folder(above, levels) for above in parents]
    given = [subfolder.rpartition("/")[2] for subfolder in subfolders]
    empty = [path.name for top in levels or [""] for path in empty_subfolders(folder / top)]
    codes, names = distinct_names(np.array([*given, *filter(_names_a_class, empty)], dtype=object))
    labels = codes[: len(images)]
    firsts = {label: at for at, label in reversed(list(enumerate(labels.tolist()))) if label >= 0}
    places = {names[label]: str(folder / subfolders[at]) for label, at in firsts.items()}
    labelled = label_names(labels, names)
    samples = Samples("image", paths, ids, labelled, split if levels else None, places=places)
    return SampleFile.of(samples, OwnClasses(ClassSet.of(names), own))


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
