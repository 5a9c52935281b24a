"""The methods that read names: zero-shot, fused and fused-transductive."""

import dataclasses

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import ortho_group

import zsl_jax
from zsl_jax.core.propagation import (
    absence_bias,
    evening_bias,
    evenness,
    mutual_neighbours,
    propagate,
)
from zsl_jax.data.class_set import ClassSet
from zsl_jax.testing import named_data

DATA = named_data()
COSINES = 1 - cdist(DATA.features, DATA.name_vectors, "cosine")
FIXED = {"covariance_prior": 1.5, "name_weight": 0.1}


def with_labels_of(classes, data=DATA):
    """The other classes' training rows become unlabelled, and nothing is left to test."""
    rows = data.train_rows[np.isin(data.labels[data.train_rows], classes)]
    labels = np.where(np.isin(np.arange(len(data.labels)), rows), data.labels, -1)
    return dataclasses.replace(data, labels=labels, train_rows=rows, test_rows=rows[:0])


def like_an_encoder(classes):
    """Samples and names in many dimensions, either kind in a cone of its own."""
    random, labels = np.random.default_rng(classes), np.arange(40 * classes) % classes
    looks, (of_samples, of_names) = random.normal(size=(classes, 96)), random.normal(size=(2, 96))
    features = 2 * of_samples + looks[labels] + 2 * random.normal(size=(len(labels), 96))
    names = 2 * of_names + looks + random.normal(size=looks.shape)
    return dataclasses.replace(
        zsl_jax.Dataset.from_arrays(features, labels, names), name_vectors=names
    )


def gain(model, data, rows):
    """In accuracy, over zero-shot."""
    features, labels = data.features[rows], data.labels[rows]
    nearest = cdist(features, data.name_vectors, "cosine").argmin(axis=1)
    return np.mean(model.scores(features).argmax(axis=1) == labels) - np.mean(nearest == labels)


def test_zero_shot_is_the_cosine_and_no_calibration_changes_its_answer():
    model = zsl_jax.train(DATA, "zero-shot", folds=1).model()
    np.testing.assert_allclose(model.scores(DATA.features, calibrated=False), COSINES, atol=1e-5)
    assert (model.scores(DATA.features).argmax(axis=1) == COSINES.argmax(axis=1)).all()


def test_fused_is_the_default_and_reports_the_baseline():
    results = zsl_jax.train(DATA, folds=1).results
    alone = zsl_jax.train(DATA, "zero-shot", folds=1).results
    assert results["method"] == "fused"
    assert results["baseline"]["test"] == alone["test"]
    assert results["test"]["h"][0] > alone["test"]["h"][0] + 5


def test_with_no_label_fused_is_zero_shot_and_says_so():
    with pytest.warns(zsl_jax.ZslWarning, match="the same as zero-shot"):
        model = zsl_jax.train(with_labels_of([]), "fused").model()
    assert (model.scores(DATA.features).argmax(axis=1) == COSINES.argmax(axis=1)).all()


@pytest.mark.parametrize("labelled", [1, 2, 5])
def test_a_few_labelled_classes_end_no_lower_than_zero_shot(labelled):
    data = like_an_encoder(6)
    few = with_labels_of(range(labelled), dataclasses.replace(data, train_rows=np.arange(24)))
    with pytest.warns(zsl_jax.ZslWarning, match="lean toward zero-shot"):
        model = zsl_jax.train(few, "fused", folds=1).model()
    assert gain(model, data, np.arange(24, 240)) > -0.01


def test_labels_make_up_for_a_name_that_says_nothing():
    data = like_an_encoder(20)
    names = data.name_vectors.copy()
    names[0] = names[1:].mean(axis=0)
    data = dataclasses.replace(data, classes=ClassSet.of(data.class_names, None, names))
    few = with_labels_of(range(20), dataclasses.replace(data, train_rows=np.arange(160)))
    model = zsl_jax.train(few, "fused", FIXED, folds=1).model()
    assert np.mean(model.scores(data.features[160::20]).argmax(axis=1) == 0) > 0.85


