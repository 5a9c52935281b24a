"""Rows of text cells, out of CSV files and into them."""

import csv
import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

from zsl_jax.data.faults import reading
from zsl_jax.data.io.workbook import WORKBOOK_SUFFIXES
from zsl_jax.errors import ZslError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_SAMPLE_BYTES = 2**20
_MAX_CELL_CHARACTERS = 2**26
# What stands around a table or a list that was copied from Markdown.
FENCE = re.compile(r"\s*```\w*\s*")
_FORMULA = re.compile(r"'*\s*[=+\-@]")


def open_text(path: Path) -> TextIO:
    import chardet  # slow to import, and a single text needs no file

    with path.open("rb") as file:
        blocks = iter(lambda: file.read(_SAMPLE_BYTES) + file.readline(_SAMPLE_BYTES), b"")
        # ASCII reads alike in all these encodings, so only other bytes tell them apart.
        sample = next((block for block in blocks if not block.isascii() or b"\0" in block), b"")
    # charset-normalizer, which we have anyway, takes some short UTF-8 files for Windows-1252.
    found = chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=2 * _SAMPLE_BYTES)
    if not found["encoding"]:
        raise ZslError(f"{path} is not a text file. Save it as CSV in UTF-8, or as .xlsx.")
    return path.open(encoding=found["encoding"], newline="")


def csv_rows(path: Path, delimiter: str, *, strict: bool = True) -> Generator[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARACTERS))
    with reading(path, "a table in UTF-8"), open_text(path) as file:
        number, lines = 1, _with_inner_quotes_kept(file, delimiter)
        try:
            for cells in csv.reader(
                lines, delimiter=delimiter, skipinitialspace=True, strict=strict
            ):
                yield [] if len(cells) == 1 and FENCE.fullmatch(cells[0]) else cells
                number += 1
        except csv.Error as error:
            raise ZslError(
                f"{path}, row {number}: a quotation mark is not closed at the end of its cell "
                f'({error}). Close it, and write a mark inside a quoted cell as "".'
            ) from error


def _with_inner_quotes_kept(lines: Iterable[str], delimiter: str) -> Iterator[str]:
    """`"big" cat` is no quoted cell, but a program that never quotes writes it so."""
    plain = rf'[^"{delimiter}\r\n]'
    cell = re.compile(rf'(?<![^{delimiter}]) *("{plain}+" *(?! ){plain}[^{delimiter}\r\n]*)')
    for line in lines:
        yield cell.sub(lambda m: '"' + m[1].replace('"', '""') + '"', line) if '"' in line else line


def cell_text(cell: str) -> str:
    """A cell's text, without the apostrophe that kept a spreadsheet from computing it."""
    text = cell.strip()
    return text[1:].lstrip() if text.startswith("'") and _FORMULA.match(text) else text


def write_rows(file: TextIO, rows: Iterable[Sequence[object]]) -> None:
    """Write CSV to a file opened with `newline=""`.

    Text that begins with = + - or @ gets an apostrophe, so that a spreadsheet doesn't run it as
    a formula. The table reader takes it off again. Pass numbers as numbers, not as text.
    """
    csv.writer(file, lineterminator="\n").writerows(map(_guarded, row) for row in rows)


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        write_rows(file, rows)


def _guarded(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell.lstrip()) else cell
