"""Plots of the epochs: the validation fits', and the refit's. A closed form has none."""

import functools
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from zsl_jax.contracts import History
from zsl_jax.report.panels import Panel, legend_above, panel
from zsl_jax.report.style import COLOURS, FAINT, INK
from zsl_jax.runs.run import Run

_FIGURE_COLOURS = {"zsl": COLOURS[2], "unseen": COLOURS[1], "seen": COLOURS[0], "h": INK}


def training_panels(run: Run, colour: str) -> list[Panel]:
    panels = []
    folds = [fold for seed in run.history for fold in seed["folds"]]
    if folds and any(run.results["chosen"]["epochs"]):
        caption = "The mean over folds and seeds. A dashed line is a seed's chosen epoch."
        draw = functools.partial(_draw_validation, folds, run.results["chosen"]["epochs"])
        panels.append(panel("Validation by epoch", caption, draw))
    for stage in run.history[0]["refit"]:
        losses = [seed["refit"].get(stage, {}).get("loss", []) for seed in run.history]
        if any(losses):
            caption = "The refit on all training data, with a line for each seed."
            draw = functools.partial(_draw_losses, losses, colour)
            panels.append(panel(f"Training loss: {stage}", caption, draw))
    return panels


def _draw_validation(folds: Sequence[History], chosen: Sequence[int], axes: Axes) -> None:
    for name, colour in _FIGURE_COLOURS.items():
        curves = np.array([fold[name] for fold in folds], float)  # None becomes NaN
        _by_epoch(axes, curves.mean(axis=0).tolist(), color=colour, label=name)
    for epoch in set(chosen):
        axes.axvline(epoch, color=FAINT, linestyle="--", linewidth=1, zorder=1)
    axes.set_ylabel("%")
    legend_above(axes)


def _draw_losses(losses: Sequence[Sequence[float]], colour: str, axes: Axes) -> None:
    for curve in losses:
        _by_epoch(axes, curve, color=colour, label="")
    axes.set_ylabel("loss")


def _by_epoch(axes: Axes, curve: Sequence[float], *, color: str, label: str) -> None:
    marker = "o" if len(curve) == 1 else ""
    axes.plot(range(1, len(curve) + 1), curve, color=color, label=label, marker=marker)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.set_xlabel("epoch")
