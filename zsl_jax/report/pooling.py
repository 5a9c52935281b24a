"""Runs that differ only in seed, merged into one."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zsl_jax.report.accuracy import identity_of_test
from zsl_jax.runs.run import Run, read_run

RunLike = Run | str | os.PathLike[str]
_SAME_FOR_ALL_SEEDS = ("class_names", "seen", "rows", "labels", "training_digests")
_RECIPE = ("format", "method", "setting", "pool", "options", "protocol", "external", "sweep")


def as_run(run: RunLike) -> Run:
    return run if isinstance(run, Run) else read_run(Path(run))


def pool(runs: Iterable[Run]) -> list[Run]:
    """One run for each recipe, in the order of first mention. A seed given twice counts once."""
    groups: dict[str, list[Run]] = {}
    for run in runs:
        recipe = [identity_of_test(run), *map(run.results.get, _RECIPE), swept_values(run)]
        groups.setdefault(json.dumps(recipe, sort_keys=True), []).append(run)
    return [_merged(group) for group in groups.values()]


def swept_values(run: Run) -> dict[str, list[Any]]:
    """Each option that a sweep varied, with its value in each configuration."""
    configurations = {row["configuration"]: row for row in run.trials}.values()
    names = [name for name in run.results["options"] if run.trials and name in run.trials[0]]
    return {name: [row[name] for row in configurations] for name in names}


def _merged(group: Sequence[Run]) -> Run:
    places: dict[int, tuple[Run, int]] = {}
    for run in group:
        for index, seed in enumerate(run.results["seeds"]):
            places.setdefault(seed, (run, index))
    first, seeds = group[0], sorted(places)
    kept = [places[seed] for seed in seeds]
    results = first.results | {"seeds": seeds, "warnings": _warnings(group, places)}
    parts = ("chosen", "validation", "validation_folds", "test")
    results |= _by_seed([(run.results, index) for run, index in kept], parts)
    baselines = [(run.results.get("baseline") or {}, index) for run, index in kept]
    results.pop("baseline", None)  # it counts only if every seed has one
    if all(baseline for baseline, _ in baselines):
        results["baseline"] = baselines[0][0] | _by_seed(baselines, parts)
    predictions = first.predictions | {
        name: np.stack([run.predictions[name][index] for run, index in kept])
        for name in first.predictions.keys() - _SAME_FOR_ALL_SEEDS
    }
    trials = [row for seed in seeds for row in places[seed][0].trials if row["seed"] == seed]
    return Run(results, [run.history[index] for run, index in kept], predictions, trials)


def _by_seed(kept: Sequence[tuple[dict[str, Any], int]], parts: Iterable[str]) -> dict[str, Any]:
    """The lists in `parts`, put together from each seed's record and its place there."""
    first = kept[0][0]
    return {
        part: {name: [record[part][name][index] for record, index in kept] for name in first[part]}
        for part in parts
        if first.get(part)
    }


def _warnings(group: Sequence[Run], places: dict[int, tuple[Run, int]]) -> list[str]:
    notes = [note for run in group for note in run.results.get("warnings", ())]
    notes += [
        f"Seed {seed} is given twice, with other predictions. Only the first counts."
        for run in group
        if run.results["test"]
        for seed, predicted in zip(run.results["seeds"], run.predictions["predicted"], strict=True)
        if (predicted != places[seed][0].predictions["predicted"][places[seed][1]]).any()
    ]
    return list(dict.fromkeys(notes))
