"""The annotations' shapes are really checked here."""

import jaxtyping
import numpy as np
import pytest

from zsl_jax import core
from zsl_jax.data.arrays import check_finite


def test_a_wrong_rank_or_two_lengths_for_one_axis_are_caught():
    with pytest.raises(jaxtyping.TypeCheckError):
        check_finite(np.zeros(3, np.float32), "values")
    with pytest.raises(jaxtyping.TypeCheckError):
        core.harmonic_mean(np.ones(3), np.ones(1))
