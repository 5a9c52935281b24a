"""A finished run, in memory and on disk."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from zsl_jax.errors import ZslError
from zsl_jax.files import PathLike
from zsl_jax.model import Model
from zsl_jax.model.record import as_parts, as_stored
from zsl_jax.runs.table import figures_table
from zsl_jax.store.records import Records, StoredModel, read_records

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
    _stored: dict[int, StoredModel] = dataclasses.field(default_factory=dict)

    def model(self, seed: int | None = None) -> Model:
        """One seed's model; by default the first."""
        seeds = self.results["seeds"]
        seed = seeds[0] if seed is None else seed
        if seed not in seeds:
            raise ZslError(f"The run has no seed {seed}. Its seeds are {seeds}.")
        if seed not in self._models:
            if self.folder is None or self.results.get("external"):
                raise ZslError("This run was made from another program's scores: it has no model.")
            self._stored.update(self._stored or read_records(self.folder).models)
            if seed not in self._stored:
                raise ZslError(f"The model of seed {seed} in {self.folder} is missing or damaged.")
            self._models[seed] = Model(**as_parts(self._stored, seed, self.folder))
        return self._models[seed]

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
        figures = frame.filter(regex="^(validation|test)_")
        return frame.astype(dict.fromkeys(figures, float))  # also one that no row knows

    def __str__(self) -> str:
        return figures_table(self.results)

    def __repr__(self) -> str:
        results = self.results
        return f"<Run {results['method']} on {results['data']['name']}, seeds {results['seeds']}>"


def as_records(run: Run, folder: PathLike) -> Records:
    models = as_stored(list(run._models.values()), folder)
    return Records(run.results, run.history, run.predictions, models, run.trials)


def load_model(folder: PathLike, seed: int | None = None) -> Model:
    """One seed's model from a run folder; by default the first."""
    return load_run(folder, with_models=True).model(seed)


def load_run(folder: PathLike, *, with_models: bool = False) -> Run:
    """A finished run folder. Its models are read when they are asked for.

    Give `with_models` to read them now, where another process may replace the run meanwhile.
    """
    read = read_records(folder, models=with_models)
    parts = read.results, read.history, read.predictions, read.trials
    return Run(*parts, Path(folder), _stored=read.models)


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
