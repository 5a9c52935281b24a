"""Class means from names, traits and samples together, where names and samples share one space.

A name's vector lies far from its class's samples, and by much the same shift for every class. So
it is no mean itself, but the prior of a regression that predicts the mean.
"""

import functools
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, PRNGKeyArray

from zsl_jax.contracts import Classes, Stage, Task, Weights, as_host
from zsl_jax.core.regression import Matrix, fit_regression, rbf_kernel, sample_share, unit_rows
from zsl_jax.options import option
from zsl_jax.stages.class_means import compressed
from zsl_jax.stages.moments import Covariance, Moments
from zsl_jax.stages.threads import blas_threads_for

_LENGTH = 2.0
_RIDGES = (0.3, 0.1, 1.0, 3.0, 30.0)
_TRAIT_SHARES = (0.0, 0.5, 0.8)
# With this many labelled classes, a predicted mean has half of its full say.
_HALF_TRUSTED_CLASSES = 15
# Classes that were guessed from their names agree with them more than true ones would.
_MOST_GUESSED_MERIT = 0.6
_USUAL_NAME_SPREAD = 0.05
# Between these numbers of labelled classes, validation takes over from the floor in `fused`.
_FLOOR_FADES = (12, 30)


class Described(NamedTuple):
    names: Matrix
    traits: Matrix

    def some(self, which: slice | np.ndarray) -> "Described":
        return Described(self.names[which], self.traits[which])

    def kernel(self, other: "Described", trait_share: float) -> Matrix:
        of_names, of_traits = (
            rbf_kernel(*sides, _LENGTH) for sides in zip(self, other, strict=True)
        )
        return (1 - trait_share) * of_names + trait_share * of_traits


class NamedMeans(Stage):
    name = "named-means"

    covariance_prior: float = option(
        None,
        "How many samples for each feature the identity is worth, against their covariance.",
        positive=True,
        candidates=(1.5, 5),
        search=(0.3, 20),
    )

    def earlier(self) -> tuple[Stage, ...]:
        return (Moments("length"),)

    def init(self, key: PRNGKeyArray, task: Task) -> Weights:
        covariance = task.earlier[Moments.name].reordered(np.arange(len(task.classes.names)))
        return self.fit(covariance, task.classes)

    def fit(
        self, covariance: Covariance, classes: Classes, name_factor: float | None = None
    ) -> Weights:
        """`covariance` has a size for every class, which is 0 where there is no sample.

        Give `name_factor` where the samples' classes were guessed, and so are no check on a name.
        """
        with blas_threads_for(*covariance.means.shape):
            return self._fit(
                covariance, _prepared(classes), name_factor or 1, name_factor is not None
            )

    def _fit(
        self, covariance: Covariance, classes: Classes, name_factor: float, is_guessed: bool
    ) -> Weights:
        sizes, width = covariance.sizes, len(covariance.centre)
        prior = self.covariance_prior * width
        whitening = covariance.whitening(prior / (prior + covariance.freedom))
        whitened = covariance.means @ whitening
        name_centre = _mean(classes.names, classes.has_name)
        # The middle of one or two classes would leave nothing of them, so it stops short of it.
        votes = sizes / (sizes + 0.5) / (np.sum(sizes / (sizes + 0.5)) + 0.25)
        middle = votes @ whitened
        names = np.where(classes.has_name[:, None], classes.names, name_centre)
        labelled = np.minimum(sizes, 1).sum()
        weights = {
            "statistics": covariance._asdict(),
            "whitening": whitening,
            "middle": middle,
            "name_middle": name_centre + votes @ (names - name_centre),
            "name_centre": name_centre,
            "trait_centre": _mean(classes.traits, classes.has_traits),
            "name_spread": np.float32(_name_spread(covariance, names - name_centre) / name_factor),
            "name_lead": np.float32(name_factor * min(np.sqrt(len(sizes) - 1), 3.5)),
            "trust": np.float32(labelled / (labelled + _HALF_TRUSTED_CLASSES)),
        }
        measured = unit_rows(whitened - middle)
        is_described = classes.has_name | classes.has_traits
        known = (sizes > 0) & is_described
        weights["regression"], left_out, merit = _regress(weights, classes, known, measured, sizes)
        rows = _predicted_rows(weights, classes)
        predicted, trust = unit_rows(rows["means"]), weights["trust"]
        predicted[known] = unit_rows(left_out)
        share = np.where(is_described, sample_share(sizes), 1).astype(np.float32)[:, None]
        means = unit_rows(share * measured + (1 - share) * predicted)
        # Samples lie nearer to a measured mean than to a predicted one. Half of that comes off.
        merit = np.clip(merit, 0, _MOST_GUESSED_MERIT if is_guessed else 1).item()
        lead = (0.42 + 0.2 * (1 - trust)) * (1 - trust * merit)
        rows |= {"means": means * (share + (1 - share) * trust), "offsets": lead * share[:, 0]}
        if is_guessed:
            return weights | {"rows": rows, "floor": np.float32(0)}
        rows["stand_in"] = rows["stand_in"] + _misfit(weights, rows["names"], classes, covariance)
        rows["side"] = (classes.has_name * np.where(sizes > 0, 1, -1)).astype(np.int8)
        floor = np.interp(labelled, _FLOOR_FADES, (1, 0)) * ({1, -1} <= {*rows["side"].tolist()})
        return weights | {"rows": rows, "floor": np.float32(floor)}

    def add_classes(self, weights: Weights, classes: Classes) -> Weights:
        old = weights["rows"]
        added = jax.tree.map(lambda part: part[len(old["means"]) :], _prepared(classes))
        new = _predicted_rows(weights, added)
        return weights | {"rows": {name: np.concatenate([old[name], new[name]]) for name in old}}


