"""Which files of a folder are images, and which are texts."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from zsl_jax.data.names import some_of
from zsl_jax.errors import ZslError, argument, warn

_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    *(".avif", ".jp2", ".ppm", ".pgm", ".pbm", ".heic", ".heif", ".hif"),
)
_CLUTTER = {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r"}


class ImageFile(NamedTuple):
    path: str
    id: str
    label: str = ""


def holds_images(path: str | Path) -> bool:
    """Whether this is an image, or a folder with one at any depth. Goes by names alone."""
    files = _walk(Path(path)) if Path(path).is_dir() else [Path(path)]
    return any(map(_is_image, files))


def list_images(
    folder: Path, *, root: Path, without: Path | None = None, expected: Sequence[Path | None] = ()
) -> list[ImageFile]:
    """Every image below `folder`, in order of name and with no label. Ids start from `root`.

    Other files get a warning, unless they are `expected`.
    """
    if not folder.is_dir():
        raise ZslError(f"{folder}: no such folder.")
    images, others = [], []
    for path in _walk(folder, frozenset([without.resolve()] if without else [])):
        if _is_image(path):
            images.append(ImageFile(str(path), _id(path, root)))
        elif path.resolve() not in [file.resolve() for file in expected if isinstance(file, Path)]:
            others.append(_id(path, folder))
    if not images:
        raise ZslError(f"{folder}: has no images (files that end in {', '.join(_SUFFIXES)}).")
    _warn_skipped(folder, "files that are not named as images", others)
    return images


def holds_texts(folder: Path) -> bool:
    return any(_is_text(path, folder) for path in _walk(folder))


def list_texts(folder: Path, expected: Sequence[Path | None]) -> list[ImageFile]:
    """As `list_images`, for `.txt` files."""
    own = {file.resolve() for file in expected if isinstance(file, Path)}
    paths = [path for path in _walk(folder) if path.resolve() not in own]
    others = [_id(path, folder) for path in paths if not _is_text(path, folder)]
    _warn_skipped(folder, "files that are not texts", others)
    if not (texts := [path for path in paths if _is_text(path, folder)]):
        raise ZslError(f"{folder}: has no images and no text files.")
    return [ImageFile(str(path), _id(path, folder)) for path in texts]


def list_labelled_images(folder: Path, unlabelled: Path | None) -> list[ImageFile]:
    """Each class's subfolder, then `unlabelled`. Either folder may lie inside the other."""
    if unlabelled and unlabelled.resolve() == folder.resolve():
        return list_images(folder, root=folder)
    pool = list_images(unlabelled, root=folder, without=folder) if unlabelled else []
    return _label(folder, list_images(folder, root=folder, without=unlabelled)) + pool


def empty_subfolders(folder: Path) -> list[Path]:
    subfolders = (entry for entry in _entries(folder) if entry.is_dir())
    return [subfolder for subfolder in subfolders if not _entries(subfolder)]


def _label(folder: Path, images: Sequence[ImageFile]) -> list[ImageFile]:
    labelled = [image._replace(label=image.id.split("/")[0]) for image in images if "/" in image.id]
    if not labelled:
        raise ZslError(
            f"{folder}: has no subfolder of images. Put each class's images in a subfolder that "
            "bears its name, or, if they have no classes, give this folder as "
            f"{argument('--unlabelled')} too."
        )
    loose = [image.id for image in images if "/" not in image.id]
    _warn_skipped(folder, "images that are in no class's subfolder", loose)
    return labelled


def _walk(folder: Path, avoided: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Follows links, since data sets are often put together from them, but never round a loop."""
    if (real := folder.resolve()) in avoided:
        return
    for entry in _entries(folder):
        yield from _walk(entry, avoided | {real}) if entry.is_dir() else [entry]


def _entries(folder: Path) -> list[Path]:
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise ZslError(f"{folder}: can't be listed ({error.strerror}).") from error
    return [e for e in entries if not e.name.startswith(".") and e.name.lower() not in _CLUTTER]


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def _is_text(path: Path, folder: Path) -> bool:
    is_about = path.parent == folder and path.stem.lower() in ("readme", "license", "classes")
    return path.suffix.lower() == ".txt" and not is_about


def _id(path: Path, root: Path) -> str:
    relative = Path(os.path.relpath(path, root)).as_posix()
    # A name that is not UTF-8 could not be written to a table later.
    return os.fsencode(relative).decode(errors="backslashreplace")


def _warn_skipped(folder: Path, kind: str, names: Sequence[str]) -> None:
    if names:
        warn(f"{folder}: skipped {kind}: {some_of(names)}.")
