"""`predict`: from a file of features, or from images, to a table of the likeliest classes."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from jaxtyping import Float

from zsl_jax.api.saved import load_model
from zsl_jax.contracts import Progress, no_progress
from zsl_jax.data import read_classes
from zsl_jax.data.classes import new_classes
from zsl_jax.data.formats.contents import Request
from zsl_jax.data.formats.dispatch import holds_features, open_features
from zsl_jax.data.formats.stream import Batch
from zsl_jax.data.names import split_list
from zsl_jax.data.raw.image_files import holds_images
from zsl_jax.data.tables.cells import write_csv, write_rows
from zsl_jax.encoders import stream_images
from zsl_jax.errors import ZslError, argument, warn
from zsl_jax.files import PathLike, check_output, replacing
from zsl_jax.model import Model, Prediction
from zsl_jax.runs.run import Run

COLUMNS = ("id", "rank", "class", "probability", "seen", "uncertainty")
_DECIMALS = 6

Row = tuple[str, int, str, float, bool, float]


def predict(
    run: Model | Run | PathLike,
    source: PathLike,
    out: PathLike | TextIO | None = None,
    *,
    classes: PathLike | None = None,
    class_names: PathLike | None = None,
    word_vectors: PathLike | None = None,
    only: str | Sequence[str] | None = None,
    top: int = 1,
    seed: int | None = None,
    weights: PathLike | None = None,
    class_column: str | None = None,
    ignore_columns: str | Iterable[str] | None = None,
    fill_blanks: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> list[dict[str, Any]] | None:
    """Each sample's `top` classes. The arguments are those of `zsl predict`.

    `source` is a file of features, any DATA, an image or a folder of images. The rows are streamed
    as CSV to `out`, a path or an open text file. Without `out` they are returned, each as a dict.
    """
    if isinstance(out, str | os.PathLike):
        check_output(
            Path(out),
            ".csv",
            overwrite=overwrite,
            inputs=(source, classes, class_names, word_vectors),
        )
    model = _model(run, seed)
    if describer := word_vectors or classes or class_names:
        known = (model.class_names, model.descriptions)
        given = read_classes(
            classes,
            model.encoding,
            class_names=class_names,
            word_vectors=word_vectors,
            class_column=class_column,
            ignore_columns=ignore_columns,
            fill_blanks=fill_blanks,
            known_classes=known,
        )
        names, descriptions = new_classes(Path(describer), given, known)
        model = model.add_classes(names, descriptions) if names else model
    elif ignore_columns or fill_blanks:
        warn(
            f"{argument('--ignore-columns')} and {argument('--fill-blanks')} do nothing without "
            f"{argument('--classes')}."
        )
    if isinstance(only, str) and only.startswith("@"):
        only = split_list(only, model.class_names)  # once, and not for each batch
    model.predict(np.empty((0, model.feature_count)), top=top, only=only)  # refuses before the work
    batches = _batches(model, source, weights, class_column, progress or no_progress)
    rows = itertools.chain.from_iterable(
        _rows(ids, model.predict(features, top=top, only=only)) for ids, features in batches
    )
    if out is None:
        return [dict(zip(COLUMNS, row, strict=True)) for row in rows]
    _write(out, rows)
    return None


def _model(run: Model | Run | PathLike, seed: int | None) -> Model:
    if not isinstance(run, Model):
        return run.model(seed) if isinstance(run, Run) else load_model(run, seed)
    if seed not in (None, run.seed):
        raise ZslError(f"This model is that of seed {run.seed}. For seed {seed}, give the run.")
    return run


def _batches(
    model: Model,
    source: PathLike,
    weights: PathLike | None,
    class_column: str | None,
    progress: Progress,
) -> Iterator[Batch]:
    # A data folder may keep its photographs beside its features, so features are asked for first.
    if holds_features(source):
        if weights:
            warn(f"{argument('--weights')} does nothing here: {source} holds features, not images.")
        return _feature_batches(model, source, class_column, progress)
    path = Path(source).expanduser()
    if not holds_images(path):
        raise ZslError(
            f"{source} holds neither features nor images. Give an image, a folder of images, "
            "DATA, or a .npy, .npz, .mat, .csv or .xlsx file."
        )
    local = Path(weights) if weights else None
    return stream_images(path, model.encoder, weights=local, progress=progress)


def _feature_batches(
    model: Model, source: PathLike, class_column: str | None, progress: Progress
) -> Iterator[Batch]:
    column = class_column or (model.encoding or {}).get("class_column")
    request = Request(class_column=column, width=model.feature_count, names=model.feature_names)
    stream = open_features(source, request)
    model.require_encoder(stream.encoder, stream.name)
    model.require_width(stream.width, stream.name)
    done = 0
    for ids, features in stream:
        yield ids, features
        done += len(ids)
        progress("Predicting", done, stream.rows or done)


def _rows(ids: Sequence[str], prediction: Prediction) -> Iterator[Row]:
    samples, top = prediction.classes.shape
    return zip(
        (name for name in ids for _ in range(top)),
        list(range(1, top + 1)) * samples,
        prediction.classes.ravel().tolist(),
        _rounded(prediction.probability),
        prediction.seen.ravel().tolist(),
        _rounded(prediction.uncertainty.repeat(top)),
        strict=True,
    )


def _rounded(values: Float[np.ndarray, "*shape"]) -> list[float]:
    return np.abs(values.ravel().astype(np.float64).round(_DECIMALS)).tolist()  # never -0.0


def _write(out: PathLike | TextIO, rows: Iterator[Row]) -> None:
    # The first row is made before the header is written, so that a refused input writes nothing.
    table = itertools.chain([COLUMNS, next(rows)], rows)
    if isinstance(out, str | os.PathLike):
        with replacing(Path(out)) as scratch:
            write_csv(scratch, table)
    else:
        write_rows(out, table)
