"""A finished run, in memory and on disk."""

import csv
import dataclasses
import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from zsl_jax.data.io.cells import write_rows
from zsl_jax.errors import ZslError, argument
from zsl_jax.files import PathLike
from zsl_jax.model import Model
from zsl_jax.runs.models import read_model, save_model
from zsl_jax.runs.table import figures_table
from zsl_jax.store.files import read_json, read_versioned_json, reading, whole_file, write_json
from zsl_jax.store.folder import HISTORY, MODELS, PREDICTIONS, REQUEST, RESULTS, SWEEP

if TYPE_CHECKING:
    import pandas as pd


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

    def to_frame(self, table: str = "results") -> "pd.DataFrame":
        """A pandas DataFrame: of "results", a row for each seed, or of a sweep's "trials".

        >>> run = zsl_jax.train("glyphs", "eszsl", seeds=2, folds=1)
        >>> run.to_frame()["seed"].tolist()
        [0, 1]
        """
        if table not in ("results", "trials"):
            raise ZslError(f"`table` is {table!r}, but must be one of: results, trials.")
        if table == "trials" and not self.trials:
            raise ZslError("This run is no sweep, so it has no trials.")
        try:
            import pandas as pd
        except ImportError as error:
            raise ImportError("to_frame needs pandas. Install it: pip install pandas") from error
        frame = pd.DataFrame(self.trials if table == "trials" else _seed_rows(self.results))
        figures = frame.filter(regex="^(validation|test)_(raw_)?(zsl|unseen|seen|h|ausuc|ece)$")
        return frame.astype(dict.fromkeys(figures, float))  # also one that no row knows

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


def load_model(folder: PathLike, seed: int | None = None) -> Model:
    """One seed's model from a run folder; by default the first."""
    return load_run(folder).model(seed)


def load_run(folder: PathLike) -> Run:
    """A finished run folder. Its models are read when they are asked for."""
    folder = Path(folder)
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


def _seed_rows(results: dict[str, Any]) -> list[dict[str, Any]]:
    facts = {name: results.get(name) for name in ("method", "label", "setting")}
    rows = []
    for place, seed in enumerate(results["seeds"]):
        row = facts | {"data": results["data"]["name"], "seed": seed}
        by_seed = {
            f"{part}_{name}": values[place]
            for part in ("chosen", "validation", "test")
            for name, values in (results[part] or {}).items()
        }
        options = results["options"] | by_seed.pop("chosen_options")
        rows.append(row | {name: options[name] for name in options if name not in row} | by_seed)
    return rows


def _cell(text: str) -> Any:
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            pass
    return {"": None, "True": True, "False": False}.get(text, text)
