"""What a user should know of a run's validation before trusting its figures."""

import math

import numpy as np

from zsl_jax.protocol.plan import Plan
from zsl_jax.protocol.selection import Trial
from zsl_jax.protocol.splits import MIN_CLASSES_TO_VALIDATE


def validation_warnings(winner: Trial, plan: Plan) -> list[str]:
    if not plan.folds:
        return [
            f"Validation needs {MIN_CLASSES_TO_VALIDATE} seen classes, so nothing was chosen: the "
            "model has the default options, all its epochs and no calibration."
        ]
    notes, peaks = [], [choice.peak for choice in winner.choices]
    if np.isnan(peaks[0].figures["h"]):
        notes.append(
            "No class has a second sample to hold out, so validation chose by zsl, and the bias is "
            "the default: the one that gives up a quarter of the validation zsl."
        )
    zsl = np.mean([peak.figures["zsl"] for peak in peaks])
    counts = [len(np.unique(fold.labels[~fold.is_seen])) for fold in peaks[0].held_out]
    chance = 100 * np.mean(1 / np.array(counts))
    if zsl <= chance + _luck(chance, min(sum(counts), len(plan.splitter.data.seen))):
        notes.append(
            f"Validation zsl is {zsl:.0f}, no better than chance ({chance:.0f}) beyond luck, so "
            "the unseen classes' predictions may be guesses. Check that each description belongs "
            "to its class, and describes something that the features show."
        )
    method = winner.configuration
    if method.is_trained and any(peak.epochs == method.epochs for peak in peaks):
        notes.append(
            f"Validation chose the last epoch ({method.epochs}), so the model may still be "
            "improving. Raise the option epochs."
        )
    return notes


def _luck(chance: float, classes: int) -> float:
    """Two standard errors. A description that means nothing wins or loses its class as a whole."""
    error = math.sqrt(chance * (100 - chance) / classes)
    return min(2 * error, 0.4 * (100 - chance))
