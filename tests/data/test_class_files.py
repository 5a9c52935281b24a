"""Bare matrices, word vectors, and the vectors of `zsl embed text`."""

import numpy as np
import pandas as pd
import pytest

from zsl_jax import load
from zsl_jax.data import read_classes, save
from zsl_jax.errors import ZslError, ZslWarning

pytestmark = pytest.mark.filterwarnings("error::zsl_jax.errors.ZslWarning")
MATRIX = [[0.5, -1], [20, 0.25], [3, 4]]
WORDS = '" 9 9\nGrey 7 7\ngrey 1 2\nwolf pack 8 8\nwolf 3 6\nWOLF 7 7\nÉmeu 5 0\nant 0 1\n'


@pytest.fixture(autouse=True)
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("d.npz", features=np.eye(2), labels=["grey+wolf", "émeu"])

    def file(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8", newline="")
        return name

    return file


def described(data):
    return dict(zip(data.class_names, data.descriptions.tolist(), strict=True))


@pytest.mark.parametrize(
    ("matrix", "names"),
    [
        ("  0.5  -1\n 20  0.25\n3 4\n", "     1\tgrey+wolf\n     2\témeu\n     3\t7 up\n"),
        ("# traits\n0.5,-1,\r\n\r\n2e1, 0.25,\r\n3,4,", 'grey+wolf\r\n\r\n"émeu"\r\n7 up'),
        ("0,5;-1\n20;0,25\n3;4\n", "2. émeu\n3. 7 up\n1. grey+wolf\n"),
        ("0,5\t-1\n20\t0,25\n3\t4\n", "id,class\n1,grey+wolf\n2,émeu\n3,7 up\n"),
        (None, '"1","grey+wolf"\n"2","émeu"\n"3","7 up"\n'),
        (None, "0 grey+wolf\n1 émeu\n2 7 up\n"),
    ],
)
def test_a_bare_matrix_and_its_names(write, matrix, names):
    np.save("m.npy", MATRIX)
    path = write("m.txt", matrix) if matrix else "m.npy"
    data = load("d.npz", classes=path, class_names=write("n.txt", names))
    assert described(data) == dict(zip(["grey+wolf", "émeu", "7 up"], MATRIX, strict=True))


@pytest.mark.parametrize(
    ("matrix", "names", "message"),
    [
        ("1 2\n3 4\n", None, r"m\.txt is a bare matrix.*`class_names`"),
        ("1 2 3\n4 5 6\n", "a\nb\nc", "2 rows of 3 numbers.*3 names.*transpose"),
        ("1 2\n3\n", "a\nb", "line 2 has 1 numbers"),
        ("x y\n1 2\n", "a", "line 1, column 1: 'x' is not a number"),
        ("1 2\n3 4\n", "a\na", "line 2: the class 'a' is given twice"),
    ],
)
def test_a_doubtful_matrix_is_refused(write, matrix, names, message):
    with pytest.raises(ZslError, match=message):
        load("d.npz", classes=write("m.txt", matrix), class_names=names and write("n.txt", names))


def test_numbered_classes_take_the_list_s_names(write, benchmark):
    np.save("m.npy", np.arange(5)[:, None])
    files = {"classes": "m.npy", "class_names": write("n.txt", "e\nd\nc\nb\na\n")}
    data = load(benchmark(allclasses_names=None), **files)
    assert (data.class_names, data.labels[:2].tolist()) == (tuple("edcba"), [0, 1])
    assert data.validation_classes.tolist() == [2]
    np.savez("d.npz", features=np.eye(2), labels=[4, 0])
    assert load("d.npz", **files).labels.tolist() == [4, 0]
    np.savez("d.npz", features=np.eye(2), labels=[5, 1])
    with pytest.raises(ZslError, match="labels count from 0"):
        load("d.npz", **files)


def test_awa_reads_as_it_is_shipped(shared_data):
    folder = shared_data / "animals" / "awa"
    matrix = folder / "predicate-matrix-continuous.txt"
    names, values = read_classes(matrix, None, class_names=folder / "classes.txt")
    assert names[:2] == ("antelope", "grizzly+bear")
    np.testing.assert_array_equal(values, np.loadtxt(matrix, dtype="f4"))


@pytest.mark.parametrize("header", ["", "8 2\n"])
def test_a_name_is_the_mean_of_its_words(write, header):
    names = write("n.txt", "012.Grey_Wolf\nGreyAnt\nwolf-ant\n")
    data = load("d.npz", word_vectors=write("v.txt", header + WORDS), class_names=names)
    assert described(data) == {
        "grey+wolf": [2, 4],
        "émeu": [5, 0],
        "012.Grey_Wolf": [2, 4],
        "GreyAnt": [0.5, 1.5],
        "wolf-ant": [1.5, 3.5],
    }


def test_words_that_the_file_lacks(write):
    with pytest.warns(ZslWarning, match="no vector for 'grey'"):
        data = load("d.npz", word_vectors=write("v.txt", "wolf 1 2\némeu 3 4\n"))
    assert described(data)["grey+wolf"] == [1, 2]
    with pytest.raises(ZslError, match="no vector for any word of 'émeu'"):
        load("d.npz", word_vectors=write("v.txt", "wolf 1 2\n"))
    with pytest.raises(ZslError, match="line 2 is not a word and then 2 numbers"):
        load("d.npz", word_vectors=write("v.txt", "wolf 1 2\némeu 3"))


def text_table(write, encoder):
    first = f"text1 [{encoder}]" if encoder else "text1"
    return write("t.csv", f"class,{first},text2\ngrey+wolf,0.6,0.8\némeu,0.8,-0.6\nant,0,1\n")


def test_an_encoder_s_vectors_stay_unscaled_through_a_spreadsheet_and_every_form(write):
    frame = pd.read_csv(text_table(write, "a/b@sha256:12ab")).assign(mass=[10, 40, 20])
    frame.iloc[:, ::-1].to_excel("t.xlsx", index=False)
    data = load("d.npz", classes="t.xlsx")
    for form in ("a.npz", "b", "benchmark", "c"):
        assert described(data)["grey+wolf"] == pytest.approx([0.6, 0.8, 0.25])
        assert data.encoding["encoder"] == "a/b@sha256:12ab"
        save(data, form, as_benchmark=form == "benchmark")
        data = load(form)


def test_later_classes_must_come_from_the_same_encoder(write):
    encoding = load("d.npz", classes=text_table(write, "a/b@sha256:12ab")).encoding
    assert read_classes(text_table(write, "file@sha256:12ab"), encoding)[1][2].tolist() == [0, 1]
    with pytest.raises(ZslError, match="holds vectors of a/b@sha256:34cd"):
        read_classes(text_table(write, "a/b@sha256:34cd"), encoding)
    with pytest.warns(ZslWarning, match="records no encoder"):
        read_classes(text_table(write, None), encoding)


def test_a_table_with_no_encoder_is_scaled_as_before_and_so_are_its_model_s_new_classes(write):
    with pytest.warns(ZslWarning, match="embed them again"):
        data = load("d.npz", classes=text_table(write, None))
    assert described(data)["grey+wolf"] == pytest.approx([0.75, 1])
    later = read_classes(text_table(write, "a/b@sha256:12ab"), data.encoding)
    assert later[1][0] == pytest.approx([0.75, 1])


def test_files_with_no_data_or_no_names(command, write):
    np.save("m.npy", MATRIX)
    outcome = command("data", "check", "--classes", write("c.csv", "class,x\nwolf,1\n"))
    assert (outcome.status, outcome.err[:23]) == (2, "Error: DATA is missing.")
    [line] = command("data", "check", "d.npz", "--classes", "m.npy").err.splitlines()
    assert "--class-names" in line
