"""What every encoder promises."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from jaxtyping import Float32


class Encoder(Protocol):
    @property
    def identity(self) -> str:
        """`source@sha256:digest`. Encoders with one digest give the same vectors."""

    def read(self, sample: Any) -> np.ndarray:
        """One image's path or one text, as the network takes it. A bad one is a `ZslError`."""

    def encode(self, batch: Sequence[np.ndarray]) -> Float32[np.ndarray, "batch width"]:
        """A vector for each result of `read`, whatever else is in the batch."""
