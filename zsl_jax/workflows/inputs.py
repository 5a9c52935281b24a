"""Samples to predict, from files or from memory, as batches of features."""

import itertools
import numbers
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Bool

from zsl_jax.data.io.cells import TABLE_SUFFIXES
from zsl_jax.data.io.contents import Request
from zsl_jax.data.io.dispatch import GLYPHS, holds_features, locate, open_features
from zsl_jax.data.io.image_files import holds_images, list_images
from zsl_jax.data.io.texts import open_texts, read_sources, require_feature_columns
from zsl_jax.encoders.encoder import Encoder
from zsl_jax.encoders.pixels import ImageLike
from zsl_jax.encoders.samples import encode_in_parts
from zsl_jax.errors import ON_COMMAND_LINE, ZslError, argument, warn
from zsl_jax.files import PathLike
from zsl_jax.model import Model
from zsl_jax.workflows.embedding import OwnEncoder, none_readable, warn_of_foreign_texts


class Batch(NamedTuple):
    """`features` has a row for each sample that is `readable`."""

    ids: Sequence[str]
    features: Any
    readable: Bool[np.ndarray, " samples"]


class Input(NamedTuple):
    """`origin` finds the input again from any folder. `samples` are the images or the texts."""

    kind: Literal["image", "text", "features"]
    origin: str | None
    batches: Iterator[Batch]
    size: int | None
    samples: Sequence[Any] | None = None


def open_input(
    model: Model, encoder: OwnEncoder, source: Any, class_column: str | None, *, keep_all: bool
) -> Input:
    """Unless `keep_all`, an input of which nothing can be read is refused."""
    if not _is_path(source, encoder):
        return _in_memory(model, encoder, source, keep_all)
    path = locate(source)
    origin = str(path.absolute()) if path else GLYPHS
    request = Request(None, None, class_column, model.feature_count, model.feature_names, False)
    # A data folder may keep its photographs beside its features, so features are asked for first.
    if path is None or holds_features(source):
        if path and model.feature_names is None and (table := open_texts(path, request)):
            opened, texts = encoder.open("text"), read_sources(table, "text", request)
            warn_of_foreign_texts(opened, texts.sources or (), source)
            return _encoded(encoder, opened, origin, texts.ids, texts.sources or (), keep_all)
        if path and encoder.is_ours and path.suffix.lower() in TABLE_SUFFIXES:
            require_feature_columns(path, request)
        return _features(model, encoder, source, origin, request)
    if not holds_images(path):
        raise ZslError(
            f"{source} holds neither features nor images. Give an image, a folder of images, a "
            "table with a column 'text', DATA, or a .npy, .npz, .mat, .csv or .xlsx file."
        )
    opened = encoder.open("image")
    if not path.is_dir():
        return _encoded(encoder, opened, origin, [path.name], [origin], keep_all)
    files = list_images(path, root=path)
    paths = [str(Path(file.path).absolute()) for file in files]
    return _encoded(encoder, opened, origin, [file.id for file in files], paths, keep_all)


def raw_samples(given: Any, model: Model, encoder: OwnEncoder) -> Any:
    """A list of images or texts, whether one was given or many; or else an array of features."""
    if isinstance(given, np.ndarray) and given.dtype.kind not in "OUS":
        is_grey = given.ndim == 2 and given.dtype == np.uint8 and encoder.is_ours
        if given.ndim < 3 and not (is_grey and given.shape[1] != model.feature_count):
            return np.atleast_2d(given)
        return [given] if given.ndim == 2 or given.shape[2:] in [(1,), (3,), (4,)] else list(given)
    if hasattr(given, "columns"):
        return list(given["text"]) if "text" in given.columns and encoder.is_ours else given
    if isinstance(given, ImageLike) and not isinstance(given, np.ndarray):
        return [given]
    if hasattr(given, "read"):
        return [given.read()]
    if hasattr(given, "__array__") and (array := np.asarray(given)).dtype.kind not in "OUS":
        return raw_samples(array, model, encoder)
    if not isinstance(given, Iterable) or isinstance(given, dict):
        raise ZslError(
            f"A {type(given).__name__} can't be predicted. Give one or many images (paths, bytes, "
            "PIL images or uint8 arrays), texts, or rows of features."
        )
    items = [item.read() if hasattr(item, "read") else item for item in given]
    if not items:
        return np.empty((0, model.feature_count), np.float32)
    first = items[0]
    is_row = isinstance(first, numbers.Number | list | tuple) or getattr(first, "ndim", 2) == 1
    return np.atleast_2d(np.array(items, dtype=object)) if is_row else items


def names_a_file(source: Any) -> bool:
    """`Path.exists` would fail on a text that is too long for a file's name."""
    is_name = isinstance(source, str | os.PathLike)
    return is_name and os.path.exists(os.path.expanduser(source))  # noqa: PTH110, PTH111


def _is_path(source: Any, encoder: OwnEncoder) -> bool:
    """A string is a text where it names no file, doesn't look as if it did, and the model reads."""
    if not isinstance(source, str):
        return isinstance(source, os.PathLike)
    if ON_COMMAND_LINE.get() or not encoder.is_ours or names_a_file(source):
        return True
    has_suffix = source.lower().endswith((*TABLE_SUFFIXES, ".npy", ".npz", ".mat"))
    is_like_path = has_suffix or (os.sep in source and " " not in source)
    return is_like_path or encoder.open().modality != "text"


def _in_memory(model: Model, encoder: OwnEncoder, given: Any, keep_all: bool) -> Input:
    samples = raw_samples(given, model, encoder)
    if not isinstance(samples, list):
        batch = Batch(list(map(str, range(len(samples)))), samples, np.ones(len(samples), bool))
        return Input("features", None, iter([batch]), len(samples))
    opened = encoder.open()
    ids = [
        os.fspath(one)
        if opened.modality == "image" and isinstance(one, str | os.PathLike)
        else str(place)
        for place, one in enumerate(samples)
    ]
    return _encoded(encoder, opened, None, ids, samples, keep_all)


def _encoded(
    own: OwnEncoder,
    encoder: Encoder,
    origin: str | None,
    ids: Sequence[str] | None,
    samples: Sequence[Any],
    keep_all: bool,
) -> Input:
    def batches() -> Iterator[Batch]:
        names, any_read = iter(ids or map(str, itertools.count())), False
        strict = len(samples) == 1 and not keep_all
        for part in encode_in_parts(encoder, samples, strict=strict, progress=own.progress):
            any_read |= bool(part.readable.any())
            yield Batch(list(itertools.islice(names, len(part.readable))), *part)
        if not (any_read or keep_all):
            raise none_readable(origin or "The input", encoder.modality)

    return Input(encoder.modality, origin, batches(), len(samples), samples)


def _features(
    model: Model, encoder: OwnEncoder, source: PathLike, origin: str, request: Request
) -> Input:
    def batches() -> Iterator[Batch]:
        done = 0
        for ids, features in stream:
            yield Batch(ids, features, np.ones(len(ids), bool))
            done += len(ids)
            encoder.progress("Predicting", done, stream.rows or done)

    if encoder.weights and not encoder.opened:
        warn(f"{argument('--weights')} does nothing here: {source} holds features, not images.")
    stream = open_features(source, request)
    model.require_encoder(stream.encoder, stream.name)
    model.require_width(stream.width, stream.name)
    return Input("features", origin, batches(), stream.rows)
