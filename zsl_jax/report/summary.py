"""The tables that sum up the runs on one test set."""

import collections
import functools
from collections.abc import Mapping, Sequence

import numpy as np

from zsl_jax.report.comparison import Difference, has_figure, resample
from zsl_jax.report.entries import Entry, baselines
from zsl_jax.report.field import Field, Line, figure_of
from zsl_jax.report.published import Figure, Published
from zsl_jax.report.tables import Cell, Table
from zsl_jax.runs.table import fold_spread, mean_sd

VALIDATION = ("zsl", "unseen", "seen", "h", "ausuc")
TEST = (*VALIDATION, "raw_unseen", "raw_seen", "raw_h", "ece")
_SHOWN = (*VALIDATION, "raw_h", "ece")
_ENOUGH_CLASSES = 10


class Ranking:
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
                *(mean_sd(e.known(part, name)) for name in names),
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


def numbers(groups: Sequence[Ranking], field: Field) -> Table:
    """Every run's figures as bare numbers, and then the published ones, for a spreadsheet.

    Scripts read it, so its columns stay as they are, and new ones go last.
    """
    lines = [line for block in field.blocks.values() for line in block]
    best = {line.origin: line.best for line in lines if isinstance(line.origin, Entry)}
    records = [
        _record(entry, group) | {"best": " ".join(best.get(entry, ())), "source": None}
        for group in groups
        for entry in group.rows
    ]
    records += [_quoted(line, line.origin) for line in lines if isinstance(line.origin, Published)]
    return Table(list(records[0]), [list(map(record.get, records[0])) for record in records])


def signed(points: float) -> str:
    return f"{points:+.1f}".replace("-", "−")


def interval(difference: Difference) -> str:
    return f"{signed(difference.low)} to {signed(difference.high)}"


def _columns(figures: Mapping[str, Figure]) -> dict[str, Cell]:
    return {
        column: None if value is None else round(value, 4)
        for name in TEST
        for column, value in zip((name, f"{name}_sd"), figures.get(name, [None] * 2), strict=True)
    }


def _quoted(line: Line, row: Published) -> dict[str, Cell]:
    setting, _, pool = row.setting.partition(", pool=")
    return _columns(row.figures) | {
        "run": line.name,
        "method": row.method,
        "data": row.data,
        "setting": setting,
        "pool": pool,
        "figures": "published",
        "best": " ".join(line.best),
        "source": row.source,
    }


def _record(entry: Entry, group: Ranking) -> dict[str, Cell]:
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
    record |= _columns({n: figure_of(known) for n in TEST if (known := entry.known(part, n))})
    comparison: list[Cell] = [None] * 6
    if entry in group.ranked[1:]:
        *points, verdict = group.difference(entry, group.ranked[0])
        comparison = [group.ranked[0].name, group.metric, *(round(p, 4) for p in points), verdict]
    columns = ("against", "metric", "difference", "low", "high", "verdict")
    return record | dict(zip(columns, comparison, strict=True))
