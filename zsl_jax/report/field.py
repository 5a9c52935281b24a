"""The field's table: a row for each method, and T1, u, s and H for each data set."""

import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from more_itertools import flatten, map_reduce

from zsl_jax.contracts import SETTINGS
from zsl_jax.data.names import name_finder, name_key, some_of
from zsl_jax.report.entries import Entry, numbered, run_names
from zsl_jax.report.published import FIELD_NAMES, Figure, Published
from zsl_jax.report.tables import Bold, Cell, Heading, Table, Under


class Line(NamedTuple):
    """What one row has for one data set. `best` names its figures that lead their setting."""

    name: str
    data: str
    origin: Entry | Published
    figures: Mapping[str, Figure]
    best: Sequence[str] = ()


class Field:
    """Test figures and published ones. Later settings see more, so each is a block of its own."""

    def __init__(self, groups: Sequence[Sequence[Entry]], published: Sequence[Published]) -> None:
        self._tested = [group for group in groups if group[0].run.results["test"]]
        self._untested = [group[0].data for group in groups if group not in self._tested]
        self._ours = [group[0].data for group in self._tested]
        self.published = _respelled(published, self._ours)
        self._data = list(dict.fromkeys([*self._ours, *(row.data for row in self.published)]))
        settings = [row.setting for row in self.published]
        settings += [entry.setting for group in self._tested for entry in group]
        self.blocks = {
            setting: self._block(setting) for setting in sorted(set(settings), key=_order)
        }

    def notes(self) -> list[str]:
        notes = []
        if strange := self._data[len(self._ours) :]:
            notes.append(
                f"No run was tested on {some_of(strange)}, so the published figures have columns "
                "of their own."
                + (f" The runs were tested on {some_of(self._ours)}." if self._ours else "")
            )
        if "" in self.blocks:
            notes.append(
                "Published figures with no setting are compared with nothing. Give theirs in a "
                f"column 'setting': {', '.join(SETTINGS)}."
            )
        return notes

    def table(self) -> Table | None:
        if not self.blocks:
            return None
        header = ["method", *(Under(data, n) for data in self._data for n in FIELD_NAMES.values())]
        rows: list[Sequence[Cell]] = []
        for setting, lines in self.blocks.items():
            rows.append([Heading(setting or "setting not given"), *[None] * (len(header) - 1)])
            for name, of_row in map_reduce(lines, lambda line: line.name).items():
                on = {line.data: line for line in of_row}
                rows.append([name, *(_cell(on.get(d), n) for d in self._data for n in FIELD_NAMES)])
        caption = (
            "Test accuracy in percent, as mean ± sd over seeds. T1: among the unseen classes "
            "alone. u, s: on the unseen and the seen classes, among all. H: their harmonic mean. "
            "The best of each setting is in bold."
        )
        if self.published:
            caption += " † Published figures, not run under this protocol."
        if self._untested:
            caption += f" Left out, with no test labels: {', '.join(self._untested)}."
        return Table(header, rows, caption)

    def _block(self, setting: str) -> list[Line]:
        groups = [[e for e in group if e.setting == setting] for group in self._tested]
        names = run_names([[entry.run for entry in group] for group in groups])
        lines = [_quoted(row) for row in self.published if row.setting == setting]
        lines += map(_measured, flatten(names), flatten(groups))
        places = map_reduce(range(len(lines)), lambda place: lines[place].data)
        for of_data in places.values():
            rivals = [lines[place] for place in of_data]
            # A label may be any text, so not even a published row's name is sure to be free.
            for place, name in zip(of_data, numbered([r.name for r in rivals]), strict=True):
                best = _best(lines[place], rivals) if setting else ()
                lines[place] = lines[place]._replace(name=name, best=best)
        return lines


def figure_of(values: Sequence[float]) -> Figure:
    return Figure(statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None)


def _order(setting: str) -> tuple[int, str]:
    return [*SETTINGS, ""].index(setting.partition(",")[0]), setting


def _respelled(published: Sequence[Published], ours: Sequence[str]) -> list[Published]:
    """A data set is spelled as the runs have it, and any other name as it first stands."""
    find, first = name_finder(ours), dict[tuple[str, str], str]()

    def spelled(kind: str, name: str) -> str:
        if kind == "data" and len(places := find(name)) == 1:
            return ours[places[0]]
        return first.setdefault((kind, name_key(name)), name)

    return [
        row._replace(
            method=spelled("method", row.method),
            data=spelled("data", row.data),
            source=spelled("source", row.source),
        )
        for row in published
    ]


def _quoted(row: Published) -> Line:
    name = f"{row.method} ({row.source})†" if row.source else f"{row.method}†"
    return Line(name, row.data, row, row.figures)


def _measured(name: str, entry: Entry) -> Line:
    figures = {n: figure_of(known) for n in FIELD_NAMES if (known := entry.known("test", n))}
    return Line(name, entry.data, entry, figures)


def _best(line: Line, rivals: Sequence[Line]) -> list[str]:
    """As printed, so that a tie is bold twice. A figure with no rival is not the best of any."""
    return [
        name
        for name, figure in line.figures.items()
        if len(means := [r.figures[name].mean for r in rivals if name in r.figures]) > 1
        and round(figure.mean, 1) == round(max(means), 1)
    ]


def _cell(line: Line | None, name: str) -> str:
    if line is None or name not in line.figures:
        return "-"
    mean, sd = line.figures[name]
    text = f"{mean:.1f}" if sd is None else f"{mean:.1f} ± {sd:.1f}"
    return Bold(text) if name in line.best else text
