"""The tables that sum up the runs on one test set."""

import collections
import functools
import statistics
from collections.abc import Sequence

import numpy as np

from zsl_jax.report.comparison import Difference, has_figure, resample
from zsl_jax.report.entries import Entry, baselines
from zsl_jax.report.tables import Cell, Table
from zsl_jax.runs.table import fold_spread, mean_sd

VALIDATION = ("zsl", "unseen", "seen", "h", "ausuc")
TEST = (*VALIDATION, "raw_unseen", "raw_seen", "raw_h", "ece")
_SHOWN = (*VALIDATION, "raw_h", "ece")
_ENOUGH_CLASSES = 10


class Standings:
    """The runs on one test set, compared by h, or by what that test set can give."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries, self.data = entries, entries[0].data
        self.rows = [*entries, *baselines(entries)]
        self.tested = bool(entries[0].run.results["test"])
        known = (m for m in ("h", "zsl", "seen") if all(has_figure(e.run, m) for e in entries))
        self.metric = next(known, None) if len(entries) > 1 else None
        self._resampled = {e: resample(e.run, self.metric) for e in entries} if self.metric else {}

    @functools.cached_property
    def ranked(self) -> list[Entry]:
        """The best first; empty where there is nothing to compare."""
        return sorted(self._resampled, key=lambda entry: -self._resampled[entry].mean)

    def difference(self, a: Entry, b: Entry) -> Difference:
        return self._resampled[a].minus(self._resampled[b])

    def figures(self) -> Table:
        part, names = ("test", _SHOWN) if self.tested else ("validation", VALIDATION)
        rows: list[list[Cell]] = [
            [
                e.name,
                e.setting,
                len(e.run.results["seeds"]),
                *(mean_sd(_known(e, part, name)) for name in names),
            ]
            for e in self.rows
        ]
        caption = f"{part.capitalize()} figures on {self.data}, in percent: mean ± sd over seeds."
        header = ["run", "setting", "seeds", *names]
        if not self.tested:
            header.append("h, range of folds")
            for row, entry in zip(rows, self.rows, strict=True):
                row.append(fold_spread(entry.run.results, "h"))
            caption += (
                " The data has no test labels. These figures are optimistic, since every choice "
                "was made on them."
            )
            if self.entries[0].run.results["data"]["unseen_classes"]:
                caption += " They are for other classes than the unseen ones."
        return Table(header, rows, caption)

    def comparisons(self) -> Table | None:
        if not self.ranked:
            return None
        leader, *others = self.ranked
        differences = [self.difference(entry, leader) for entry in others]
        return Table(
            ["run", "setting", f"difference in {self.metric}", "95% interval", "verdict"],
            [
                [entry.name, entry.setting, signed(d.mean), interval(d), d.verdict]
                for entry, d in zip(others, differences, strict=True)
            ],
            f"Each run against the one with the highest {self.metric}, {leader.title}, by a "
            f"paired bootstrap over test classes and seeds.{self._few_classes()}",
        )

    def _few_classes(self) -> str:
        arrays = self.entries[0].run.predictions
        sides = collections.Counter(arrays["seen"][np.unique(arrays["labels"])].tolist())
        if (fewest := min(sides.values())) >= _ENOUGH_CLASSES:
            return ""
        return f" The intervals are too narrow, with only {fewest} of the test classes on one side."

    def tables(self) -> list[Table]:
        return [table for table in (self.figures(), self.comparisons()) if table]


def numbers(groups: Sequence[Standings]) -> Table:
    """Every run's figures as bare numbers, for a spreadsheet."""
    records = [_record(entry, group) for group in groups for entry in group.rows]
    return Table(list(records[0]), [list(record.values()) for record in records])


def signed(points: float) -> str:
    return f"{points:+.1f}".replace("-", "−")


def interval(difference: Difference) -> str:
    return f"{signed(difference.low)} to {signed(difference.high)}"


def _known(entry: Entry, part: str, name: str) -> list[float]:
    values = (entry.run.results[part] or {}).get(name, ())
    return [value for value in values if value is not None]


def _record(entry: Entry, group: Standings) -> dict[str, Cell]:
    results, part = entry.run.results, "test" if group.tested else "validation"
    record = {
        "run": entry.name,
        "method": results["method"],
        "data": entry.data,
        "setting": results["setting"],
        "pool": results.get("pool"),
        "label_fraction": results["protocol"]["label_fraction"],
        "seeds": len(results["seeds"]),
        "figures": part,
    }
    for name in TEST:
        known = _known(entry, part, name)
        record[name] = round(statistics.fmean(known), 4) if known else None
        record[f"{name}_sd"] = round(statistics.stdev(known), 4) if len(known) > 1 else None
    comparison: list[Cell] = [None] * 6
    if entry in group.ranked[1:]:
        *points, verdict = group.difference(entry, group.ranked[0])
        comparison = [group.ranked[0].name, group.metric, *(round(p, 4) for p in points), verdict]
    columns = ("against", "metric", "difference", "low", "high", "verdict")
    return record | dict(zip(columns, comparison, strict=True))
