"""A table with a row for each sample: its class, perhaps its id and split, and its features."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float32

from zsl_jax.data.arrays import as_float32
from zsl_jax.data.columns import Names, match_columns
from zsl_jax.data.io.numerals import decimal_marks, read_numbers, readings
from zsl_jax.data.io.sheet import Row, Sheet, open_table
from zsl_jax.errors import ZslError, warn

_BATCH_CELLS = 2**18


@dataclasses.dataclass(frozen=True)
class SampleTable:
    """The places of the table's columns, by their part."""

    table: Sheet
    label: int | None
    id: int | None
    split: int | None
    features: list[int]
    has_header: bool = True

    @property
    def feature_names(self) -> Names:
        names = tuple(self.table.header[place] for place in self.features)
        return names if self.has_header else None

    def with_features(self, wanted: Names) -> "SampleTable":
        """With the wanted columns as its features, in that order. The others are never read."""
        order = match_columns(self.feature_names, wanted, str(self.table.path))
        features = self.features if order is None else [self.features[place] for place in order]
        return dataclasses.replace(self, features=features)

    def batches(
        self, size: int | None = None
    ) -> Iterator[tuple[list[Row], Float32[np.ndarray, "batch features"]]]:
        unread = set(range(len(self.table.header))) - {self.label, self.id, self.split}
        rows, marks, last = (
            self.table.rows(unread=unread - set(self.features)),
            frozenset[str](),
            None,
        )
        size = size or max(1, _BATCH_CELLS // len(self.features))
        unnamed = [place for place, header in enumerate(self.table.header) if place and not header]
        while batch := list(itertools.islice(rows, size)):
            self._refuse_values(batch, unnamed)
            cells = [row.cells[place] for row in batch for place in self.features]
            marks = marks or decimal_marks(cells)
            yield batch, self._numbers(batch, cells, marks)
            last = batch[-1]
        if last and self.id is not None:
            self.table.refuse_summary(last.number, self.id, last.cells[self.id])

    def _refuse_values(self, batch: list[Row], unnamed: list[int]) -> None:
        for row, place in itertools.product(batch, unnamed):
            if row.cells[place].strip():
                where = self.table.where(row.number, place)
                raise ZslError(f"{where}: the column has no header. Name it, or remove it.")

    def _numbers(
        self, batch: list[Row], cells: Sequence[str], marks: frozenset[str]
    ) -> Float32[np.ndarray, "batch features"]:
        def where(place: int) -> str:
            row, column = divmod(place, len(self.features))
            return self.table.where(batch[row].number, self.features[column])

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


def open_samples(
    path: Path, class_column: str | None, *, labelled: bool, expected: Names = None
) -> SampleTable:
    """Features that are only to be predicted need no class column, nor even a header.

    The `expected` feature names help to find the header, which may be all numbers: wavelengths.
    """
    word = next((name for name in expected or () if not readings(name)), None)
    table = open_table(path, (class_column, "class", "id", word))
    is_expected = expected is not None and set(expected) <= set(table.header)
    has_header = labelled or is_expected or not _is_data(table.header)
    if not has_header:
        warn(f"{path} seems to have no header, so row {table.header_row} is read as a sample.")
        numbered = tuple(str(place + 1) for place in range(len(table.header)))
        table = dataclasses.replace(table, header=numbered, header_row=table.header_row - 1)
    has_classes = labelled or any(table.find(n) is not None for n in (class_column, "class") if n)
    label = table.class_column(class_column) if has_classes else None
    named_id, split = table.find("id"), table.find("split")
    taken = (label, named_id, split, table.row_labels(), *table.notes([label]))
    features = [place for place, header in enumerate(table.header) if header and place not in taken]
    id_place = table.row_labels() if named_id is None else named_id
    return SampleTable(table, label, id_place, split, features, has_header)


def _is_data(header: tuple[str, ...]) -> bool:
    """Numbers, other than the 0, 1, 2... that pandas heads columns with."""
    counting = [tuple(map(str, range(first, first + len(header)))) for first in (0, 1)]
    return all(map(readings, header)) and header not in counting
