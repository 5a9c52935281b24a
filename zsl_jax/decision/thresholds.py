"""What validation's held-out samples say of how far a model's scores can be trusted."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

_MOST_VALUES = 2000

Sorted = Float[np.ndarray, " _values"]


class Thresholds(NamedTuple):
    """Each has rising values, of the samples of unseen classes and then of those of seen ones.

    A sample's margin is the logit of its own class, less that of the best other.
    """

    novelty: list[Sorted]
    margins: list[Sorted]
    classes: int
    """How many classes validation chose among."""

    @classmethod
    def of(
        cls,
        novelty: Float[np.ndarray, " samples"],
        margins: Float[np.ndarray, " samples"],
        is_seen: Bool[np.ndarray, " samples"],
        classes: int,
    ) -> "Thresholds":
        # A side with no held-out sample borrows the other's.
        sides = [side if side.any() else ~side for side in (~is_seen, is_seen)]
        rising = ([_thinned(values[side]) for side in sides] for values in (novelty, margins))
        return cls(next(rising), next(rising), classes)

    def least_margins(self, coverage: float, classes: int) -> list[float]:
        """For unseen and for seen classes. More rivals than validation had cause more misses."""
        missed = (1 - coverage) * math.sqrt(min(self.classes / classes, 1))
        return [-upper_quantile(-values[::-1], 1 - missed) for values in self.margins]

    def novelty_limit(self, lost: float) -> float:
        """Neither side loses more than this share."""
        return max(upper_quantile(values, 1 - lost) for values in self.novelty)


def upper_quantile(values: Sorted, share: float) -> float:
    """A new value of the same kind is at most this with a probability of `share` or more.

    That is split conformal's rank. Where there are too few values for it, the largest stands in.
    """
    return float(values[min(math.ceil((len(values) + 1) * share), len(values)) - 1])


def margins(
    logits: Float[np.ndarray, "samples classes"],
) -> Float[np.ndarray, "samples classes"]:
    padded = np.pad(logits, ((0, 0), (1, 0)), constant_values=-np.inf)
    second, first = np.partition(padded, -2, axis=1)[:, -2:].T[..., None]
    return logits - np.where(logits == first, second, first)


def _thinned(values: Float[np.ndarray, " samples"]) -> Sorted:
    places = np.linspace(0, len(values) - 1, min(len(values), _MOST_VALUES)).round().astype(int)
    return np.sort(values)[places].astype(np.float32)
