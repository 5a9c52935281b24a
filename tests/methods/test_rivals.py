"""The maths of ale, sae, cada-vae and zla, against independent oracles."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from sklearn.preprocessing import normalize

import zsl_jax
from tests.helpers import QUICK, small_data
from zsl_jax.methods.baselines.ale import ranking_loss
from zsl_jax.methods.baselines.cada_vae import Posterior
from zsl_jax.methods.baselines.zla import log_prior


@pytest.mark.parametrize("seed", range(3))
def test_the_ranking_loss_is_the_papers_sum(seed):
    random = np.random.default_rng(seed)
    scores, labels = 2 * random.normal(size=(30, 7)), random.integers(7, size=30)
    scores[0, labels[0]] = 20
    wanted = []
    for row, label in zip(scores, labels, strict=True):
        over = [h for c, s in enumerate(row) if c != label and (h := 1 + s - row[label]) > 0]
        wanted.append(sum(1 / (n + 1) for n in range(len(over))) * np.mean(over or [0]))
    found = ranking_loss(jnp.asarray(scores), jnp.asarray(labels))
    np.testing.assert_allclose(found, wanted, atol=1e-5)
    assert found[0] == 0


@pytest.mark.parametrize(("space", "whitening"), [("features", 0.8), ("descriptions", 0)])
def test_sae_solves_the_sylvester_equation(space, whitening):
    data, options = small_data(), {"encoder_weight": 0.7, "space": space, "whitening": whitening}
    model, rows = zsl_jax.train(data, "sae", options, folds=1).model(), data.train_rows
    every = normalize(data.features - data.features[rows].mean(axis=0))
    shrunk = every[rows].T @ every[rows] / len(rows) + np.eye(11) / 11
    every = every @ scipy.linalg.fractional_matrix_power(shrunk, -whitening / 2)
    every /= np.sqrt(np.mean(np.sum(every[rows] ** 2, axis=1)))
    codes = normalize(data.descriptions - data.descriptions[data.seen].mean(axis=0))
    x, s = every[rows].T, codes[data.labels[rows]].T
    encoder = scipy.linalg.solve_sylvester(s @ s.T, 0.7 * x @ x.T, 1.7 * s @ x.T)
    sides = (every, codes @ encoder) if space == "features" else (every @ encoder.T, codes)
    cosines = normalize(sides[0]) @ normalize(sides[1]).T
    np.testing.assert_allclose(
        model.scores(data.features, calibrated=False), cosines - 1, atol=1e-3
    )


def test_the_posteriors_distance_is_wassersteins():
    means, logs = np.random.default_rng(0).normal(size=(2, 2, 1, 4))
    first, second = (np.diag(np.exp(log[0])) for log in logs)
    root = scipy.linalg.sqrtm(first)
    trace = np.trace(first + second - 2 * scipy.linalg.sqrtm(root @ second @ root))
    left, right = (Posterior(*map(jnp.asarray, pair)) for pair in zip(means, logs, strict=True))
    wanted = np.sqrt(np.sum((means[0] - means[1]) ** 2) + trace)
    assert left.distance(right) == pytest.approx(wanted, rel=1e-5)


def test_the_prior_gives_the_seen_side_its_odds_and_each_seen_class_its_share():
    prior = jax.nn.softmax(log_prior(jnp.array([10.0, 30.0]), 4, 9.0))
    np.testing.assert_allclose(prior, [0.225, 0.675, *[0.025] * 4], rtol=1e-5)


def test_higher_seen_odds_in_training_favour_the_unseen_classes_in_the_test():
    data = small_data()
    leads = []
    for odds in (0.1, 1000):
        model = zsl_jax.train(data, "zla", QUICK["zla"] | {"seen_odds": odds}, folds=1).model()
        scores = model.scores(data.features[data.test_rows], calibrated=False)
        leads.append(np.mean(~model.seen[scores.argmax(axis=1)]))
    assert leads[1] > leads[0] + 0.1
