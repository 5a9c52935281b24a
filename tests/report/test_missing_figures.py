"""Runs with no test set, with one side of classes only, and with a baseline."""

import base64
import csv
import io

import pytest
from bs4 import BeautifulSoup

from tests.report.conftest import FIGURES, NAMES
from zsl_jax.report.writing import report_text

FORMATS = (".html", ".md", ".tex", ".csv")
pytestmark = pytest.mark.filterwarnings("ignore::zsl_jax.ZslWarning", "error::RuntimeWarning")


def records(*runs):
    return list(csv.DictReader(io.StringIO(report_text(runs, ".csv"))))


def baseline(*values, tested=True):
    figures = {name: list(values) for name in FIGURES}
    return {"method": "zero-shot", "validation": figures, "test": figures if tested else None}


@pytest.mark.parametrize(("unit", "mean"), [("fold", "35.0"), ("seed", "40.5")])
def test_a_closed_form_with_no_test_set_shows_validation_and_its_classes(unit, mean, run_of):
    folds = {"validation_folds": {name: [[10, 20, None], [50, 60, None]] for name in FIGURES}}
    run = run_of(sizes=0, seeds=(0, 1), **(folds if unit == "fold" else {}))
    page = BeautifulSoup(report_text([run], ".html"), "html.parser")
    (image,) = page.select("img")
    assert image["alt"] == f"Validation by {unit}"
    assert base64.b64decode(image["src"].partition(",")[2]).decode().count(f">{mean}<") == 4
    unseen, seen = ({li.text for li in side.select("li")} for side in page.select(".names"))
    assert (unseen, seen) == (set(NAMES[::3]), set(NAMES) - set(NAMES[::3]))


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_baseline_has_one_row_for_each_test_set(suffix, run_of):
    runs = [
        run_of("a", seeds=(0,), baseline=baseline(12.25)),
        run_of("b", seeds=(0,), baseline=baseline(12.25)),
        run_of("a", seeds=(0,), data="other", sizes=0, baseline=baseline(7.5, tested=False)),
    ]
    text = report_text(runs, suffix)
    *in_field, first, second = (part.partition("\n")[0] for part in text.split("(baseline)")[1:])
    assert [row.count("12.2") for row in in_field] == ([] if suffix == ".csv" else [4])
    assert (first.count("12.2"), second.count("7.5")) == (5, 5)


def test_a_baseline_is_pooled_and_gives_way_to_a_run(run_of):
    parts = [
        run_of(seeds=(2,), baseline=baseline(60)),
        run_of(seeds=(0, 1), baseline=baseline(1, 2)),
    ]
    _, row = records(*parts)
    assert (row["method"], row["seeds"], row["h"], row["verdict"]) == ("zero-shot", "3", "21.0", "")
    assert [row["run"] for row in records(*parts, run_of("zero-shot"))] == ["mine", "zero-shot"]
    assert [row["run"] for row in records(parts[0], run_of(seeds=(5,)))] == ["mine"]


@pytest.mark.parametrize("sizes", [None, 0], ids=["tested", "untested"])
@pytest.mark.parametrize("seen", [True, False], ids=["no unseen", "no seen"])
def test_null_figures_are_left_blank(seen, sizes, run_of):
    nulls = {
        "validation": {name: [None] for name in FIGURES},
        "validation_folds": {name: [[None, None] if seen else []] for name in FIGURES},
        "baseline": baseline(None, tested=False),
    }
    runs = [run_of(name, seeds=(0,), seen=seen, sizes=sizes, epochs=2, **nulls) for name in "ab"]
    for run in runs:
        run.history[0]["folds"] = [{name: [None, None] for name in FIGURES}] if seen else []
    for suffix in FORMATS:
        text = report_text(runs, suffix)
        assert "(baseline)" in text
        assert not {"nan", "None"} & set(BeautifulSoup(text, "html.parser").get_text(" ").split())
    row = records(*runs)[0]
    known = [] if sizes == 0 else ["seen"] if seen else ["zsl", "unseen"]
    assert [name for name in FIGURES if row[name]] == known
