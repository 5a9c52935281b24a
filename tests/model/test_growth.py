"""A model that is taught, from a run with unseen classes or with none."""

import dataclasses

import numpy as np
import pytest

import zsl_jax
from tests.helpers import QUICK, assert_same_tree
from zsl_jax.data.class_set import ClassSet
from zsl_jax.testing import named_data

DATA = named_data()
NAMES = np.array(DATA.class_names)
FIXED = {"gaussian": {"shrinkage": 0.5}, "fused": {"covariance_prior": 1.5}}
OF_UNSEEN = [np.flatnonzero(label == DATA.labels) for label in DATA.unseen]


def recall(model, rows):
    return np.mean(model.predict(DATA.features[rows]).classes[:, 0] == NAMES[DATA.labels[rows]])


@pytest.fixture(scope="module", params=FIXED)
def model(request):
    return zsl_jax.train(DATA, request.param, FIXED[request.param], folds=1).model()


def test_teaching_gives_the_scores_of_training_anew(model):
    rows = np.concatenate([OF_UNSEEN[0][:3], OF_UNSEEN[2][:9], DATA.test_rows[:6]])
    rows = np.unique(rows)
    joined = dataclasses.replace(
        DATA,
        train_rows=np.union1d(DATA.train_rows, rows),
        test_rows=np.setdiff1d(DATA.test_rows, rows),
    )
    name, before = model.method.name, model.scores(DATA.features)
    anew = zsl_jax.train(joined, name, FIXED[name], folds=1).model()
    taught = model.add_samples(DATA.features[rows], NAMES[DATA.labels[rows]])
    np.testing.assert_allclose(
        *(one.scores(DATA.features, calibrated=False) for one in (taught, anew)),
        atol=1e-3,
    )
    assert (taught.seen == anew.seen).all()
    assert (taught.counts == anew.counts).all()
    np.testing.assert_array_equal(model.scores(DATA.features), before)


@pytest.mark.parametrize("model", ["gaussian"], indirect=True)  # fused fits its own anew
def test_calibration_holds_as_the_classes_become_seen_down_to_the_last(model):
    of_seen = DATA.test_rows[np.isin(DATA.labels[DATA.test_rows], DATA.seen)]
    tested = np.concatenate([of_seen, *(rows[8:] for rows in OF_UNSEEN)])
    first = recall(model, tested)
    for rows in OF_UNSEEN:
        model = model.add_samples(DATA.features[rows[:8]], NAMES[DATA.labels[rows[:8]]])
        assert recall(model, tested) > first - 0.06
    assert model.seen.all()


def test_a_class_may_come_with_samples_alone_and_the_saved_model_is_the_same(model, tmp_path):
    random = np.random.default_rng(0)
    blank = np.linalg.svd(DATA.features)[2][-1] * 3 + 0.2 * random.normal(size=(24, 11))
    taught = model.add_samples(blank[:4], ["empty"] * 4)
    assert (taught.predict(blank[4:]).classes == "empty").all()
    assert (taught.predict(DATA.features).classes != "empty").all()
    taught.save(tmp_path / "taught")
    opened = zsl_jax.load_model(tmp_path / "taught")
    assert_same_tree(opened.probabilities(blank), taught.probabilities(blank))
    again = opened.add_samples(blank[4:6], ["Empty"] * 2)
    assert (again.class_names, again.counts[-1]) == (taught.class_names, 6)


@pytest.mark.parametrize(
    ("labels", "message"),
    [(["a"], "list of 2 labels"), ("ab", "list of 2 labels")],
)
def test_wrong_labels_are_refused(model, labels, message):
    with pytest.raises(zsl_jax.ZslError, match=message):
        model.add_samples(DATA.features[:2], labels)


def test_another_method_says_what_to_run():
    model = zsl_jax.train(DATA, "eszsl", QUICK["eszsl"] | {"feature_ridge": 1}, folds=1).model()
    with pytest.raises(zsl_jax.ZslError, match="repeat zsl train"):
        model.add_samples(DATA.features[:1], ["new"])


@pytest.mark.parametrize("name", ["gaussian", "fused", "prototypical"])
def test_a_run_with_no_unseen_class_takes_new_ones(name):
    rows = DATA.train_rows
    data = zsl_jax.Dataset.from_arrays(
        DATA.features[rows],
        np.searchsorted(DATA.seen, DATA.labels[rows]),
        DATA.descriptions[DATA.seen],
        NAMES[DATA.seen].tolist(),
    )
    data = dataclasses.replace(
        data, classes=ClassSet.of(data.class_names, data.descriptions, DATA.name_vectors[DATA.seen])
    )
    model = zsl_jax.train(data, name, QUICK[name]).model()
    assert model.seen.all()
    new = DATA.unseen
    longer = model.add_classes(
        NAMES[new].tolist(), DATA.descriptions[new], name_vectors=DATA.name_vectors[new]
    )
    assert min(recall(longer, np.concatenate(OF_UNSEEN)), recall(longer, rows)) > 0.3


def test_shots_leave_the_test_and_differ_by_seed():
    run = zsl_jax.train(DATA, "gaussian", FIXED["gaussian"], folds=1, shots=2, seeds=2)
    shots = run.predictions["shot_rows"]
    assert np.sort(DATA.labels[shots]).tolist() == [DATA.unseen.repeat(2).tolist()] * 2
    assert set(shots[0]) != set(shots[1])
    assert len(run.predictions["labels"]) == len(DATA.test_rows) - 8
    assert zsl_jax.evaluate(run, DATA) == run.results["test"]
    with pytest.raises(zsl_jax.ZslError, match="one has 15"):
        zsl_jax.train(DATA, "gaussian", shots=15)
