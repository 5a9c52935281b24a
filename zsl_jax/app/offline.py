"""The review page: one file that asks nothing of the network. Its script draws it from JSON."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zsl_jax.app.page import SOURCE_COLUMNS, as_json, offline_page
from zsl_jax.app.review import Preview, Review, Traits, check_review_size
from zsl_jax.errors import ZslError

# Chromium opened a page of 185 MB in seconds, and stalled on one of 308.
MAX_PAGE_BYTES = 200_000_000
# The browser decodes a block of previews only when it shows one of them.
_PREVIEWS_IN_BLOCK = 500
_TRAITS_A_SIDE = 3


def review_page(review: Review) -> str:
    """The page's HTML, to be saved as UTF-8."""
    check_review_size(len(review.ids), review.origin)
    data, previews = _contents(review)
    text = as_json(data)
    page = offline_page(
        data=text,
        # A later model's page of the same input starts clean, or labels would be taught twice.
        storage_key=f"zsl-labels-{hashlib.sha256(text.encode()).hexdigest()[:24]}",
        blocks=(
            as_json([_preview(one) for one in previews[start : start + _PREVIEWS_IN_BLOCK]])
            for start in range(0, len(previews), _PREVIEWS_IN_BLOCK)
        ),
    )
    if len(page) > MAX_PAGE_BYTES:
        raise ZslError(
            f"The review page of {review.origin} would take {len(page) / 1e6:,.0f} MB, over the "
            f"limit of {MAX_PAGE_BYTES / 1e6:,.0f}. Review a part of the samples."
        )
    return page


def _contents(review: Review) -> tuple[dict[str, Any], list[Preview]]:
    """The samples in the page's order; and their previews, which those of the examples follow."""
    doubt = np.where(review.unreadable | bool(review.asked), 0, review.doubt)
    order = np.lexsort((-doubt, review.unreadable))
    readable = ~review.unreadable
    used = np.setdiff1d(review.neighbours[readable], [-1]).tolist()
    places = {example: place for place, example in enumerate(used)}
    samples = [_sample(review, row, places) for row in order.tolist()]
    previews = [
        None if review.previews[row] == sample.get("source") else review.previews[row]
        for row, sample in zip(order, samples, strict=True)
    ]
    examples = []
    if review.examples:
        examples = [[str(review.examples.ids[i]), int(review.examples.labels[i])] for i in used]
        previews += [review.examples.previews[i] for i in used]
    pairs = {tuple(sample["top"][:2]) for sample in samples if len(sample["top"]) > 1}
    data = {
        "origin": review.origin,
        "name": Path(review.origin).name,
        "column": SOURCE_COLUMNS[review.kind],
        "classes": list(map(str, review.class_names)),
        "seen": review.seen.tolist(),
        "samples": samples,
        "examples": examples,
        "traits": _separating_traits(review.traits, sorted(pairs)) if review.traits else {},
        "previewsInBlock": _PREVIEWS_IN_BLOCK,
    }
    return data, previews


def _sample(review: Review, row: int, places: dict[int, int]) -> dict[str, Any]:
    sample: dict[str, Any] = {"id": str(review.ids[row])}
    if review.sources is not None:
        sample["source"] = str(review.sources[row])
    if review.kind == "image":
        sample["original"] = Path(sample["source"]).as_uri()
    if review.unreadable[row]:
        return sample | {"top": [], "percent": [], "near": [], "why": "unreadable"}
    return sample | {
        "top": review.top_classes[row, :3].tolist(),
        "percent": [round(100 * p, 2) for p in review.top_probabilities[row, :3].tolist()],
        "near": [places[i] for i in review.neighbours[row].tolist() if i >= 0],
        "why": "rejected" if review.rejected[row] else review.asked and review.asked[row],
    }


def _separating_traits(traits: Traits, pairs: Iterable[Sequence[int]]) -> dict[str, list]:
    """For each pair of classes, the traits in which each most exceeds the other.

    A gap counts as a share of the trait's range over all classes, so that units don't matter.
    """
    values = np.where(np.isfinite(traits.values), traits.values, np.nan).astype(np.float64)
    ranges = np.fmax.reduce(values) - np.fmin.reduce(values)
    shares = values / np.where(ranges > 0, ranges, np.nan)
    found = {}
    for first, second in pairs:
        gaps = shares[first] - shares[second]
        found[f"{first},{second}"] = [
            [str(traits.names[i]), *(f"{value:.6g}" for value in values[[first, second], i]), side]
            for side, gap in enumerate((gaps, -gaps))
            for i in np.argsort(-gap, kind="stable")[:_TRAITS_A_SIDE]
            if gap[i] > 0
        ]
    return found


def _preview(preview: Preview) -> dict[str, str] | str | None:
    return {"jpeg": base64.b64encode(preview).decode()} if isinstance(preview, bytes) else preview
