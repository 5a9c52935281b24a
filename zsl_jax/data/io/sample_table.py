"""A table with a row for each sample: its text, image or features, and its class, id and split."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float32, Int

from zsl_jax.data.arrays import as_float32
from zsl_jax.data.columns import Names, match_columns
from zsl_jax.data.faults import blaming
from zsl_jax.data.io.cells import cell_text
from zsl_jax.data.io.numerals import decimal_marks, read_numbers, readings
from zsl_jax.data.io.reader import Request, SampleFile
from zsl_jax.data.io.sheet import Row, Sheet, open_table
from zsl_jax.data.labels import BLANK, distinct_names, label_names, split_code
from zsl_jax.data.names import some_of
from zsl_jax.data.samples import Samples
from zsl_jax.errors import ZslError, argument, warn

_BATCH_CELLS = 2**18


@dataclasses.dataclass(frozen=True)
class SampleTable:
    """The places of the table's columns, by their part.

    `kind` is that of `Samples`, or "source" where each row names another file that has its id.
    """

    table: Sheet
    kind: Any
    contents: list[int]
    label: int | None
    id: int | None
    split: int | None
    feature_names: Names = None

    def file(self, whole: bool) -> SampleFile:
        return SampleFile(functools.partial(self._batches, whole))

    def rows(self, *, keep_empty: bool = False) -> Iterator[Row]:
        unread = set(range(len(self.table.header))) - {*self._keys, *self.contents}
        return self.table.rows(keep_empty=keep_empty, unread=unread)

    def keys_of(self, rows: Iterable[Row]) -> list[Row]:
        """The rows with their class, id and split alone, which take little memory."""
        return [Row(row.number, [cell_text(row.cells[p]) for p in self._keys]) for row in rows]

    def samples(self, keys: Sequence[Row], contents: Any) -> Samples:
        cells = dict(zip(self._keys, zip(*(row.cells for row in keys), strict=True), strict=True))
        ids = None if self.id is None else cells[self.id]
        labelled = [""] * len(keys) if self.label is None else cells[self.label]
        codes, names = distinct_names(labelled)
        firsts = zip(*np.unique(codes, return_index=True), strict=True)
        return Samples(
            self.kind,
            contents,
            ids,
            label_names(codes, names),
            None if self.split is None else self._split(keys, cells[self.split], codes >= 0),
            feature_names=self.feature_names,
            places={names[c]: self._where(keys[at], self.label) for c, at in firsts if c >= 0},
        )

    @functools.cached_property
    def _keys(self) -> list[int]:
        return [place for place in (self.label, self.id, self.split) if place is not None]

    def _batches(self, whole: bool) -> Iterator[Samples]:
        parts = self._parts()
        if not (first := next(parts, None)):
            raise ZslError(f"{self.table.path} has a header but no samples. Add a row for each.")
        if whole:
            keys, contents = zip(first, *parts, strict=True)
            join = np.concatenate if self.kind == "features" else _joined
            first = _joined(keys), join(contents)
        return itertools.starmap(self.samples, itertools.chain([first], parts))

    def _parts(self) -> Iterator[tuple[list[Row], Any]]:
        rows, marks, last = self.rows(), frozenset[str](), None
        while batch := list(itertools.islice(rows, max(1, _BATCH_CELLS // len(self.table.header)))):
            cells = [row.cells[place] for row in batch for place in self.contents]
            if self.kind == "features":
                marks, last = marks or decimal_marks(cells), batch[-1]
                yield self.keys_of(batch), self._numbers(batch, cells, marks)
            else:
                found = cell_text if self.kind == "text" else self._path
                yield self.keys_of(batch), list(map(found, cells))
        if last and self.id is not None:
            self.table.refuse_summary(last.number, self.id, last.cells[self.id])

    def _path(self, cell: str) -> str:
        """A path that is not whole starts at the table, or else from here."""
        path = Path(cell_text(cell)).expanduser()
        beside = self.table.path.parent / path
        found = beside if beside.exists() else path
        return str(found.absolute() if self.kind == "image" else found)

    def _numbers(
        self, batch: list[Row], cells: Sequence[str], marks: frozenset[str]
    ) -> Float32[np.ndarray, "batch features"]:
        def where(place: int) -> str:
            row, column = divmod(place, len(self.contents))
            return self._where(batch[row], self.contents[column])

        unnamed = [place for place, header in enumerate(self.table.header) if place and not header]
        for row, place in itertools.product(batch, unnamed):
            if row.cells[place].strip():
                raise ZslError(
                    f"{self._where(row, place)}: the column has no header. Name it, or remove it."
                )
        values = as_float32(read_numbers(cells, self.table.delimiter, marks, where))
        if not np.isfinite(values).all():
            place = int(np.isfinite(values).argmin())
            cell = cells[place].strip()
            fault = f"{cell!r} is not a finite number" if cell else "the cell is empty"
            raise ZslError(
                f"{where(place)}: {fault}. Every column but 'class', 'id' and 'split' is a "
                "feature: correct the cell, or remove its row or its column."
            )
        return values.reshape(len(batch), -1)

    def _split(
        self, keys: Sequence[Row], cells: Sequence[str], is_labelled: np.ndarray
    ) -> Int[np.ndarray, " samples"] | None:
        places, words = distinct_names(cells)
        if not words:
            return None
        codes = []
        for place, word in enumerate(words):
            with blaming(self._where(keys[(places == place).argmax()], self.split)):
                codes.append(split_code(word))
        split = np.array([*codes, BLANK])[places]
        if (undecided := (split == BLANK) & is_labelled).any():
            where = self._where(keys[undecided.argmax()], self.split)
            raise ZslError(f"{where}: the cell is empty. Write 'train' or 'test'.")
        return split

    def _where(self, row: Row, column: int | None) -> str:
        return self.table.where(row.number, column or 0)


def open_sample_table(path: Path, request: Request, *, has_array: bool = False) -> SampleTable:
    """With `has_array`, the features are in another file, and the table need have none."""
    # The expected names help to find the header, which may be all numbers: wavelengths.
    expected, named = request.feature_names, request.settings.class_column
    word = next((name for name in expected or () if not readings(name)), None)
    table = open_table(path, (named, "class", "id", word or "text", word or "image"))
    kind = "features" if has_array else _kind(table, request)
    is_expected = expected is not None and set(expected) <= set(table.header)
    has_header = request.labelled or is_expected or not _is_data(table.header)
    if not has_header:
        warn(f"{path} seems to have no header, so row {table.header_row} is read as a sample.")
        numbered = tuple(str(place + 1) for place in range(len(table.header)))
        table = dataclasses.replace(table, header=numbered, header_row=table.header_row - 1)
    needs_labels = request.labelled and kind == "features"
    label = table.class_column(named) if needs_labels else table.first_of(named, "class")
    named_id, split = table.find("id"), table.find("split")
    id_place = table.row_labels() if named_id is None else named_id
    taken = (label, named_id, split, table.row_labels())
    rest = [place for place, header in enumerate(table.header) if header and place not in taken]
    keys = (label, id_place, split) if request.labelled else (None, id_place, None)
    if kind != "features":
        rest.remove(place := table.find(kind) or 0)
        if rest and request.labelled:
            _warn_of_other_columns(table, kind, rest, label is not None)
        return SampleTable(table, kind, [place], *keys)
    notes = table.notes([label])
    features = [place for place in rest if place not in notes]
    names = tuple(table.header[place] for place in features) if has_header else None
    if has_array:
        if features:
            warn(f"{path}: the features are the array's, so {some_of(names or ())} is left out.")
        return SampleTable(table, kind, [], *keys)
    if not features:
        raise ZslError(
            f"{path} has no feature columns, and there is no features.npy beside it. Add one or "
            "the other."
        )
    if order := match_columns(names, expected, str(path)):  # the others are never read
        features, names = [features[place] for place in order], expected
    return SampleTable(table, kind, features, *keys, names)


def _kind(table: Sheet, request: Request) -> str:
    """A feature may be named `text` too, so the column must hold words."""
    expected = set(request.feature_names or ())
    refers = request.labelled and table.find("id") is not None and not expected & {*table.header}
    for kind in ("text", "image") * (not expected) + ("source",) * refers:
        if (place := table.find(kind)) is not None and table.holds_words(place):
            return kind
    if request.has_encoder and len(table.header) < (request.width or 0):
        raise ZslError(
            f"{table.path} has the columns {some_of(table.header)}, and not the model's "
            f"{request.width:,} features. Texts go in a column 'text' and, for teaching, the paths "
            "of photographs in a column 'image'."
        )
    return "features"


def _warn_of_other_columns(table: Sheet, kind: str, places: list[int], has_labels: bool) -> None:
    extra = some_of([table.header[place] for place in places])
    if has_labels:
        warn(f"{table.path}: the samples are the column {kind!r}, so {extra} is left out.")
    else:
        warn(
            f"{table.path} has no column 'class', so no sample is labelled. If one of {extra} "
            f"holds the classes, name it with {argument('--class-column')}."
        )


def _is_data(header: tuple[str, ...]) -> bool:
    """Numbers, other than the 0, 1, 2... that pandas heads columns with."""
    counting = [tuple(map(str, range(first, first + len(header)))) for first in (0, 1)]
    return all(map(readings, header)) and header not in counting


def _joined(parts: Iterable[Iterable[Any]]) -> list[Any]:
    return list(itertools.chain.from_iterable(parts))
