"""A model with more classes, or more samples. The old model stays as it is."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Int

from zsl_jax.contracts import NewSamples, as_host
from zsl_jax.core.regression import Matrix, sample_share
from zsl_jax.data.names import name_finder, name_key, only_place, tidy
from zsl_jax.errors import ZslError, argument
from zsl_jax.model.examples import Examples, preview, worth_keeping

if TYPE_CHECKING:
    from zsl_jax.model.model import Model


def with_classes(
    model: "Model", names: Sequence[str], descriptions: Matrix | None, vectors: Matrix | None
) -> "Model":
    if not model.has_traits:
        descriptions = vectors = descriptions if vectors is None else vectors
    if descriptions is None and not (model.method.needs_names and vectors is not None):
        raise ZslError(
            f"This {model.method.name} model needs the new classes' descriptions, in the form that "
            f"it was trained on. Give a table of them with {argument('--classes')}."
        )
    if vectors is None and not model.method.reads_traits:
        raise ZslError("zero-shot knows a class by its name alone. Give the name vectors.")
    for given in (descriptions, vectors):
        if given is not None and (isinstance(names, str) or len(names) != len(given)):
            raise ZslError(f"Give a list of {len(given)} names, one for each description.")
    longer = _longer(model, names, descriptions, vectors)
    weights = model.method.add_classes(model.weights, longer.scorer.classes)
    return dataclasses.replace(longer, weights=as_host(weights))


def with_samples(
    model: "Model",
    features: Matrix,
    names: Sequence[str],
    ids: Sequence[str] | None,
    sources: Sequence[str] | None,
) -> "Model":
    for what, values in (("labels", names), ("ids", ids), ("sources", sources)):
        if values is not None and (isinstance(values, str) or len(values) != len(features)):
            raise ZslError(f"Give a list of {len(features):,} {what}, one for each sample.")
    if "statistics" not in model.weights and model.method.name == "gaussian":
        raise ZslError(
            "This run is from an earlier release, and lacks the statistics that teaching needs. "
            "Repeat its zsl train command, and teach the new run."
        )
    grown, labels = _labelled(model, names)
    old_places = np.append(model.places, [-1] * (len(grown.class_names) - len(model.class_names)))
    counts = grown.counts + np.bincount(labels, minlength=len(grown.class_names))
    grown = dataclasses.replace(
        grown, seen=grown.seen | (counts > grown.counts), sample_counts=counts
    )
    scaled = model.scaling.apply(features) if model.scaling else features
    order = np.argsort(grown.places)
    samples = NewSamples(
        scaled, grown.places[labels], grown.method_classes, old_places[order].astype(int)
    )
    weights = as_host(model.method.add_samples(model.weights, samples))
    kept = worth_keeping(labels)
    previews = [preview(sources[i]) if sources else None for i in kept]
    examples = Examples(
        features[kept], labels[kept], [ids[i] if ids else "" for i in kept], previews
    )
    grown = dataclasses.replace(
        grown,
        weights=weights,
        seen_share=_seen_shares(model, grown),
        examples=model.examples.joined(examples) if model.examples else examples,
    )
    return grown if grown.thresholds else grown.with_measured_spread()


def _seen_shares(old: "Model", new: "Model") -> np.ndarray:
    """A class takes on the seen classes' calibration by degrees, as its samples near theirs."""
    before = np.pad(old.balance.seen, (0, len(new.class_names) - len(old.class_names)))
    if not (calibrated := old.balance.seen == 1).any():
        return before
    usual = np.median(sample_share(old.counts[calibrated].astype(float)))
    reached = np.minimum(sample_share(new.counts.astype(float)) / usual, 1)
    is_taught = new.counts > np.pad(old.counts, (0, len(before) - len(old.counts)))
    return np.where(is_taught, np.maximum(before, reached), before).astype(np.float32)


def _labelled(model: "Model", names: Sequence[str]) -> tuple["Model", Int[np.ndarray, " samples"]]:
    """The model with a class for each name that it doesn't know, and the samples' classes."""
    names = ["" if name is None or name != name else tidy(name) for name in names]
    if "" in names or not names:
        place = f"Sample {names.index('') + 1} has no class" if names else "There is no sample"
        raise ZslError(f"{place}. A model is taught by labelled samples.")
    find = name_finder(model.class_names)
    new = {name_key(name): name for name in reversed(names) if not find(name)}
    grown = _longer(model, sorted(new.values()), None, None)
    find = name_finder(grown.class_names)
    places = {
        name: only_place(name, find(name), grown.class_names, "labels") for name in set(names)
    }
    return grown, np.array([places[name] for name in names])


def _longer(
    model: "Model", names: Sequence[str], descriptions: Matrix | None, vectors: Matrix | None
) -> "Model":
    """With the same weights. A class with no traits has NaN for them, and one with no name 0."""
    all_names = (*model.class_names, *map(tidy, names))
    if repeated := [name for name, count in Counter(all_names).items() if count > 1]:
        raise ZslError(f"The class {repeated[0]!r} would be there twice. Add new classes only.")

    def extended(old: np.ndarray | None, new: np.ndarray | None = None, blank: float = 0) -> Any:
        if old is None:
            return None
        new = np.full((len(names), *old.shape[1:]), blank, old.dtype) if new is None else new
        return np.concatenate([old, new])

    return dataclasses.replace(
        model,
        class_names=all_names,
        descriptions=extended(model.descriptions, descriptions, np.nan),
        name_vectors=extended(model.name_vectors, vectors),
        seen=extended(model.seen),
        seen_share=extended(model.seen_share),
        sample_counts=extended(model.sample_counts),
    )
