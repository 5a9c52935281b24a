import itertools

import jax.numpy as jnp
import numpy as np
from scipy.spatial.distance import cdist, cosine

from zsl_jax.core.regression import fit_kernel_ridge, leave_one_out_weights

RANDOM = np.random.default_rng(3)
INPUTS = RANDOM.normal(size=(23, 3))
TARGETS = np.sin(INPUTS @ RANDOM.normal(size=(3, 5))) + 0.2 * RANDOM.normal(size=(23, 5))


def kernel(left, right, length):
    return length**2 * np.exp(-cdist(left, right, "sqeuclidean") / 2 / length**2)


def refit(rows, at, length, ridge):
    gram = kernel(INPUTS[rows], INPUTS[rows], length) + ridge * np.eye(len(rows))
    return kernel(at, INPUTS[rows], length) @ np.linalg.solve(gram, TARGETS[rows])


def left_out(length, ridge):
    rows = np.arange(23)
    return np.concatenate([refit(rows[rows != i], INPUTS[[i]], length, ridge) for i in rows])


def test_the_closed_form_equals_leaving_each_row_out():
    inverse = np.linalg.inv(kernel(INPUTS, INPUTS, 1.5) + 0.2 * np.eye(23))
    predicted = np.asarray(leave_one_out_weights(inverse)) @ TARGETS
    np.testing.assert_allclose(predicted, left_out(1.5, 0.2), atol=1e-5)


def test_the_fit_takes_the_pair_that_refitting_would_choose():
    lengths, ridges = (0.2, 1.5, 9.0), (0.001, 0.1, 30.0)
    best = min(
        itertools.product(lengths, ridges),
        key=lambda pair: sum(map(cosine, left_out(*pair), TARGETS)),
    )
    fit = fit_kernel_ridge(*map(jnp.array, (INPUTS, TARGETS, lengths, ridges)))
    np.testing.assert_allclose((fit.length, fit.ridge), best, rtol=1e-6)
    new = RANDOM.normal(size=(4, 3))
    np.testing.assert_allclose(fit.predict(new), refit(np.arange(23), new, *best), atol=1e-3)
