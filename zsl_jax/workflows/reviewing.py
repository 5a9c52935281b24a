"""From a model and an input to what the review page shows."""

import contextlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from zsl_jax.data.trait_coding import traits_in_units
from zsl_jax.encoders.pixels import UnreadableError, thumbnail
from zsl_jax.encoders.samples import without_library_noise
from zsl_jax.errors import ZslError
from zsl_jax.model import Model
from zsl_jax.progress import Progress
from zsl_jax.review.contents import Examples, Preview, Review, Traits, check_review_size
from zsl_jax.workflows.embedding import Batch
from zsl_jax.workflows.inputs import Input

_GUESSES = _NEIGHBOURS = 3
_THREADS = 4


def review_of(
    model: Model,
    given: Input,
    only: str | Sequence[str] | None,
    reject: float | None,
    progress: Progress,
) -> Review:
    origin, sources = given.origin or f"{given.kind}s", _sources(given)
    check_review_size(given.size or 0, origin)
    ids: list[str] = []
    parts = []
    for batch in given.batches:
        ids += batch.ids
        check_review_size(len(ids), origin)
        parts.append(_judged(model, batch, only, reject))
    kept, traits = model.examples, traits_in_units(model.encoding, model.descriptions)
    judged: dict[str, Any] = {key: np.concatenate([p[key] for p in parts]) for key in parts[0]}
    previews: Sequence[Preview] = sources or [None] * len(ids)
    return Review(
        origin=origin,
        kind=given.kind,
        class_names=model.class_names,
        seen=model.seen,
        ids=ids,
        sources=sources,
        previews=_thumbnails(sources, progress) if sources and given.kind == "image" else previews,
        examples=Examples(kept.ids, kept.labels, kept.previews) if kept else None,
        traits=Traits(*traits) if traits else None,
        **judged,
    )


def _sources(given: Input) -> Sequence[str] | None:
    """What the corrections file will name each sample by."""
    samples = given.samples or ()
    if given.kind == "text":
        return samples
    if samples and all(isinstance(one, str | os.PathLike) for one in samples):
        return [str(Path(one).absolute()) for one in samples]
    if given.origin is None:
        raise ZslError(
            "A review page's corrections point to the samples' files, and these samples have "
            "none. Save them, and give their paths."
        )
    return None


def _judged(
    model: Model, batch: Batch, only: str | Sequence[str] | None, reject: float | None
) -> dict[str, np.ndarray]:
    features = np.zeros((len(batch.ids), model.feature_count), np.float32)
    features[batch.readable] = batch.features.reshape(-1, model.feature_count)
    best = model.predict(features, top=_GUESSES, only=only)
    place_of = {name: place for place, name in enumerate(model.class_names)}
    second = best.probability[:, 1:2].sum(axis=1)
    return {
        "top_classes": np.vectorize(place_of.__getitem__)(best.classes),
        "top_probabilities": best.probability,
        "doubt": model.doubt(features) if only is None else second / best.probability[:, 0],
        "rejected": model.predict(features, only=only, reject=reject).classes[:, 0] == "",
        "unreadable": ~batch.readable,
        "neighbours": model.nearest_examples(features, _NEIGHBOURS),
    }


def _thumbnails(paths: Sequence[str], progress: Progress) -> list[Preview]:
    previews = []
    with without_library_noise(), ThreadPoolExecutor(_THREADS) as pool:
        for preview in pool.map(_thumbnail, paths):
            previews.append(preview)
            progress("Making thumbnails", len(previews), len(paths))
    return previews


def _thumbnail(path: str) -> Preview:
    with contextlib.suppress(UnreadableError):  # which encoding has warned of
        return thumbnail(path)
    return None
