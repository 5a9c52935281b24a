"""A fitted model: it scores features against named classes, and takes new classes."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from zsl_jax.compilation import compiled
from zsl_jax.contracts import Classes, Method, Weights, as_host
from zsl_jax.core.calibration import Calibration
from zsl_jax.core.scaling import Scaling
from zsl_jax.core.shapes import Embeddings, Features, Prototypes
from zsl_jax.data.class_set import ClassSet
from zsl_jax.data.columns import column_names, match_columns
from zsl_jax.data.names import match_classes, name_key, split_list
from zsl_jax.decision.probabilities import Calibrator, Inference, Scorer, infer
from zsl_jax.decision.thresholds import Thresholds, shortfalls, upper_quantile
from zsl_jax.errors import ZslError, argument, warn
from zsl_jax.files import PathLike
from zsl_jax.model.examples import Examples
from zsl_jax.model.growth import with_classes, with_samples

_SCORES_IN_A_BATCH = 2**22
_SMALL_BATCH = 128
_NOT_FEATURES = "A Model takes rows of numbers. For images or texts, use zsl_jax.Predictor(model)."
_NO_VALIDATION = (
    "This model has no record of them: it had too few labelled classes to validate, or is from an "
    "earlier release. Train again, with labelled samples of four classes or more."
)

Only = str | Sequence[str] | None


class Prediction(NamedTuple):
    """Each sample's likeliest classes, best first. `uncertainty` runs from 0 to ln 2."""

    classes: np.ndarray
    probability: Float[np.ndarray, "samples top"]
    seen: Bool[np.ndarray, "samples top"]
    uncertainty: Float[np.ndarray, " samples"]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    """One seed's result of `train`. Scores have a column for each of `class_names`, in order."""

    method: Method
    weights: Weights
    class_names: tuple[str, ...]
    descriptions: Float[np.ndarray, "classes attributes"]
    seen: Bool[np.ndarray, " classes"]
    feature_count: int
    calibration: Calibration
    spread: float = 1.0
    seed: int = 0
    encoder: str | None = None
    encoding: Mapping[str, Any] | None = None
    feature_names: tuple[str, ...] | None = None
    scaling: Scaling | None = None
    own_share: float = 0.0
    name_vectors: Float[np.ndarray, "classes features"] | None = None
    has_traits: bool = True
    prompt: str | None = None
    sample_counts: Int[np.ndarray, " classes"] | None = None
    seen_share: Float[np.ndarray, " classes"] | None = None
    """How far each class is calibrated as a seen one, where that is not just `seen`."""
    thresholds: Thresholds | None = None
    examples: Examples | None = None
    unlabelled: Float[np.ndarray, "rows features"] | None = None
    """Some unlabelled samples, which stand in for held-out ones where nothing was validated."""
    side_factors: Sequence[float] | None = None

    def __repr__(self) -> str:
        counts = f"{self.seen.sum()} seen and {(~self.seen).sum()} unseen classes"
        return f"<Model {self.method.name}, seed {self.seed}, {counts}>"

    @property
    def batch_size(self) -> int:
        """The samples that are scored at once."""
        return min(_power_of_two(_SCORES_IN_A_BATCH // len(self.class_names)), 4096)

    def scores(
        self, features: ArrayLike, *, calibrated: bool = True
    ) -> Float[np.ndarray, "samples classes"]:
        """Logits; or, with `calibrated=False`, the method's own scores."""
        part = operator.attrgetter("logits" if calibrated else "raw")
        return self._inferred(part, features)

    def probabilities(
        self, features: ArrayLike, *, only: Only = None
    ) -> Float[np.ndarray, "samples classes"]:
        """Calibrated. Classes outside `only`, which is as in `predict`, get 0."""
        return self._inferred(lambda batch: batch.probabilities, features, self._allowed(only))

    def predict(
        self, features: ArrayLike, *, top: int = 1, only: Only = None, reject: float | None = None
    ) -> Prediction:
        """The `top` classes among all, or among `only`: "seen", "unseen" or a list of names.

        With `reject`, a sample that is like no class gets "" for each, at a cost of about that
        share of the real ones.
        """
        if top < 1:
            raise ZslError(f"{argument('--top')} is {top}, but must be at least 1.")
        allowed = self._allowed(only)
        limit = np.inf if reject is None else self._novelty_limit(_share("--reject", reject))

        def rank(batch: Inference) -> tuple[np.ndarray, ...]:
            places = _best(np.where(allowed, batch.logits, -np.inf), min(top, allowed.sum()))
            probability = np.take_along_axis(batch.probabilities, places, axis=1)
            return places, probability, batch.uncertainty, -batch.raw.max(axis=1) <= limit

        places, probability, uncertainty, is_kept = self._inferred(rank, features, allowed)
        names = np.where(is_kept[:, None], np.array(self.class_names, object)[places], "")
        return Prediction(names, probability, self.seen[places] & is_kept[:, None], uncertainty)

    def novelty(self, features: ArrayLike) -> Float[np.ndarray, " samples"]:
        """Higher for a sample that is less like any class: its best raw score, negated."""
        return self._inferred(lambda batch: -batch.raw.max(axis=1), features)

    def doubt(self, features: ArrayLike) -> Float[np.ndarray, " samples"]:
        """Higher where the prediction is likelier wrong: the second probability over the first."""
        return self._inferred(lambda batch: np.exp(shortfalls(batch.logits).min(axis=1)), features)

    def prediction_sets(
        self, features: ArrayLike, coverage: float, only: Only = None
    ) -> Bool[np.ndarray, "samples classes"]:
        """For each sample, classes that hold its own one with the probability `coverage`.

        A set is empty where even the best class is too unsure to be counted on.
        """
        allowed, coverage = self._allowed(only), _share("--coverage", coverage)
        if self.thresholds is None:
            raise ZslError(
                f"{argument('--coverage')} needs held-out labelled samples. {_NO_VALIDATION}"
            )
        if (allowed & ~self.seen).any():
            warn(
                "For unseen classes the coverage is an estimate, not a guarantee: it was set on "
                "other classes, which played unseen in validation."
            )
        unseen, seen = self.thresholds.shortfall_limits(coverage, int(allowed.sum()))
        limits = unseen + self.balance.seen * (seen - unseen)
        return allowed & self._inferred(
            lambda batch: shortfalls(np.where(allowed, batch.logits, -np.inf)) <= limits, features
        )

    def nearest_examples(
        self, features: ArrayLike, count: int = 3
    ) -> Int[np.ndarray, "samples nearest"]:
        """Places in `examples`, the nearest first."""
        examples, factor = self.examples, self.scaling.factor if self.scaling else 1.0
        return self._in_batches(
            lambda batch: (
                examples.nearest(batch, count, factor) if examples else batch[:, :0].astype(int)
            ),
            features,
        )

    def add_classes(
        self,
        names: Sequence[str],
        descriptions: ArrayLike | None = None,
        *,
        name_vectors: ArrayLike | None = None,
    ) -> "Model":
        """A new model in which these classes are unseen ones too. Nothing is trained again."""
        described, named = (
            None if given is None else _matrix(given, width, what)
            for given, width, what in (
                (descriptions, self.descriptions.shape[1], "descriptions"),
                (name_vectors, self.feature_count, "name vectors"),
            )
        )
        return with_classes(self, names, described, named)

    def add_samples(
        self,
        features: ArrayLike,
        labels: Sequence[str],
        *,
        ids: Sequence[str] | None = None,
        sources: Sequence[str] | None = None,
    ) -> "Model":
        """A new model that has learnt from these samples too. An unknown label is a new class.

        The review page shows `ids`, and the `sources`: the images' paths, or the texts.
        """
        rows = _matrix(self._in_order(features), self.feature_count, "features")
        given = [
            values if isinstance(values, str | None) else list(values)
            for values in (labels, ids, sources)
        ]
        return with_samples(self, rows, *given)  # type: ignore[arg-type]

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Writes a run folder with no figures, which `load_model`, `predict` and `teach` open."""
        from zsl_jax.runs.taught import save_taught  # which imports this module

        save_taught(folder, [self], overwrite=overwrite)

    def generate(
        self, descriptions: ArrayLike, n: int = 1, seed: int = 0
    ) -> Float[np.ndarray, "samples features"]:
        """`n` made-up samples for each description in turn, in the training features' units."""
        if n < 1:
            raise ZslError(f"n is {n}, but must be at least 1.")
        wanted = _matrix(descriptions, self.descriptions.shape[1], "descriptions").repeat(n, axis=0)
        key = jax.random.key(seed)
        made = np.array(self.method.generate(self.scorer.weights, key, jnp.asarray(wanted)))
        return self.scaling.undo(made) if self.scaling else made

    def embed(self, features: ArrayLike) -> Float[np.ndarray, "samples size"]:
        """The samples in the space where the method compares them with `prototypes()`."""
        return self._in_batches(lambda batch: self._embed(batch)[0], features)

    def prototypes(self) -> Float[np.ndarray, "classes size"]:
        return np.asarray(self._embed(np.zeros((0, self.feature_count)))[1][self.scorer.columns])

    def describe(self, features: ArrayLike) -> Float[np.ndarray, "samples attributes"]:
        """A description of each sample, in the units of the class descriptions."""
        return self._in_batches(
            lambda batch: self.method.describe(self.scorer.weights, self._scaled(batch)), features
        )

    def require_encoder(self, encoder: str | None, source: str) -> None:
        """Refuses features that say they come from another encoder than the training data's."""
        if encoder and self.encoder and _weights_of(encoder) != _weights_of(self.encoder):
            raise ZslError(
                f"{source} holds features of {encoder}, but the model was trained on features of "
                f"{self.encoder}. Embed the samples again with that encoder."
            )

    def require_width(self, width: int, source: str) -> None:
        if width != self.feature_count:
            raise ZslError(
                f"{source} has {width:,} features for each sample, but the model was trained on "
                f"{self.feature_count:,}. Make them as the training data's were made."
            )

    @property
    def counts(self) -> Int[np.ndarray, " classes"]:
        """Each class's labelled samples. Format 1 tells only which classes had any."""
        return self.seen.astype(int) if self.sample_counts is None else self.sample_counts

    @functools.cached_property
    def places(self) -> Int[np.ndarray, " classes"]:
        """Each class's place for the method: the seen first, then any others that have samples."""
        return np.argsort(np.lexsort((self.counts == 0, ~self.seen)))

    @functools.cached_property
    def classes(self) -> ClassSet:
        traits = self.descriptions if self.has_traits else None
        given = ClassSet.of(self.class_names, traits, self.name_vectors, coding=self.encoding)
        return dataclasses.replace(
            given,
            traits=np.nan_to_num(given.traits),
            has_traits=given.has_traits & np.isfinite(given.traits).all(axis=1),
            has_name_vector=given.name_vectors.any(axis=1),
            prompt=self.prompt,
        )

    def with_classes(self, more: ClassSet) -> "Model":
        if not more:
            return self
        traits = more.traits if more.has_traits.any() else None
        vectors = more.name_vectors if more.has_name_vector.any() else None
        return self.add_classes(more.names, traits, name_vectors=vectors)

    @functools.cached_property
    def method_classes(self) -> Classes:
        order, joined = np.argsort(self.places), self.method.needs_names
        return Classes.of(self.classes, order, int(np.count_nonzero(self.counts)), joined=joined)

    @functools.cached_property
    def scorer(self) -> Scorer:
        """The model on the device, for `infer`."""
        weights, classes, places = jax.device_put((self.weights, self.method_classes, self.places))
        return Scorer(self.method, weights, classes, places, self.scaling)

    @property
    def balance(self) -> Calibrator:
        shares: Any = self.seen if self.seen_share is None else self.seen_share
        units = self.spread, self.calibration, self.own_share
        return Calibrator(shares.astype(np.float32), *units, self.side_factors)

    def inferences(
        self, features: ArrayLike, allowed: np.ndarray | None = None
    ) -> Iterator[Inference]:
        """Batch by batch, on the host."""
        allowed = self._allowed(None) if allowed is None else allowed
        given = functools.partial(compiled(infer, "scoring"), *self._placed)
        return self._batches(lambda batch: given(batch, allowed), features)

    def with_measured_spread(self) -> "Model":
        """Where nothing was validated, the samples that the model keeps set its scores' unit."""
        kept = [self.unlabelled, self.examples.features if self.examples else None]
        if not (parts := [rows for rows in kept if rows is not None]):
            return dataclasses.replace(self, own_share=1.0)
        units = (self.balance.seen == 1) | ~np.any(self.balance.seen == 1)
        scores = self.scores(np.concatenate(parts), calibrated=False)[:, units]
        return dataclasses.replace(
            self, spread=float(np.sqrt(scores.var(axis=1).mean())), own_share=0.0
        )

    @functools.cached_property
    def _placed(self) -> tuple[Scorer, Calibrator]:
        """With their Python numbers on the device too, which would be copied for each batch."""
        return jax.device_put((self.scorer, self.balance))

    def _novelty_limit(self, lost: float) -> float:
        if self.thresholds:
            return self.thresholds.novelty_limit(lost)
        if self.unlabelled is None:
            raise ZslError(
                f"{argument('--reject')} needs real samples to set its limit by. {_NO_VALIDATION}"
            )
        return upper_quantile(self._unlabelled_novelty, 1 - lost)

    @functools.cached_property
    def _unlabelled_novelty(self) -> Float[np.ndarray, " rows"]:
        return np.sort(self.novelty(np.asarray(self.unlabelled)))

    def _scaled(self, batch: Float[np.ndarray, "samples features"]) -> Features:
        return jnp.asarray(self.scaling.apply(batch) if self.scaling else batch)

    def _embed(self, batch: Float[np.ndarray, "samples features"]) -> tuple[Embeddings, Prototypes]:
        return self.method.embed(self.scorer.weights, self._scaled(batch), self.scorer.classes)

    def _inferred(
        self,
        reduce: Callable[[Inference], Any],
        features: ArrayLike,
        allowed: np.ndarray | None = None,
    ) -> Any:
        return _joined(map(reduce, self.inferences(features, allowed)))

    def _in_batches(self, work: Callable[[np.ndarray], Any], features: ArrayLike) -> Any:
        return _joined(self._batches(work, features))

    def _batches(self, work: Callable[[np.ndarray], Any], features: ArrayLike) -> Iterator[Any]:
        """Batches have one of two sizes, so nothing is compiled after the first calls."""
        rows, start = self._in_order(features), 0
        while start < max(len(rows), 1):
            is_small = len(rows) - start <= self.batch_size // 2
            size = min(_SMALL_BATCH, self.batch_size) if is_small else self.batch_size
            batch = _matrix(rows[start : start + size], self.feature_count, "features")
            padded = as_host(work(np.pad(batch, ((0, size - len(batch)), (0, 0)))))
            yield jax.tree.map(operator.itemgetter(slice(len(batch))), padded)
            start += size

    def _in_order(self, features: ArrayLike) -> np.ndarray:
        order = match_columns(column_names(features), self.feature_names, "The table")
        try:
            rows = np.atleast_2d(np.asarray(features))
        except ValueError as error:
            raise ZslError(_NOT_FEATURES) from error
        return rows if order is None else rows[:, order]

    def _allowed(self, only: Only) -> Bool[np.ndarray, " classes"]:
        if only is None:
            return np.ones(len(self.class_names), bool)
        if isinstance(only, str) and name_key(only) in ("seen", "unseen"):
            allowed = self.seen == (name_key(only) == "seen")
        else:
            names = split_list(only, self.class_names)
            places = match_classes(names, self.class_names, argument("--only"))
            allowed = np.isin(np.arange(len(self.class_names)), places)
        if not allowed.any():
            raise ZslError(f"{argument('--only')} names no class. Give some, or leave it out.")
        return allowed


def _joined(parts: Iterable[Any]) -> Any:
    return jax.tree.map(lambda *batches: np.concatenate(batches), *parts)


def _best(logits: Float[np.ndarray, "samples classes"], top: int) -> Int[np.ndarray, "samples top"]:
    """Of equal classes, the first wins."""
    if top == 1:
        return logits.argmax(axis=1)[:, None]
    places = np.sort(np.argpartition(-logits, top - 1, axis=1)[:, :top], axis=1)
    order = np.argsort(-np.take_along_axis(logits, places, axis=1), axis=1, kind="stable")
    return np.take_along_axis(places, order, axis=1)


def _share(flag: str, value: float) -> float:
    if not 0 < value < 1:
        raise ZslError(f"{argument(flag)} is {value:g}, but must be a share above 0 and below 1.")
    return value


def _weights_of(encoder: str) -> str:
    """The same weights have one digest, whether they came from the hub or from a file."""
    return encoder.rpartition("@sha256:")[2]


def _matrix(values: ArrayLike, columns: int, what: str) -> Float[np.ndarray, "rows columns"]:
    try:
        matrix = np.atleast_2d(np.asarray(values, np.float32))
    except (TypeError, ValueError) as error:
        raise ZslError(
            _NOT_FEATURES if what == "features" else f"The {what} must be numbers."
        ) from error
    if matrix.ndim != 2 or matrix.shape[1] != columns:
        raise ZslError(
            f"The {what} have shape {matrix.shape}, but the model was trained on rows of {columns} "
            "numbers. Make them as the training data's were made."
            + (f" {_NOT_FEATURES}" if matrix.ndim > 2 else "")
        )
    if not np.isfinite(matrix).all():
        raise ZslError(f"The {what} hold NaN or infinity. Fill or remove those rows.")
    return matrix


def _power_of_two(at_least: int) -> int:
    return 1 << max(at_least - 1, 0).bit_length()