def _regress(
    weights: Weights, classes: Classes, known: np.ndarray, measured: Matrix, sizes: np.ndarray
) -> tuple[Weights, Matrix, float]:
    """The regression's weights, each known class's prediction from the others, and their merit."""
    inputs = _inputs(weights, classes).some(known)
    regression = {**inputs._asdict(), "coefficients": measured[known]}
    if not known.any():
        return (
            regression | {"prior_weight": np.float32(1), "trait_share": np.float32(0)},
            measured[known],
            0,
        )
    shares = _TRAIT_SHARES if inputs.traits.any() else _TRAIT_SHARES[:1]

    def kernel(share: float, rows: slice, columns: slice) -> Matrix:
        return inputs.some(rows).kernel(inputs.some(columns), share)

    kernels, prior = (
        [functools.partial(kernel, share) for share in shares],
        _prior(weights, classes),
    )
    fit = fit_regression(kernels, _RIDGES, measured[known], sizes[known], prior[known])
    regression = {
        **inputs.some(fit.landmarks)._asdict(),
        "coefficients": fit.coefficients,
        "prior_weight": np.float32(fit.prior_weight),
        "trait_share": np.float32(shares[fit.kernel]),
    }
    return regression, fit.left_out, fit.left_out_cosine


def _predicted_rows(weights: Weights, classes: Classes) -> Weights:
    """Each class's part of the weights, as one with no sample has it."""
    fit, has_name = weights["regression"], classes.has_name
    kernel = _inputs(weights, classes).kernel(
        Described(fit["names"], fit["traits"]), fit["trait_share"]
    )
    means = fit["prior_weight"] * _prior(weights, classes) + kernel @ fit["coefficients"]
    names = np.where(has_name[:, None], classes.names, weights["name_centre"])
    return {
        "means": weights["trust"] * unit_rows(means),
        "offsets": np.zeros(len(names), np.float32),
        "side": np.zeros(len(names), np.int8),
        "names": names / weights["name_spread"],
        # A class with no name makes up from its mean what the others' samples gain from theirs.
        "stand_in": ~has_name * weights["name_lead"],
    }


def _misfit(
    weights: Weights, names: Matrix, classes: Classes, covariance: Covariance
) -> Float[np.ndarray, " classes"]:
    """What a class makes up from its mean, where its name suits its samples less than is usual."""
    leads = np.einsum("ij,ij->i", covariance.means, names - names.mean(axis=0))
    usual = np.median([*leads[classes.has_name & (covariance.sizes > 0)], weights["name_lead"]])
    lack = classes.has_name * np.maximum(usual - leads, 0)
    # Twice, since a sample's cosine with its own mean is about a half.
    return (2 * sample_share(covariance.sizes) * lack).astype(np.float32)


def _inputs(weights: Weights, classes: Classes) -> Described:
    """What a class lacks stands at the centre, which is equally far from all."""
    names = classes.has_name[:, None] * (classes.names - weights["name_centre"])
    traits = classes.has_traits[:, None] * (classes.traits - weights["trait_centre"])
    return Described(unit_rows(names), unit_rows(traits))


def _prepared(classes: Classes) -> Classes:
    host = as_host(classes)
    has_name = host.has_name & host.names.any(axis=1)
    return host._replace(
        names=unit_rows(host.names), has_name=has_name, traits=compressed(host.traits)
    )


def _prior(weights: Weights, classes: Classes) -> Matrix:
    names = classes.has_name[:, None] * (classes.names - weights["name_middle"])
    return unit_rows(names @ weights["whitening"])


def _name_spread(covariance: Covariance, centred_names: Matrix) -> float:
    """The standard deviation, over the classes, of a training sample's cosines with the names."""
    means, sizes = covariance.means, covariance.sizes
    squares = covariance.scatter + means.T @ (sizes[:, None] * means)
    total = np.sum(centred_names @ squares * centred_names) / len(centred_names)
    return float(np.sqrt(max(total, 0) / max(sizes.sum(), 1e-9))) or _USUAL_NAME_SPREAD


def _mean(rows: Matrix, which: Bool[np.ndarray, " rows"]) -> Float[np.ndarray, " columns"]:
    return rows[which].sum(axis=0) / max(int(which.sum()), 1)
