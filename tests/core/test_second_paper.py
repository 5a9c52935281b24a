"""The class-encoder's losses, the KL term and the clustering, against independent oracles."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, optimize, stats
from scipy.cluster.vq import kmeans2
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax

from zsl_jax import core
from zsl_jax.core.clustering import kmeans_starts

RANDOM = np.random.default_rng(1)
LEFT, RIGHT = RANDOM.normal(size=(2, 7, 5)).astype(np.float32)
KEY = jax.random.key(0)


@pytest.mark.usefixtures("unchecked_shapes")
def test_squared_errors():
    squared, labels = cdist(LEFT, RIGHT, "sqeuclidean") / 5, np.array([2, 0, 0, 1, 2, 1, 1])
    np.testing.assert_allclose(core.reconstruction_loss(LEFT, RIGHT), np.diag(squared), rtol=1e-5)
    np.testing.assert_allclose(
        core.structure_alignment_loss(LEFT, RIGHT), np.diag(squared), rtol=1e-5
    )
    np.testing.assert_allclose(
        core.latent_match_loss(LEFT, RIGHT[:3], labels), squared[np.arange(7), labels], rtol=1e-5
    )
    with pytest.raises(ValueError, match="Shape"):
        core.reconstruction_loss(LEFT, RIGHT[:1])


def test_kl_equals_its_integral():
    log_variance = RANDOM.normal(size=(7, 5)).astype(np.float32)

    def integral(row, column):
        q = stats.norm(LEFT[row, column], np.exp(log_variance[row, column] / 2))
        x = np.linspace(-30, 30, 20001)
        return integrate.simpson(
            q.pdf(x) * (q.logpdf(x) - stats.norm.logpdf(x, RIGHT[row, column])), x=x
        )

    expected = [sum(integral(row, column) for column in range(5)) for row in range(7)]
    np.testing.assert_allclose(core.conditional_kl(LEFT, log_variance, RIGHT), expected, rtol=1e-4)


def test_partners_are_all_the_other_classmates_and_a_loner_keeps_itself():
    labels, positions = jnp.array([0, 0, 0, 1, 2, 2]), jnp.arange(6).repeat(60)
    partners = np.asarray(core.same_class_partners(KEY, positions, labels)).reshape(6, 60)
    assert list(map(set, partners)) == [{1, 2}, {0, 2}, {0, 1}, {3}, {5}, {4}]


def test_kmeans_equals_scipy_from_the_same_starts():
    samples = jnp.asarray(RANDOM.normal(size=(101, 3)))
    starts = np.array(kmeans_starts(KEY, samples, 5), float)
    centres, labels = kmeans2(np.array(samples, float), starts, iter=50, minit="matrix")
    ours = core.kmeans(KEY, samples, 5, iterations=50)
    np.testing.assert_allclose(ours.centres, centres, atol=1e-5)
    np.testing.assert_array_equal(ours.labels, labels)


def test_starts_are_drawn_by_squared_distance():
    samples = jnp.array([[0.0], [1.0], [3.0]])
    starts = jax.vmap(lambda key: kmeans_starts(key, samples, 2))(jax.random.split(KEY, 6000))[
        ..., 0
    ]
    assert np.mean(starts[:, 0] == 0) == pytest.approx(1 / 3, abs=0.03)
    assert np.mean(starts[starts[:, 0] == 0, 1] == 3) == pytest.approx(9 / 10, abs=0.03)


def test_empty_clusters_survive_and_masked_samples_pull_nothing():
    samples = jnp.array([[1.0], [1.0], [5.0], [99.0]])
    clusters = core.kmeans(KEY, samples, 4, jnp.array([True, True, True, False]))
    assert set(clusters.centres.ravel().tolist()) == {1, 5}


def test_full_balance_solves_the_transport_problem():
    shares = np.array([0.1, 0.2, 0.3, 0.25, 0.15])
    dual = optimize.minimize(lambda b: logsumexp(LEFT + b, axis=1).mean() - shares @ b, np.zeros(5))
    ours = core.balanced_assignments(LEFT, jnp.asarray(shares), iterations=100)
    np.testing.assert_allclose(ours, softmax(LEFT + dual.x, axis=1), atol=1e-3)


def test_soft_balance_lies_between_and_closed_classes_get_nothing():
    scores, shares = LEFT + np.array([3, 0, 0, 0, 9], np.float32), jnp.array([1.0, 1, 1, 1, 0])
    free, soft, hard = (core.balanced_assignments(scores, shares, strength=s) for s in (0, 0.5, 1))
    np.testing.assert_allclose(free[:, :4], softmax(scores[:, :4], axis=1), atol=1e-5)
    assert free[:, 0].sum() > soft[:, 0].sum() + 0.5 > hard[:, 0].sum() + 1
    assert not soft[:, 4].any()
