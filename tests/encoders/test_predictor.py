import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import zsl_jax
from tests.encoders.paints import paint
from zsl_jax import Predictor, ZslError, ZslWarning
from zsl_jax.encoders import registry

FORMS = {
    "string": str,
    "path": Path,
    "bytes": lambda path: Path(path).read_bytes(),
    "file": lambda path: io.BytesIO(Path(path).read_bytes()),
    "pillow": lambda path: Image.open(path).convert("RGB"),
    "array": lambda path: np.asarray(Image.open(path)),
}
PATHS = ["photos/cow-0.png", "photos/wolf-0.png"]


@pytest.fixture
def run(paints):
    paint("photos/{name}-{n}.png")
    return zsl_jax.train(zsl_jax.load("photos", classes="species.txt"))


@pytest.fixture
def predictor(run):
    return Predictor(run)


def test_every_form_of_one_image_or_many(predictor, run):
    written = [row for row in zsl_jax.predict(run, "photos") if f"photos/{row['id']}" in PATHS]
    for name, form in FORMS.items():
        assert predictor.predict(form(PATHS[0])).classes.tolist() == [["cow"]], name
        found = predictor.predict(map(form, PATHS))
        assert found.classes.tolist() == [["cow"], ["wolf"]], name
        assert found.probability[:, 0] == pytest.approx(
            [r["probability"] for r in written], abs=1e-5
        )
    stacked = np.stack([FORMS["array"](path) for path in PATHS])
    for given in (stacked, np.array(PATHS), predictor.features(PATHS)):
        assert predictor.predict(given).classes.tolist() == [["cow"], ["wolf"]]
    assert predictor.predict(predictor.features(PATHS).tolist()[0]).classes.tolist() == [["cow"]]
    assert predictor.predict(np.full((9, 9), 90, np.uint8)).classes.tolist() == [["badger"]]
    assert predictor.predict([], top=2).classes.shape == (0, 2)


def test_it_opens_its_encoder_once_and_keeps_no_features(run, paints, monkeypatch):
    Path("more.txt").write_text("okapi")
    paint("later/{name}-{n}.png", ["okapi"], 1)
    opened, predictor = paints.opened, Predictor(run, classes="more.txt")
    cache = {path: path.read_bytes() for path in Path("cache").iterdir()}
    monkeypatch.delattr(registry, "_files")  # which every way to the hub passes
    assert predictor.predict("later/okapi-0.png").classes.tolist() == [["okapi"]]
    assert cache == {path: path.read_bytes() for path in Path("cache").iterdir()}
    assert zsl_jax.predict(predictor, PATHS)[1]["id"] == PATHS[1]
    assert paints.opened == opened + 1


def test_a_damaged_image_is_an_error_or_with_reject_a_blank(predictor):
    with pytest.raises(ZslError, match="image 1"):
        predictor.predict([b"no image", PATHS[0]])
    with pytest.warns(ZslWarning, match="image 1"):
        found = predictor.predict([b"no image", PATHS[0]], top=2, reject=0.01)
    assert found.classes[:, 0].tolist() == ["", "cow"]
    assert np.isnan(found.probability).tolist() == [[True, True], [False, False]]
    with pytest.warns(ZslWarning):
        assert predictor.predict(b"no image", reject=0.01).classes.tolist() == [[""]]


def test_what_is_no_sample_gets_a_message(predictor):
    floats = np.zeros((8, 8, 3), np.float32)
    for given in (None, 3, {"a": 1}, [None], [PATHS[0], 3], "gone.png", floats, [[1, 2], [3]]):
        for call in (predictor.predict, predictor.features):
            with pytest.raises(ZslError):
                call(given)
    with pytest.raises(ZslError, match="Predictor"):
        predictor.model.predict(PATHS)
