"""A fitted model: its predictions, how sure it is of them, and how it grows."""

from zsl_jax.decision.ranking import Prediction
from zsl_jax.model.model import Model

__all__ = ["Model", "Prediction"]
