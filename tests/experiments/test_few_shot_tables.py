"""The few-shot tables and the unequal pool measure what they say."""

import csv

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import zsl_jax
from experiments import few_shot, unequal_pool
from zsl_jax.experiments import study
from zsl_jax.testing import named_data

pytestmark = pytest.mark.filterwarnings("ignore::zsl_jax.ZslWarning")

DATA = named_data()


def arguments(folder):
    zsl_jax.data.save(DATA, folder / "named.npz")
    return [str(folder / "named.npz"), "--seeds", "1", "--out", str(folder)]


def test_the_samples_that_got_no_label_are_the_test(tmp_path):
    flags = [*arguments(tmp_path), "--method", "zero-shot", "--labels", "2"]
    study.main("few_shot", few_shot.experiment, few_shot.add_flags, flags)
    (path,) = tmp_path.glob("few_shot-*-labels.csv")
    with path.open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    labelled = few_shot.first_of_each(DATA, np.arange(len(DATA.labels)), 2, seed=0)
    assert set(np.bincount(DATA.labels[labelled])) == {2}
    is_right = cdist(DATA.features, DATA.name_vectors, "cosine").argmin(axis=1) == DATA.labels
    assert float(row["2"]) == pytest.approx(100 * np.delete(is_right, labelled).mean(), abs=0.06)


def test_the_unequal_pool_cuts_unseen_classes_alone(tmp_path, monkeypatch):
    sizes, train = [], zsl_jax.train

    def noting(data, *given, **more):
        sizes.append(np.bincount(data.labels[data.test_rows]))
        return train(data, *given, **more)

    monkeypatch.setattr(zsl_jax, "train", noting)
    study.main(
        "unequal", unequal_pool.experiment, lambda _: None, [*arguments(tmp_path), "--quick"]
    )
    whole = np.bincount(DATA.labels[DATA.test_rows])
    assert sizes[0][DATA.seen].tolist() == whole[DATA.seen].tolist()
    assert (sizes[0][DATA.unseen].min(), sizes[0][DATA.unseen].max()) == (6, min(whole.max(), 60))
