"""`teach`: a new run that has learnt from more labelled samples, without the old data."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float32, UInt64

from zsl_jax.core.regression import unit_rows
from zsl_jax.data import Dataset
from zsl_jax.data.arrays import as_float32, row_digests
from zsl_jax.data.class_set import ClassSet
from zsl_jax.data.faults import blaming
from zsl_jax.data.io.dispatch import open_samples
from zsl_jax.data.labels import TRAIN, distinct_names, settled_split
from zsl_jax.data.merge import warn_of_misspellings
from zsl_jax.data.names import name_finder
from zsl_jax.data.settings import DataSettings
from zsl_jax.data.spelling import distinct_spellings, respelt
from zsl_jax.errors import ZslError, argument, warn
from zsl_jax.files import PathLike
from zsl_jax.model import Model
from zsl_jax.progress import Progress, no_progress
from zsl_jax.runs.run import Run, load_run
from zsl_jax.runs.taught import save_taught
from zsl_jax.store.folder import check_folder
from zsl_jax.workflows.embedding import OwnEncoder
from zsl_jax.workflows.new_classes import read_new_classes, request_for, settings_for

Source = Dataset | PathLike


class _Samples(NamedTuple):
    features: Float32[np.ndarray, "samples features"]
    labels: np.ndarray
    ids: np.ndarray
    sources: np.ndarray


def teach(
    run: Model | Run | PathLike,
    data: Source | Sequence[Source],
    out: PathLike,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
    **keywords: Any,
) -> Run:
    """Writes a run folder in which every seed's model has learnt from `data` too.

    `data` is one or several of: a folder of photographs, a table of texts or features, the review
    page's corrections, or any DATA, of which the training rows are taken. A label that the run
    doesn't know becomes a class. The other arguments are those of `zsl teach`.
    """
    run = run if isinstance(run, Run | Model) else load_run(run)
    _check_out(Path(out), run, overwrite)
    models = [run] if isinstance(run, Model) else list(map(run.model, run.results["seeds"]))
    settings = settings_for(models[0], keywords)
    sources = [data] if isinstance(data, Dataset | str | os.PathLike) else list(data)
    if not (sources or settings.files):
        raise ZslError(f"There is nothing to teach. Give DATA, or {argument('--classes')}.")
    encoder = OwnEncoder(models[0].encoder, settings.weights, progress or no_progress)
    described = read_new_classes(models[0].classes, encoder, settings)
    models = [model.with_classes(described) for model in models]
    recorded = run.predictions if isinstance(run, Run) else {}
    learnt = recorded.get("training_digests", np.zeros(0, np.uint64))
    if sources:
        first = models[0]
        parts = [_samples(first, encoder, source, settings) for source in sources]
        samples = _latest(parts)
        learnt = _with_digests(learnt, samples.features)
        labels, named = _classes(first, encoder, samples)
        ids, shown = samples.ids.tolist(), samples.sources.tolist()
        models = [
            model.with_classes(named).add_samples(samples.features, labels, ids=ids, sources=shown)
            for model in models
        ]
    return save_taught(out, models, learnt, overwrite=overwrite)


def _check_out(out: Path, run: Run | Model, overwrite: bool) -> None:
    if isinstance(run, Run) and run.folder and out.resolve() == run.folder.resolve():
        raise ZslError(
            f"{out} is the run that is taught, which stays as it is. Choose another "
            f"{argument('--out')}."
        )
    check_folder(out, overwrite=overwrite)


def _samples(model: Model, encoder: OwnEncoder, source: Source, settings: DataSettings) -> _Samples:
    """The labelled training rows, as the model's features."""
    if isinstance(source, Dataset):
        where, samples = source.name, source.samples.with_features(model.feature_names, source.name)
    else:
        where, samples = str(source), open_samples(source, request_for(model, settings)).whole()
    codes, names = distinct_names(samples.labels)
    with blaming(where):
        rows = np.flatnonzero(settled_split(codes, samples.split, None, names) == TRAIN)
    if not len(rows):
        remedy = (
            "Put each class's photographs in a subfolder that bears its name."
            if samples.kind == "image"
            else "Give some samples a class, and no split but 'train'."
        )
        raise ZslError(f"{where} has no labelled training sample. {remedy}")
    batch = encoder.encode(samples.take(rows))
    model.require_encoder((kept := batch.kept).encoder, where)
    model.require_width(batch.features.shape[1], where)
    shown = [None] * len(kept) if kept.kind == "features" else kept.contents
    if isinstance(source, Dataset) and source.sources:
        shown = [source.sources[row] for row in rows]
    columns = (np.array(column, object) for column in (kept.labels, kept.ids, shown))
    return _Samples(as_float32(batch.features), *columns)


def _latest(parts: Sequence[_Samples]) -> _Samples:
    """A sample counts in the last input that has it, since each download holds all of a page."""
    owners = np.concatenate([np.full(len(part.labels), n) for n, part in enumerate(parts)])
    joined = _Samples(*map(np.concatenate, zip(*parts, strict=True)))
    digests = row_digests(joined.features, np.arange(len(owners))).tolist()
    last = dict(zip(digests, owners, strict=True))
    is_kept = owners == [last[digest] for digest in digests]
    return _Samples(*(column[is_kept] for column in joined))


def _with_digests(
    learnt: UInt64[np.ndarray, " old"], features: Float32[np.ndarray, "samples features"]
) -> UInt64[np.ndarray, " all"]:
    """By these, `teach` and `evaluate` know the samples again."""
    digests = row_digests(features, np.arange(len(features)))
    if count := np.isin(digests, learnt).sum():
        warn(
            f"The run has already learnt from {count:,} of these {len(features):,} samples. They "
            "now count twice, and an earlier label stays beside the new one."
        )
    return np.union1d(learnt, digests)


def _classes(model: Model, encoder: OwnEncoder, samples: _Samples) -> tuple[list[str], ClassSet]:
    """The labels as the model spells them, and the new ones' names where the model reads those."""
    given, find = list(dict.fromkeys(samples.labels)), name_finder(model.class_names)
    spelt = respelt(given, model.class_names)
    new = distinct_spellings([name for name in spelt if not find(name)])
    spelling = dict(zip(given, respelt(spelt, [*model.class_names, *new]), strict=True))
    warn_of_misspellings("The labels", new, model.class_names)
    known = model.classes
    reads_names = known.has_name_vector.any() and (
        model.method.needs_names or not known.has_traits.any()
    )
    labels = [spelling[label] for label in samples.labels]
    if not (new and reads_names and encoder.is_ours):
        return labels, known.after(known)
    named = encoder.named(ClassSet.of(new, prompt=known.prompt), np.ones(len(new), bool))
    # A name such as `other` or `site 4` would count against its own samples. It is used only where
    # it fits them better than any known class's name does.
    means = np.stack([samples.features[np.array(labels) == name].mean(axis=0) for name in new])
    rivals = means @ unit_rows(known.name_vectors[known.has_name_vector]).T
    fits = np.sum(means * named.name_vectors, axis=1) > rivals.max(axis=1)
    return labels, named.take(np.flatnonzero(fits))
