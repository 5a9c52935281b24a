"""What the review page shows, as plain arrays and lists."""

import dataclasses
from collections.abc import Sequence
from typing import Literal

import numpy as np
from jaxtyping import Bool, Float, Int

from zsl_jax.errors import ZslError

MAX_SAMPLES = 30_000

Preview = bytes | str | None
"""A JPEG from `encoders.pixels.thumbnail`, a text, or nothing to show."""


@dataclasses.dataclass(frozen=True)
class Examples:
    """Labelled samples, each once. The page takes in only those that are some sample's neighbour.

    `labels` are places in `Review.class_names`.
    """

    ids: Sequence[str]
    labels: Int[np.ndarray, " examples"]
    previews: Sequence[Preview]


@dataclasses.dataclass(frozen=True)
class Traits:
    """Named columns that mean something to a person, so not an encoder's vector.

    The page prints `values` as they are, so give them in the user's units. A category is a column
    of 0 and 1, named such as `coat = striped`. NaN stands where a class has no value.
    """

    names: Sequence[str]
    values: Float[np.ndarray, "classes traits"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Review:
    """Predictions to review. Every list and array of samples is in the input's order.

    Attributes:
        origin: The absolute path of the whole input.
        kind: What the samples are, and so what `zsl teach` needs to find one again. The
            corrections have the columns `id`, `class` and, by kind, `image`, `text` or `source`.
        sources: Each image's absolute path, or each whole text. None for bare features, which are
            found by their id in `origin`.
        previews: What stands for each sample on the page. A text that equals its source is stored
            once.
        top_classes: Places in `class_names`, the likeliest first: three, or all if there are fewer.
        doubt: Higher is more doubtful, on any scale. It gives the page's order.
        rejected: The sample is like none of the classes. Its guesses are still shown.
        unreadable: The sample could not be read. It comes last and can't be labelled; its guesses,
            doubt and neighbours are ignored, so they may hold anything.
        neighbours: Places in `examples`, the nearest first, padded with -1. With no examples it
            has no columns.
        asked: Why `--ask` chose each sample. They then keep their order.
    """

    origin: str
    kind: Literal["image", "text", "features"]
    class_names: Sequence[str]
    seen: Bool[np.ndarray, " classes"]
    ids: Sequence[str]
    sources: Sequence[str] | None
    previews: Sequence[Preview]
    top_classes: Int[np.ndarray, "samples top"]
    top_probabilities: Float[np.ndarray, "samples top"]
    doubt: Float[np.ndarray, " samples"]
    rejected: Bool[np.ndarray, " samples"]
    unreadable: Bool[np.ndarray, " samples"]
    neighbours: Int[np.ndarray, "samples nearest"]
    examples: Examples | None = None
    traits: Traits | None = None
    asked: Sequence[str] | None = None


def check_review_size(samples: int, origin: str) -> None:
    """Call it as soon as the samples are counted, so that none is encoded in vain."""
    if samples > MAX_SAMPLES:
        raise ZslError(
            f"{origin} has {samples:,} samples, over the review page's limit of {MAX_SAMPLES:,}. "
            "Review a part of them, or write the predictions to a .csv file."
        )
