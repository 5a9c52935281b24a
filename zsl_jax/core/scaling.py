"""A shift and a factor for each feature, which every method's features pass through first."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float


class Scaling(NamedTuple):
    """A factor of 0 leaves a feature out. It works on NumPy's arrays and on JAX's."""

    centre: Float[np.ndarray, " features"]
    factor: Float[np.ndarray, " features"]

    def apply(self, features: Float[Any, "samples features"]) -> Float[Any, "samples features"]:
        return (features - self.centre[None]) * self.factor[None]

    def undo(self, scaled: Float[Any, "samples features"]) -> Float[Any, "samples features"]:
        """A feature that was left out gets its mean."""
        inverse = np.divide(1, self.factor, out=np.zeros_like(self.factor), where=self.factor != 0)
        return scaled * inverse[None] + self.centre[None]
