"""A fitted model: it scores features against named classes, and takes new classes."""

import dataclasses
import functools
import operator
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from zsl_jax.contracts import Classes, Method, Weights, as_host
from zsl_jax.core.calibration import Calibration
from zsl_jax.core.scaling import Scaling
from zsl_jax.core.shapes import Embeddings, Features, Prototypes
from zsl_jax.data.columns import column_names, match_columns
from zsl_jax.data.names import match_classes, name_key, split_list, tidy
from zsl_jax.errors import ZslError, argument
from zsl_jax.inference import Inference, Scorer, infer

_SCORES_IN_A_BATCH = 2**22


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
        return self._in_batches(lambda batch: part(infer(self.scorer, batch)), features)

    def probabilities(
        self, features: ArrayLike, *, only: str | Sequence[str] | None = None
    ) -> Float[np.ndarray, "samples classes"]:
        """Calibrated. Classes outside `only`, which is as in `predict`, get 0."""
        allowed = self._allowed(only)
        return self._in_batches(
            lambda batch: infer(self.scorer, batch, allowed).probabilities, features
        )

    def predict(
        self, features: ArrayLike, *, top: int = 1, only: str | Sequence[str] | None = None
    ) -> Prediction:
        """The `top` classes among all, or among `only`: "seen", "unseen" or a list of names."""
        if top < 1:
            raise ZslError(f"{argument('--top')} is {top}, but must be at least 1.")
        allowed = self._allowed(only)
        top = min(top, len(allowed))
        places, probability, uncertainty = self._in_batches(
            lambda batch: _rank(infer(self.scorer, batch, allowed), allowed, top), features
        )
        names = np.array(self.class_names, object)
        return Prediction(names[places], probability, self.seen[places], uncertainty)

    def add_classes(self, names: Sequence[str], descriptions: ArrayLike) -> "Model":
        """A new model in which these classes are unseen ones too. Nothing is trained again."""
        added = _matrix(descriptions, self.descriptions.shape[1], "descriptions")
        if isinstance(names, str) or len(names) != len(added):
            raise ZslError(f"Give a list of {len(added)} names, one for each description.")
        all_names = (*self.class_names, *map(tidy, names))
        if repeated := [name for name, count in Counter(all_names).items() if count > 1]:
            raise ZslError(f"The class {repeated[0]!r} would be there twice. Add new classes only.")
        longer = dataclasses.replace(
            self,
            class_names=all_names,
            descriptions=np.concatenate([self.descriptions, added]),
            seen=np.append(self.seen, np.zeros(len(added), bool)),
        )
        weights = self.method.add_classes(self.weights, longer.scorer.classes)
        return dataclasses.replace(longer, weights=as_host(weights))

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

    @functools.cached_property
    def scorer(self) -> Scorer:
        """The model on the device, for `infer`."""
        classes = Classes(self.descriptions[self.seen], self.descriptions[~self.seen])
        columns = np.argsort(np.argsort(~self.seen, kind="stable"))
        weights, classes, columns = jax.device_put((self.weights, classes, columns))
        return Scorer(
            self.method,
            weights,
            classes,
            columns,
            self.spread,
            self.calibration,
            self.scaling,
            self.own_share,
        )

    def _scaled(self, batch: Float[np.ndarray, "samples features"]) -> Features:
        return jnp.asarray(self.scaling.apply(batch) if self.scaling else batch)

    def _embed(self, batch: Float[np.ndarray, "samples features"]) -> tuple[Embeddings, Prototypes]:
        return self.method.embed(self.scorer.weights, self._scaled(batch), self.scorer.classes)

    def _in_batches(self, work: Callable[[np.ndarray], Any], features: ArrayLike) -> Any:
        order = match_columns(column_names(features), self.feature_names, "The table")
        features = np.atleast_2d(np.asarray(features))
        features = features if order is None else features[:, order]
        results = []
        for start in range(0, max(len(features), 1), self.batch_size):
            batch = _matrix(
                features[start : start + self.batch_size], self.feature_count, "features"
            )
            # Few distinct shapes mean few compilations.
            padding = _power_of_two(len(batch)) - len(batch)
            padded = as_host(work(np.pad(batch, ((0, padding), (0, 0)))))
            results.append(jax.tree.map(operator.itemgetter(slice(len(batch))), padded))
        return jax.tree.map(lambda *parts: np.concatenate(parts), *results)

    def _allowed(self, only: str | Sequence[str] | None) -> Int[np.ndarray, " allowed"]:
        if only is None:
            return np.arange(len(self.class_names))
        if isinstance(only, str) and name_key(only) in ("seen", "unseen"):
            return np.flatnonzero(self.seen == (name_key(only) == "seen"))
        names = split_list(only, self.class_names)
        if not names:
            raise ZslError(f"{argument('--only')} names no class. Give some, or leave it out.")
        return np.unique(match_classes(names, self.class_names, argument("--only")))


@functools.partial(jax.jit, static_argnums=2)
def _rank(
    inference: Inference, allowed: Int[Array, " allowed"], top: int
) -> tuple[Int[Array, "batch top"], Float[Array, "batch top"], Float[Array, " batch"]]:
    places = allowed[jax.lax.top_k(inference.logits[:, allowed], top)[1]]
    return places, jnp.take_along_axis(inference.probabilities, places, 1), inference.uncertainty


def _weights_of(encoder: str) -> str:
    """The same weights have one digest, whether they came from the hub or from a file."""
    return encoder.rpartition("@sha256:")[2]


def _matrix(values: ArrayLike, columns: int, what: str) -> Float[np.ndarray, "rows columns"]:
    matrix = np.atleast_2d(np.asarray(values, np.float32))
    if matrix.ndim != 2 or matrix.shape[1] != columns:
        raise ZslError(
            f"The {what} have shape {matrix.shape}, but the model was trained on rows of {columns} "
            "numbers. Make them as the training data's were made."
        )
    if not np.isfinite(matrix).all():
        raise ZslError(f"The {what} hold NaN or infinity. Fill or remove those rows.")
    return matrix


def _power_of_two(at_least: int) -> int:
    return 1 << max(at_least - 1, 0).bit_length()
