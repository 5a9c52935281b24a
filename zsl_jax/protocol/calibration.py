"""One calibration for all of a seed's folds, chosen on their held-out samples together.

The mean of each fold's own best bias may suit none of them. This runs on the host, on a few
numbers for each sample, so it compiles nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from zsl_jax.core.calibration import (
    BIAS_TOLERANCE,
    SCALE_TOLERANCE,
    SCALES,
    UNSEEN_SHARE_GIVEN_UP,
    Calibration,
)
from zsl_jax.core.metrics import FIGURES

_BIASES = 512


class HeldOut(NamedTuple):
    """A fold's samples: their best standard score on either side, and that of their own class."""

    seen_score: Float[np.ndarray, " samples"]
    unseen_score: Float[np.ndarray, " samples"]
    own_score: Float[np.ndarray, " samples"]
    rival_score: Float[np.ndarray, " samples"]
    """That of the best other class on the sample's own side."""
    novelty: Float[np.ndarray, " samples"]
    confidence: Float[np.ndarray, " samples"]
    """The probability of the first class, under the fold's own calibration."""
    is_right: Bool[np.ndarray, " samples"]
    """Whether the sample's class is the best of its own side."""
    labels: Int[np.ndarray, " samples"]
    is_seen: Bool[np.ndarray, " samples"]

    def worth(self, side: Bool[np.ndarray, " samples"]) -> Float[np.ndarray, " samples"]:
        """The points of a side's accuracy that each sample can win; NaN if the side is empty."""
        sizes = np.bincount(self.labels, side)
        if not sizes.any():
            return np.full(len(side), np.nan)
        return 100 * side * self.is_right / np.maximum(sizes, 1)[self.labels] / np.sum(sizes > 0)

    def gaps(self, scale: float) -> Float[np.ndarray, " samples"]:
        """The bias from which each sample goes to the seen side."""
        return self.unseen_score - np.float32(scale) * self.seen_score

    def curve(
        self, scale: float, biases: Float[np.ndarray, " biases"]
    ) -> Float[np.ndarray, "2 biases"]:
        """The unseen and the seen accuracy at each of some rising biases."""
        first = np.searchsorted(biases, self.gaps(scale))
        lost, gained = (
            np.bincount(first, self.worth(side), len(biases) + 1).cumsum()
            for side in (~self.is_seen, self.is_seen)
        )
        known = 1 if self.is_seen.any() else np.nan
        return np.stack([lost[-1] - lost[:-1], known * gained[:-1]])

    def shortfall(self, calibration: Calibration) -> Float[np.ndarray, " samples"]:
        """The logit of the best other class, less that of the sample's own."""
        scale, bias, temperature = map(float, calibration)
        own, rival = (
            np.where(self.is_seen, scale * s + bias, s) for s in (self.own_score, self.rival_score)
        )
        other_side = np.where(self.is_seen, self.unseen_score, scale * self.seen_score + bias)
        return (np.maximum(rival, other_side) - own) / temperature

    def figures(self, scale: float, bias: float) -> dict[str, float]:
        every = np.append(-np.inf, np.unique(self.gaps(scale)))
        curve, (unseen, seen) = self.curve(scale, every), self.curve(scale, np.array([bias]))[:, 0]
        zsl, base = curve[0, 0], curve[1, -1]
        accuracy = 100 * np.mean(self.is_right & ((self.gaps(scale) <= bias) == self.is_seen))
        figures = zsl, unseen, seen, _harmonic(unseen, seen), _area(curve), accuracy, base
        return dict(zip(FIGURES, map(float, (*figures, _harmonic(zsl, base))), strict=True))


def choose_scale_and_bias(folds: Sequence[HeldOut]) -> tuple[float, float]:
    """The scale by the area under the folds' mean curve, and then the bias by their mean h."""

    def curves(scale: float) -> tuple[np.ndarray, np.ndarray]:
        gaps = np.unique(np.concatenate([fold.gaps(scale) for fold in folds]).astype(float))
        between = np.concatenate([[gaps[0] - 1e-3], (gaps[:-1] + gaps[1:]) / 2, [gaps[-1] + 1e-3]])
        biases = between[np.unique(np.linspace(0, len(gaps), _BIASES).round().astype(int))]
        return biases, np.stack([fold.curve(scale, biases) for fold in folds])

    areas = np.array([_area(curves(scale)[1].mean(axis=0)) for scale in SCALES])
    scale = _near_peak(np.array(SCALES), areas, SCALE_TOLERANCE) if areas.max() > 0 else 1.0
    biases, of_folds = curves(scale)
    h = _harmonic(of_folds[:, 0], of_folds[:, 1]).mean(axis=0)
    if h.max() > 0:
        return scale, _near_peak(biases, h, BIAS_TOLERANCE)
    unseen = of_folds[:, 0].mean(axis=0)
    return scale, float(biases[np.argmax(unseen <= (1 - UNSEEN_SHARE_GIVEN_UP) * unseen[0])])


def _near_peak(values: np.ndarray, scores: np.ndarray, tolerance: float) -> float:
    """A weighted mean about the best value, which never reaches across a valley to another peak."""
    shortfall = (1 - scores / scores.max()) / tolerance
    hills = np.cumsum(shortfall > 6)
    weights = np.exp(-shortfall) * (hills == hills[scores.argmax()])
    return float(np.average(values, weights=weights))


def _harmonic(unseen: np.ndarray, seen: np.ndarray) -> np.ndarray:
    return 2 * unseen * seen / np.where(unseen + seen == 0, 1, unseen + seen)


def _area(curve: Float[np.ndarray, "2 biases"]) -> float:
    return float(np.trapezoid(*curve) / 100)
