import csv
import warnings

import pytest

from zsl_jax.encoders.language import MULTILINGUAL_MODEL, default_text_model
from zsl_jax.errors import ZslWarning

ENGLISH = ["Where is my parcel?", "cant log in!!", "I was charged twice", "ERR 0x80 db timeout"]
GERMAN = ["Wo ist mein Paket?", "Ich habe mein Passwort vergessen"]
NAMES = ["refund", "delivery", "password"]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("texts", "names"),
    [
        (ENGLISH, NAMES),
        (ENGLISH * 5 + GERMAN, []),
        (ENGLISH, ["spam", "ham"]),
        (ENGLISH, ["P1", "P2", "P3"]),
        (ENGLISH, ["Python", "Java", "C++", "C#"]),
        (ENGLISH, ["Vulpes vulpes", "Canis lupus", "Felis catus"]),
        (["", "42", "half an emoji \ud83d", None], NAMES),
    ],
)
def test_english_keeps_the_english_model_in_silence(texts, names):
    assert default_text_model(texts, names) == "Xenova/all-MiniLM-L6-v2"


@pytest.mark.parametrize(
    ("texts", "names", "cause"),
    [
        (GERMAN, NAMES, "texts"),
        (ENGLISH + GERMAN, NAMES, "texts"),
        (["Где моя посылка?"], NAMES, "texts"),
        (["我的包裹在哪里"], NAMES, "texts"),
        (ENGLISH, ["Rückerstattung", "Lieferung", "Passwort"], "class names"),
        (ENGLISH, ["reembolso", "envío", "contraseña"], "class names"),
        (ENGLISH, ["возврат", "доставка"], "class names"),
    ],
)
def test_another_language_gets_the_multilingual_model_and_one_line(texts, names, cause):
    with pytest.warns(ZslWarning, match=f"The {cause} aren't English") as said:
        assert default_text_model(texts, names) == MULTILINGUAL_MODEL
    assert [str(one.message).count("\n") for one in said] == [0]


@pytest.mark.parametrize("name", ["banking77", "emotion", "topics-english", "topics-german"])
def test_real_texts_get_the_model_of_their_language(real_data, name):
    with (real_data / name / "samples.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    with warnings.catch_warnings(action="ignore"):
        model = default_text_model([r["text"] for r in rows], sorted({r["class"] for r in rows}))
    assert (model == MULTILINGUAL_MODEL) == (name == "topics-german")
