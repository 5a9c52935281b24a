"""The rules of successive halving: how long each rung is, and who goes on."""

import math
from collections.abc import Mapping

import numpy as np
from jaxtyping import Real

# Each rung keeps one configuration in so many, for so many times the epochs.
_FACTOR = 4
_FEWEST_EPOCHS = 2
# The share of its latest gain that a run is expected to make again.
_OPTIMISM = 0.75


def rung_divisors(configurations: int, epochs: int) -> list[int]:
    """What the epochs are divided by at each rung. The last is 1."""
    divisors = [1]
    # A final between at least two, and no rung that is hardly shorter than the next.
    while configurations > _FACTOR ** len(divisors) and epochs // divisors[0] >= 2 * _FEWEST_EPOCHS:
        divisors.insert(0, divisors[0] * _FACTOR)
    return divisors


def rung_epochs(epochs: int, divisor: int) -> int:
    """One epoch alone would show no gain to go by."""
    return min(max(epochs // divisor, _FEWEST_EPOCHS), epochs)


def projected_score(curve: Real[np.ndarray, " epochs"]) -> float:
    """A curve's best value, with credit for what it gained in its second half.

    By the value alone, fast learners that have peaked would beat slower ones that end higher.
    """
    best = curve.max()
    return float(best + _OPTIMISM * (best - curve[: max(len(curve) // 2, 1)].max()))


def survivors(projected: Mapping[int, float]) -> list[int]:
    """The most promising quarter of the configurations, by number. A failed one never goes on.

    Number 0 always does otherwise, so a search never ends below the options that it began with.
    """
    sound = [number for number, value in projected.items() if math.isfinite(value)]
    ranked = sorted(sound, key=lambda number: (number != 0, -projected[number]))
    return sorted(ranked[: math.ceil(len(projected) / _FACTOR)])
