import numpy as np
import pytest

from zsl_jax import load
from zsl_jax.data import Dataset
from zsl_jax.data.cells import write_csv
from zsl_jax.data.checks import input_warnings
from zsl_jax.errors import ZslError

NAMES = list("qwertyuiopas")
RANDOM = np.random.default_rng(1)
TRAITS = RANDOM.random((12, 3)).round(2)
LABELS = np.arange(60) % 10
FEATURES = TRAITS[LABELS] @ RANDOM.normal(size=(3, 7)) + RANDOM.normal(0, 0.05, (60, 7))


def test_twins_are_named():
    traits = TRAITS.copy()
    traits[[2, 11]] = [[0.0, 1, 1], [-0.0, 1, 1]]
    [note] = input_warnings(Dataset.from_arrays(FEATURES, LABELS, traits, NAMES))
    assert "same description, which can't tell them apart: 'e', 's'." in note


@pytest.mark.parametrize(
    ("column", "is_number"),
    [
        (np.arange(1, 13), True),
        (np.arange(112, 100, -1), True),
        (np.delete(np.arange(13), 4), True),
        (np.argsort(np.argsort(NAMES)), True),
        (np.sort(TRAITS[:, 0]), False),
        (np.arange(12) // 2, False),
        (np.ones(12), False),
    ],
)
def test_a_trait_that_only_numbers_the_classes(tmp_path, column, is_number):
    np.savez(tmp_path / "d.npz", features=FEATURES, labels=np.array(NAMES)[LABELS])
    rows = zip(NAMES, column, *TRAITS.T, strict=True)
    write_csv(tmp_path / "c.csv", [["class", "nr", *"abc"], *rows])
    notes = input_warnings(load(tmp_path / "d.npz", classes=tmp_path / "c.csv"))
    assert ["the column 'nr' seems" in note for note in notes] == [True] * is_number


def test_a_numbering_column_of_an_array():
    traits = np.insert(TRAITS, 2, np.arange(12) / 12, axis=1)
    [note] = input_warnings(Dataset.from_arrays(FEATURES, LABELS, traits))
    assert "column 2 of the descriptions" in note


@pytest.mark.parametrize("names", [{}, {"class_names": NAMES}])
def test_labels_that_count_from_one(tmp_path, names):
    arrays = {"features": FEATURES, "labels": LABELS + 1, "descriptions": TRAITS, **names}
    np.savez(tmp_path / "d.npz", **arrays)
    for data in (Dataset.from_arrays(**arrays), load(tmp_path / "d.npz")):
        [note] = input_warnings(data)
        assert "labels count from 0" in note
    with pytest.raises(ZslError, match="labels count from 0"):
        Dataset.from_arrays(FEATURES, LABELS + 1, TRAITS[:10])


def test_a_first_class_that_is_truly_unseen_is_no_sign():
    rolled = np.roll(TRAITS, 1, axis=0)
    assert input_warnings(Dataset.from_arrays(FEATURES, LABELS + 1, rolled)) == []
    named = np.array(NAMES)[LABELS + 1]
    assert input_warnings(Dataset.from_arrays(FEATURES, named, TRAITS, NAMES)) == []


def test_glyphs_shows_no_sign():
    assert input_warnings(load()) == []


@pytest.mark.parametrize("name", ["CUB-logits", "FLO-resnet50"])
def test_real_data_shows_no_sign(shared_data, name):
    assert input_warnings(load(shared_data / name)) == []


def test_data_with_no_label_is_not_said_to_count_from_one():
    features, names = np.split(np.random.default_rng(0).normal(size=(35, 6)), [30])
    data = Dataset.from_arrays(features, np.full(30, -1), names, name_vectors=names)
    assert input_warnings(data) == []
