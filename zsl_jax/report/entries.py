"""The runs of a report: pooled, named, grouped by test set, and what to beware of among them."""

import collections
import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from more_itertools import map_reduce

from zsl_jax.errors import ZslError
from zsl_jax.report.accuracy import identity_of_test
from zsl_jax.report.pooling import RunLike, as_run, pool
from zsl_jax.runs.run import Run
from zsl_jax.runs.table import setting_of


@dataclasses.dataclass(frozen=True, eq=False)
class Entry:
    """A pooled run. No other entry with the same `data` has its `name`."""

    name: str
    data: str
    run: Run

    @property
    def setting(self) -> str:
        """What training could see: the setting, the pool, and the share of the labels."""
        fraction = self.run.results["protocol"]["label_fraction"]
        labels = "" if fraction == 1 else f", {100 * fraction:g}% of labels"
        return setting_of(self.run.results) + labels

    @property
    def title(self) -> str:
        return f"{self.name} on {self.data} ({self.setting})"


def gather(runs: Iterable[RunLike]) -> list[list[Entry]]:
    """A list of entries for each test set."""
    opened = list(map(as_run, runs))
    if taught := [run for run in opened if run.results.get("taught")]:
        raise ZslError(
            f"{taught[0].folder} was taught, not trained, so it has no figures to report. Score it "
            "with zsl evaluate, on labelled samples that it has not learnt from."
        )
    groups = list(map_reduce(pool(opened), identity_of_test).values())
    if not groups:
        raise ZslError("A report needs at least one run. Give the folder of a train or a sweep.")
    data_names = _numbered([group[0].results["data"]["name"] for group in groups])
    return [
        [Entry(name, data, run) for name, run in zip(_names(group), group, strict=True)]
        for data, group in zip(data_names, groups, strict=True)
    ]


def baselines(entries: Sequence[Entry]) -> list[Entry]:
    """The figures that runs recorded for a method that has no run among them. They come once for
    each method, from the run with the most seeds, and have no predictions to compare.
    """
    methods = {entry.run.results["method"] for entry in entries}
    found = []
    for entry in sorted(entries, key=lambda entry: -len(entry.run.results["seeds"])):
        results = entry.run.results
        if (baseline := results.get("baseline")) and baseline["method"] not in methods:
            methods.add(baseline["method"])
            shared = {"setting": "inductive", **{k: results[k] for k in ("protocol", "seeds")}}
            run = Run(shared | baseline, history=[], predictions={}, trials=[])
            found.append(Entry(f"{baseline['method']} (baseline)", entry.data, run))
    return found


def cautions(groups: Sequence[Sequence[Entry]]) -> list[str]:
    """How the runs differ in more than their method, and the warnings that they recorded."""
    notes = []
    if len(groups) > 1:
        notes.append(
            f"The runs differ in data or test set: {'; '.join(g[0].data for g in groups)}. "
            "Each has its own table, and runs of different tables are not compared."
        )
    for group in groups:
        if len(settings := dict.fromkeys(entry.setting for entry in group)) > 1:
            notes.append(
                f"The runs on {group[0].data} differ in setting: {'; '.join(settings)}. Some saw "
                "more in training than others, so a difference is not the method's alone."
            )
        notes += [f"{e.title}: {note}" for e in group for note in e.run.results["warnings"]]
    return notes


def _names(runs: Sequence[Run]) -> list[str]:
    """The method, and where it comes more than once, whatever tells its runs apart."""
    names = []
    for run in runs:
        method = run.results["method"]
        siblings = [_traits(other) for other in runs if other.results["method"] == method]
        differing = [
            f"{name}={'auto' if value is None else value}"
            for name, value in _traits(run).items()
            if any(traits.get(name) != value for traits in siblings)
        ]
        names.append(f"{method} ({', '.join(differing)})" if differing else method)
    return _numbered(names)


def _traits(run: Run) -> dict[str, Any]:
    results = run.results
    sweep = {"sweep": results["sweep"]["configurations"]} if "sweep" in results else {}
    return {**results["options"], **results["protocol"], "setting": results["setting"], **sweep}


def _numbered(names: Sequence[str]) -> list[str]:
    counts = collections.Counter(names)
    return [
        name if counts[name] == 1 else f"{name} #{names[: place + 1].count(name)}"
        for place, name in enumerate(names)
    ]
