"""The maths, as pure functions on arrays. They serve in anyone's own training code."""

from zsl_jax.core.adversarial import gradient_penalty, wasserstein_loss
from zsl_jax.core.calibration import (
    Calibration,
    calibrate,
    fit_calibration,
    score_spread,
    standard_scores,
)
from zsl_jax.core.clustering import balanced_assignments, kmeans
from zsl_jax.core.distances import (
    asymmetric_dot_distance,
    cosine_distance,
    euclidean_distance,
    squared_euclidean_distance,
)
from zsl_jax.core.information import (
    marginal_entropy,
    mutual_information,
    probability_vector,
    regularised_cross_entropy,
    regularised_entropy,
)
from zsl_jax.core.latent_losses import (
    conditional_kl,
    latent_match_loss,
    reconstruction_loss,
    same_class_partners,
    structure_alignment_loss,
)
from zsl_jax.core.losses import (
    cross_entropy_loss,
    entropy_constraint_loss,
    entropy_loss,
    mutual_information_loss,
    semantic_preserving_loss,
)
from zsl_jax.core.metrics import (
    expected_calibration_error,
    gzsl_metrics,
    harmonic_mean,
    per_class_accuracy,
)

__all__ = [
    "Calibration",
    "asymmetric_dot_distance",
    "balanced_assignments",
    "calibrate",
    "conditional_kl",
    "cosine_distance",
    "cross_entropy_loss",
    "entropy_constraint_loss",
    "entropy_loss",
    "euclidean_distance",
    "expected_calibration_error",
    "fit_calibration",
    "gradient_penalty",
    "gzsl_metrics",
    "harmonic_mean",
    "kmeans",
    "latent_match_loss",
    "marginal_entropy",
    "mutual_information",
    "mutual_information_loss",
    "per_class_accuracy",
    "probability_vector",
    "reconstruction_loss",
    "regularised_cross_entropy",
    "regularised_entropy",
    "same_class_partners",
    "score_spread",
    "semantic_preserving_loss",
    "squared_euclidean_distance",
    "standard_scores",
    "structure_alignment_loss",
    "wasserstein_loss",
]
