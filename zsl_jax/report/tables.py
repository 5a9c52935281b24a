"""A table of plain text, as Markdown, LaTeX, CSV or HTML. No cell is ever read as markup."""

import dataclasses
import io
import re
from collections.abc import Callable, Sequence

from markupsafe import Markup

from zsl_jax.data.tables.cells import write_rows
from zsl_jax.report.latex import booktabs, latex_text

Cell = str | int | float | None

_FIGURE = re.compile(r"[-+−]?\d|-?$")
# An underscore inside a word is not emphasis, and option names read better without a backslash.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|$&~]|(?<![^\W_])_|_(?![^\W_])")


@dataclasses.dataclass(frozen=True)
class Table:
    """Cells are text, numbers, or None for a blank. Columns of figures stand to the right."""

    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""

    def __post_init__(self) -> None:
        for row in self.rows:
            if len(row) != len(self.header):
                raise ValueError(f"The row {row} does not fit the header {self.header}.")

    def markdown(self) -> str:
        cells = self._cells(_markdown_text)
        widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
        columns = list(zip(widths, self._to_the_right(), strict=True))
        cells.insert(1, [(":" if right else "").rjust(width, "-") for width, right in columns])
        pads = [f"{{:{'>' if right else '<'}{width}}}" for width, right in columns]
        lines = [f"| {' | '.join(pads)} |\n".format(*row) for row in cells]
        caption = f"Table: {_markdown_text(self.caption)}\n\n" if self.caption else ""
        return caption + "".join(lines)

    def latex(self) -> str:
        """A `table` float, which needs booktabs. With graphicx, one too wide shrinks to fit."""
        return booktabs(self._cells(latex_text), self._to_the_right(), latex_text(self.caption))

    def csv(self) -> str:
        """The header and the rows, without the caption. Numbers keep all their digits."""
        text = io.StringIO(newline="")
        write_rows(text, [self.header, *self.rows])
        return text.getvalue()

    def html(self) -> Markup:
        kinds = ["figure" if right else "text" for right in self._to_the_right()]

        def line(tag: str, row: Sequence[str]) -> Markup:
            cell = Markup(f'<{tag} class="{{}}">{{}}</{tag}>')
            return Markup("<tr>{}</tr>\n").format(Markup().join(map(cell.format, kinds, row)))

        header, *rows = self._cells(str)
        return Markup("<table>{}\n<thead>{}</thead>\n<tbody>{}</tbody></table>\n").format(
            Markup("<caption>{}</caption>").format(self.caption) if self.caption else "",
            line("th", header),
            Markup().join(line("td", row) for row in rows),
        )

    def _cells(self, escape: Callable[[str], str]) -> list[list[str]]:
        return [[escape(_text(cell)) for cell in row] for row in (self.header, *self.rows)]

    def _to_the_right(self) -> list[bool]:
        return [
            column > 0 and all(_FIGURE.match(_text(row[column])) for row in self.rows)
            for column in range(len(self.header))
        ]


def _text(cell: Cell) -> str:
    return "" if cell is None else f"{cell:g}" if isinstance(cell, float) else str(cell)


def _markdown_text(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(text.split()))