@pytest.mark.parametrize("present", [30, 3])
def test_a_pool_with_no_label_gains_whatever_classes_it_lacks(present):
    data = like_an_encoder(30)
    rows = np.flatnonzero(data.labels < present)
    pool = dataclasses.replace(
        data, features=data.features[rows], labels=data.labels[rows], train_rows=rows[:0]
    )
    with pytest.warns(zsl_jax.ZslWarning, match="could not be validated"):
        model = zsl_jax.train(with_labels_of([], pool), "fused-transductive").model()
    assert gain(model, data, rows) > 0.05


def test_turning_the_space_and_stretching_each_sample_changes_no_score():
    turn, lengths = ortho_group.rvs(11, random_state=0), np.linspace(0.1, 9, 345)[:, None]
    turned = dataclasses.replace(
        DATA, features=lengths * DATA.features @ turn, name_vectors=DATA.name_vectors @ turn
    )
    ours, theirs = (
        zsl_jax.train(data, "fused", FIXED, folds=1).model().scores(data.features, calibrated=False)
        for data in (DATA, turned)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_a_method_that_reads_names_says_what_data_without_them_lacks():
    with pytest.raises(zsl_jax.ZslError, match="name as a vector"):
        zsl_jax.train(
            dataclasses.replace(DATA, classes=ClassSet.of(DATA.class_names, DATA.descriptions)),
            "fused",
        )


def test_mutual_neighbours_and_propagation_equal_their_definitions():
    random = np.random.default_rng(0)
    samples, logits = random.normal(size=(30, 4)), random.normal(size=(30, 5))
    centred = samples - samples.mean(axis=0)
    nearest = cdist(centred, centred, "cosine").argsort(axis=1)[:, 1:4]
    pairs = [[j in nearest[i] and i in nearest[j] for j in range(30)] for i in range(30)]
    links = mutual_neighbours(samples, 3)
    np.testing.assert_allclose(links.toarray(), np.array(pairs) / 3)
    first = softmax(logits, axis=1)
    gained = [first[row].sum(axis=0) / 3 for row in pairs]
    np.testing.assert_allclose(propagate(logits, links, 1), softmax(logits + gained, axis=1), 1e-5)


def test_evenness_tells_a_pool_of_few_classes_from_an_even_one():
    assert evenness(np.eye(100)[np.arange(5000) % 100]) == pytest.approx(1, abs=0.03)
    assert evenness(np.eye(100)[np.arange(5000) % 5]) == pytest.approx(0.05, abs=0.01)


def test_only_a_pool_of_few_classes_holds_absence_against_the_others():
    assert not absence_bias(np.eye(100)[np.arange(5000) % 60]).any()
    bias = absence_bias(np.eye(100)[np.arange(5000) % 5])
    np.testing.assert_allclose(bias, 4 * np.log([1.02] * 5 + [0.02] * 95), rtol=1e-5)


def test_the_full_evening_bias_gives_equal_shares():
    logits = np.random.default_rng(0).normal(size=(200, 4)) + np.arange(4)
    shares = softmax(logits + evening_bias(logits, 1), axis=1).mean(axis=0)
    np.testing.assert_allclose(shares, 0.25, atol=0.01)


@pytest.mark.parametrize(
    ("name", "zero_shot", "least"), [("FLO-siglip", 85.0, 93.5), ("CUB-siglip", 70.2, 77.5)]
)
def test_on_real_features(shared_data, name, zero_shot, least):
    data = zsl_jax.load(shared_data / name, name_vectors=shared_data / name / "names.csv")
    results = zsl_jax.train(data).results
    assert results["baseline"]["test"]["h"][0] == pytest.approx(zero_shot, abs=0.3)
    assert results["test"]["h"][0] > least
