import zipfile

import numpy as np
import openpyxl
import pytest

from zsl_jax import load
from zsl_jax.data import read_classes
from zsl_jax.errors import ZslError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def workbook(path, rows, *merged, xml=("", "")):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    assert xml[0] in parts["xl/worksheets/sheet1.xml"]
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text.replace(*xml) if "sheet1" in name else text)
    return path


def test_merged_labels_and_splits_hold_for_all_their_rows(tables):
    (tables / "samples.csv").unlink()
    (tables / "classes.csv").write_text("class,a\nNA,1\ngull,2\n")
    rows = [["class", "split", "f"], ["NA", "train", 1], [None, None, 2], [None, "test", 3]]
    rows += [["gull", None, 4], [None, None, 5], [None, None, 6]]
    workbook(tables / "samples.xlsx", rows, "A2:A4", "A5:A6", "B2:B3", "B4:B6")
    data = load(tables)
    assert (data.labels.tolist(), data.test_rows.tolist()) == ([1, 1, 1, 0, 0, -1], [2, 3, 4])
    np.save(tables / "features.npy", np.ones((5, 2)))
    workbook(tables / "samples.xlsx", [["class"], ["NA"], [], [], ["gull"]], "A2:A4", "A5:A6")
    assert load(tables).labels.tolist() == [1, 1, 1, 0, 0]


@pytest.mark.parametrize(
    ("rows", "merged"),
    [
        ([["class", "a", "b"], ["ox", 1], ["ant", 2]], "B2:C2 B3:C3"),
        ([["class", "a", "b"], ["ox", 1, 1], [], ["ant", 2, 2]], "A2:A3 B2:B3 C2:C3"),
        ([["Class"], ["class", "a", "b"], ["ox", 1, 1], ["ant", 2, 2]], "A1:C1"),
        ([["class", "size"], [None, "a", "b"], ["ox", 1, 1], ["ant", 2, 2]], "A1:A2 B1:C1"),
        ([["class", None, "a", "b"], ["ox", None, 1, 1], ["ant", None, 2, 2]], "A1:B1 A2:B2"),
    ],
)
def test_merged_values_titles_tiers_and_wide_cells(tmp_path, rows, merged):
    names, values = read_classes(workbook(tmp_path / "t.xlsx", rows, *merged.split()), None)
    assert (names, values.tolist()) == (("ox", "ant"), [[1, 1], [2, 2]])


@pytest.mark.parametrize("xml", [("", ""), ("</f><v />", "</f><v>0</v>")])
def test_a_formula_with_no_saved_value_is_not_a_blank(tables, xml):
    (tables / "samples.csv").write_text("class,f\nox,1\nant,2\n")
    rows = [["class", "a", "b"], ["ox", 1, 1], ["ant", 2, "=B3*2"]]
    path = workbook(tables / "t.xlsx", rows, xml=xml)
    with pytest.raises(ZslError, match="row 3, column 'b': the cell holds a formula"):
        load(tables, classes=path, fill_blanks=True)
    assert load(tables, classes=path, ignore_columns="b").descriptions.tolist() == [[1], [0.5]]


def test_a_formula_for_a_label_is_not_an_unlabelled_sample(tables):
    (tables / "samples.csv").unlink()
    workbook(tables / "samples.xlsx", [["class", "f"], ["NA", 1], ["=A2", 2]])
    with pytest.raises(ZslError, match="row 3, column 'class': the cell holds a formula"):
        load(tables)


def test_a_saved_value_is_read(tmp_path):
    xml = ("</f><v />", "</f><v>4</v>")
    path = workbook(tmp_path / "t.xlsx", [["class", "a"], ["ox", "=2*2"]], xml=xml)
    assert read_classes(path, None)[1].tolist() == [[4]]


def test_the_parser_s_own_warnings_are_not_passed_on(tmp_path):
    extension = '<extLst><ext uri="{CCE6A557-97BC-4b89-ADB6-D9C93CAAB3DF}"/></extLst>'
    xml = ("</worksheet>", f"{extension}</worksheet>")
    path = workbook(tmp_path / "t.xlsx", [["class", "a"], ["ox", 1]], xml=xml)
    assert read_classes(path, None)[0] == ("ox",)
