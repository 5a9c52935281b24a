"""Plain text as LaTeX, and the frame of a booktabs table."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence

_SYMBOLS = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After the \\ that ends a row, [ and * would be its arguments.
    | {"[": "{[}", "*": "{*}", "±": r"$\pm$", "−": "$-$", "\\": r"\textbackslash{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}"}
    | {"†": r"$^\dagger$"}
    | dict.fromkeys(map(chr, range(32)), "")  # TeX stops at a control character
)
# pdfLaTeX stops at a letter such as ǹ, though it can draw the accent.
_COMBINING = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327\u0331"
_ACCENTS = dict(zip(_COMBINING, "`'^~=u.\"rHvdcb", strict=True))
_ACCENTED = re.compile(f"([A-Za-z])([{_COMBINING}]+)(?![\u0300-\u036f])")


def latex_text(text: str) -> str:
    escaped = " ".join(text.split()).translate(_SYMBOLS)
    escaped = re.sub("-(?=-)", "-{}", escaped)  # TeX would join two hyphens into a dash
    accented = _ACCENTED.sub(_accented, unicodedata.normalize("NFD", escaped))
    return unicodedata.normalize("NFC", accented)


def latex_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def latex_groups(spans: Sequence[tuple[str, int]]) -> list[str]:
    """The lines above a header: each group's name over so many columns, and a rule under it."""
    cells = (rf"\multicolumn{{{width}}}{{c}}{{{latex_text(name)}}}" for name, width in spans)
    ends = itertools.accumulate(width for _, width in spans)
    rules = (
        rf"\cmidrule(lr){{{end - width + 1}-{end}}}"
        for (name, width), end in zip(spans, ends, strict=True)
        if name
    )
    return [latex_row(cells), " ".join(rules)]


def booktabs(
    head: Sequence[str], body: Sequence[str], to_the_right: Sequence[bool], caption: str
) -> str:
    """The lines of the head and the body, and the caption, are LaTeX already."""
    lines = [
        r"\begin{table}[htbp]",
        r"\centering\small\setlength{\tabcolsep}{4pt}\setlength{\belowcaptionskip}{4pt}",
        *([rf"\caption{{{caption}}}"] if caption else []),
        r"\providecommand{\resizebox}[3]{#3}% with graphicx, a wide table shrinks to fit",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        r"\begin{tabular}{" + "".join("r" if right else "l" for right in to_the_right) + "}",
        *(r"\toprule", *head, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _accented(match: re.Match[str]) -> str:
    letter, marks = match.groups()
    for mark in marks:
        letter = f"\\{_ACCENTS[mark]}{{{letter}}}"
    return letter
