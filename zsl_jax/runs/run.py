"""A finished run, in memory and on disk."""

import csv
import dataclasses
import io
from pathlib import Path
from typing import Any

import numpy as np

from zsl_jax.data.tables.cells import write_rows
from zsl_jax.errors import ZslError, argument
from zsl_jax.model import Model
from zsl_jax.runs.files import read_json, read_versioned_json, reading, whole_file, write_json
from zsl_jax.runs.folder import HISTORY, MODELS, PREDICTIONS, REQUEST, RESULTS, SWEEP
from zsl_jax.runs.models import read_model, save_model
from zsl_jax.runs.table import figures_table


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Run:
    """What `train` and `sweep` give. docs/run-folders.md describes each part.

    `results` is results.json, `history` each epoch's figures, and `predictions` each test sample's.
    `trials` are the rows of a sweep's sweep.csv. Printing a run gives its table.
    """

    results: dict[str, Any]
    history: list[dict[str, Any]]
    predictions: dict[str, np.ndarray]
    trials: list[dict[str, Any]]
    folder: Path | None = None
    _models: dict[int, Model] = dataclasses.field(default_factory=dict)

    def model(self, seed: int | None = None) -> Model:
        """One seed's model; by default the first."""
        seeds = self.results["seeds"]
        seed = seeds[0] if seed is None else seed
        if seed not in seeds:
            raise ZslError(f"The run has no seed {seed}. Its seeds are {seeds}.")
        if seed in self._models:
            return self._models[seed]
        if self.folder is None or self.results.get("external"):
            raise ZslError("This run was made from another program's scores, so it has no model.")
        return read_model(self.folder / MODELS / f"seed-{seed}")

    def __str__(self) -> str:
        return figures_table(self.results)

    def __repr__(self) -> str:
        results = self.results
        return f"<Run {results['method']} on {results['data']['name']}, seeds {results['seeds']}>"


def save_run(folder: Path, run: Run) -> None:
    """results.json comes last, since it marks the folder as finished."""
    for seed, model in run._models.items():
        save_model(folder / MODELS / f"seed-{seed}", model)
    write_json(folder / HISTORY, run.history, indent=None)
    with whole_file(folder / PREDICTIONS) as file:
        np.savez_compressed(file, allow_pickle=False, **run.predictions)
    if run.trials:
        text = io.StringIO()
        write_rows(text, [list(run.trials[0]), *(list(row.values()) for row in run.trials)])
        with whole_file(folder / SWEEP) as file:
            file.write(text.getvalue().encode())
    write_json(folder / RESULTS, run.results)


def read_run(folder: Path) -> Run:
    if not (folder / RESULTS).is_file():
        if (folder / REQUEST).is_file():
            raise ZslError(
                f"The run in {folder} is unfinished. Repeat its command with "
                f"{argument('--resume')}."
            )
        raise ZslError(f"{folder} is no run folder: it has no {RESULTS}. Give the folder of a run.")
    results = read_versioned_json(folder / RESULTS)
    with reading(folder / PREDICTIONS), np.load(folder / PREDICTIONS) as archive:
        predictions = dict(archive)
    trials = []
    if "sweep" in results:
        with reading(folder / SWEEP), (folder / SWEEP).open(encoding="utf-8", newline="") as file:
            trials = [{key: _cell(row[key]) for key in row} for row in csv.DictReader(file)]
    return Run(results, read_json(folder / HISTORY), predictions, trials, folder)


def _cell(text: str) -> Any:
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            pass
    return {"": None, "True": True, "False": False}.get(text, text)
