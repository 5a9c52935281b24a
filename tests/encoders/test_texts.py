"""Texts as DATA and as input, with an encoder that counts words."""

from pathlib import Path

import pandas as pd
import pytest

import zsl_jax
from tests.encoders.paints import table

INBOX = 'id,text\na,"striped, striped horse"\nb,grey dog\nc,\nd,grey\n'


@pytest.fixture
def run(word_counter, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    Path("inbox.csv").write_text(INBOX)
    Path("names.json").write_text('{"zebra": "striped horse", "wolf": ["grey dog", "dog"]}')
    train = "train inbox.csv --classes names.json --model model --out run"
    assert command(*train.split()).status == 0
    return "run"


def test_a_table_of_texts_is_predicted_and_teaches(run, command):
    outcome = command(*["predict", "run", "inbox.csv", "--weights", "model", "--out", "found.csv"])
    assert "text 3: it is empty" in outcome.err
    found = {row["id"]: row["class"] for row in table("found.csv")}
    assert found == {"a": "zebra", "b": "wolf", "d": "wolf"}
    Path("corrections.csv").write_text("id,class,text\nd,fog,grey\ne,fog,grey grey\n")
    taught = zsl_jax.teach(run, "corrections.csv", "taught", weights="model")
    rows = zsl_jax.predict(taught, ["grey", "dog"], weights="model")
    assert [row["class"] for row in rows] == ["fog", "wolf"]


def test_a_predictor_takes_one_text_or_many(run):
    predictor, texts = zsl_jax.Predictor(run, weights="model"), ["horse", "dog " * 2000]
    assert predictor.predict("horse").classes.tolist() == [["zebra"]]
    frame = pd.DataFrame({"id": [7, 8], "text": texts})
    for given in (texts, frame["text"], frame):
        assert predictor.predict(given).classes.tolist() == [["zebra"], ["wolf"]]
    assert zsl_jax.predict(predictor, texts[1])[0]["class"] == "wolf"
    with pytest.raises(zsl_jax.ZslError, match="does not exist"):
        zsl_jax.predict(predictor, "inbxo.csv")


def test_texts_under_another_header_get_a_message(run, command):
    Path("other.csv").write_text("id,message\na,grey dog\nb,striped horse\n")
    outcome = command(*["predict", "run", "other.csv", "--weights", "model"])
    assert (outcome.status, "'text'" in outcome.err) == (2, True)
