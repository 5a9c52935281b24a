import csv
import io

import matplotlib
import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt
from matplotlib.figure import Figure

from zsl_jax.report import Table, mean_sd, plot_style

TEXTS = ["<b>", "a_b", "_a_", "$5", "50%", "=1+1", "a|b", "a\\|b", "*a*", "[a](b)", "&lt;", "{a}"]
AWKWARD = Table(["<i>", "n"], [[text, 1] for text in TEXTS], "# <u> *a* | $5")


def cells(html):
    page = BeautifulSoup(html, "html.parser")
    assert not page.select("td *, th *, caption *, p *")
    return [[cell.text for cell in row.select("th, td")] for row in page.select("tr")]


@pytest.mark.parametrize(
    "html", [AWKWARD.html(), MarkdownIt("js-default", {"html": True}).render(AWKWARD.markdown())]
)
def test_a_reader_of_html_or_markdown_gets_the_same_text_back(html):
    assert cells(html) == [["<i>", "n"], *([text, "1"] for text in TEXTS)]
    assert AWKWARD.caption in BeautifulSoup(html, "html.parser").text


def test_markdown_sets_figures_to_the_right_and_keeps_a_row_on_one_line():
    table = Table(["run", "h", "verdict"], [["a\nb", "−1.0 ± 2.0", "worse"], ["$", None, "x"]])
    assert table.markdown().splitlines() == [
        "| run |          h | verdict |",
        "| --- | ---------: | ------- |",
        "| a b | −1.0 ± 2.0 | worse   |",
        "| \\$  |            | x       |",
    ]


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("<b>", r"\textless{}b\textgreater{}"),
        ("a_b $5 50% #1 & {x}", r"a\_b \$5 50\% \#1 \& \{x\}"),
        ("a|b\\c", r"a\textbar{}b\textbackslash{}c"),
        ("[1] *a--b", "{[}1] {*}a-{}-b"),
        ("−1.0 ± 0.2", r"$-$1.0 $\pm$ 0.2"),
        ("ǹ ḉ ą й", r"\`{n} \'{\c{c}} ą й"),
        ("a\0\tb", "a b"),
    ],
)
def test_latex_escapes_cells_headers_and_captions(text, latex):
    lines = Table([text, "n"], [[text, 2]], text).latex().splitlines()
    body = lines[lines.index(r"\toprule") - 1 : lines.index(r"\bottomrule")]
    assert body[0] == r"\begin{tabular}{lr}"
    assert body[2:] == [rf"{latex} & n \\", r"\midrule", rf"{latex} & 2 \\"]
    assert rf"\caption{{{latex}}}" in lines


def test_csv_disarms_formulas_and_keeps_numbers():
    text = Table(["name", "x"], [["=1+1", -1.23456789], ["a,b", None]], "caption").csv()
    rows = list(csv.reader(io.StringIO(text)))
    assert rows == [["name", "x"], ["'=1+1", "-1.23456789"], ["a,b", ""]]


def test_a_row_must_fit_the_header():
    with pytest.raises(ValueError, match="does not fit"):
        Table(["a", "b"], [["x"]])


def test_mean_sd_passes_over_unknown_values():
    found = [mean_sd(values) for values in ([1, None, 3], [2.04], [None])]
    assert found == ["2.0 ± 1.4", "2.0", "-"]


def test_the_plot_style_keeps_dollars_as_text_and_leaves_no_setting_behind():
    before, svg = matplotlib.rcParams.copy(), io.StringIO()
    with plot_style():
        figure = Figure()
        figure.add_subplot(title=r"$5_ or \x $6")
        figure.savefig(svg, format="svg")
    assert r">$5_ or \x $6</text>" in svg.getvalue()
    assert matplotlib.rcParams.copy() == before
