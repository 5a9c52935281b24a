"""The methods, one to a file; their registry; and the parts that one's own method may use."""

from zsl_jax.methods.registry import method_class, method_options, register, registered
from zsl_jax.stages.generator_source import GeneratorSource
from zsl_jax.training.learning import Training, new_learner, train_step

__all__ = [
    "GeneratorSource",
    "Training",
    "method_class",
    "method_options",
    "new_learner",
    "register",
    "registered",
    "train_step",
]
