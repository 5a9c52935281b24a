"""What methods, the engine and the run folder promise one another."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jaxtyping import Bool, Float, Int, PRNGKeyArray

from zsl_jax.core.shapes import (
    Descriptions,
    Embeddings,
    Features,
    Prototypes,
    Scalar,
    Scores,
    SeenMask,
)
from zsl_jax.errors import ZslError

SETTINGS = ("inductive", "class-transductive", "transductive")

Batch = Int[Array, " batch"]
"""Positions in a task's `rows`."""
State = Any
"""Any pytree of arrays, which keeps its structure from step to step."""
Weights = dict[str, Any]
"""Plain nested dicts of arrays, so that they are saved and opened without any code."""
Metrics = dict[str, Scalar]
History = dict[str, Any]
"""One value of each metric for each epoch."""


class Classes(NamedTuple):
    """Class descriptions. A method numbers the seen classes first, and then the unseen ones."""

    seen: Float[Array, "seen attributes"]
    unseen: Float[Array, "unseen attributes"]

    @property
    def all(self) -> Float[Array, "classes attributes"]:
        return jnp.concatenate([self.seen, self.unseen])

    @property
    def is_seen(self) -> SeenMask:
        return jnp.arange(len(self.seen) + len(self.unseen)) < len(self.seen)


class Task(struct.PyTreeNode):
    """What one run may train on. It has no field for a test label.

    All runs share `features`, so a stage reads only the rows in `rows` and `pool`. Both are padded,
    and their first `count` and `pool_count` entries are real. The setting is enforced here: an
    inductive method's task has no unseen description, and only a transductive one's has a pool.
    """

    features: Float[Array, "all_rows features"]
    rows: Int[Array, " padded"]
    labels: Int[Array, " padded"]
    count: Int[Array, ""]
    pool: Int[Array, " padded_pool"]
    pool_count: Int[Array, ""]
    classes: Classes
    epoch_size: int = struct.field(pytree_node=False)
    """The samples in one epoch: about `count`, and the same for all runs that are stacked."""
    earlier: Mapping[str, Any] = struct.field(default_factory=dict)
    """The outputs of the earlier stages, by their names."""

    @property
    def mask(self) -> Bool[Array, " padded"]:
        return jnp.arange(len(self.rows)) < self.count

    @property
    def pool_mask(self) -> Bool[Array, " padded_pool"]:
        return jnp.arange(len(self.pool)) < self.pool_count

    def labelled(self, batch: Batch) -> tuple[Float[Array, "batch features"], Int[Array, " batch"]]:
        """The features and labels at some positions in `rows`, which is sorted by class."""
        return self.features[self.rows[batch]], self.labels[batch]

    def draw_from_pool(self, key: PRNGKeyArray, size: int) -> Int[Array, " size"]:
        """Random positions in `pool`."""
        return jax.random.randint(key, (size,), 0, self.pool_count)


class NewSamples(NamedTuple):
    """More labelled samples for a fitted method. `classes.seen` has all that now have a sample."""

    features: Float[np.ndarray, "samples features"]
    labels: Int[np.ndarray, " samples"]
    classes: Classes
    old_places: Int[np.ndarray, " classes"]
    """Where each class stood in the method's order before."""


class Stage(struct.PyTreeNode):
    """One piece of training: an immutable pytree of its own options, with pure functions.

    A trained stage has `step` and the options `epochs` and `batch_size`; it is compiled and runs
    under `vmap`. A closed form has `init` alone, which is called from Python with the task on the
    host, so that it can read the features in batches. A stage sees no options but its own, so a
    sweep computes it once for all the configurations that agree on them.
    """

    name: ClassVar[str]
    paired_with: ClassVar[str | None] = None
    """The name of a stage whose random numbers this one draws, in place of its own."""
    # An epoch of very few samples would be one step, and `epochs` too few steps to learn from.
    min_steps_per_epoch: ClassVar[int] = 8
    if TYPE_CHECKING:

        @property
        def epochs(self) -> int: ...

        @property
        def batch_size(self) -> int: ...

    @property
    def is_trained(self) -> bool:
        return type(self).step is not Stage.step

    def earlier(self) -> tuple["Stage", ...]:
        """The stages whose outputs this one finds in `task.earlier`."""
        return ()

    def init(self, key: PRNGKeyArray, task: Task) -> State:
        """The state before the first step."""
        raise NotImplementedError

    def step(
        self, state: State, key: PRNGKeyArray, batch: Batch, task: Task
    ) -> tuple[State, Metrics]:
        """One update from `task.labelled(batch)`. The metric `loss` is watched for divergence."""
        raise NotImplementedError

    def end_epoch(self, state: State, key: PRNGKeyArray, task: Task) -> tuple[State, Metrics]:
        """Work that is done once an epoch."""
        return state, {}

    def output(self, state: State, task: Task) -> Weights:
        """What later stages, or `scores`, need of the state."""
        return state

    def diagnose(self, weights: Weights) -> Weights:
        """Figures about a finished fit, by name, for the `diagnostics` of results.json."""
        return weights.get("diagnostics", {})  # where methods of the first release put them


class Method(Stage):
    """The last stage of a method, which can score samples against classes."""

    setting: ClassVar[str] = "inductive"
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    default_folds: ClassVar[int] = 1
    uses_names: ClassVar[bool] = False
    """Its descriptions begin with the name vectors, and it needs neither labels nor calibration."""
    fits_balance: ClassVar[bool] = True
    """Whether validation may set a scale and a bias on the seen classes' scores."""

    def scores(self, weights: Weights, features: Features, classes: Classes) -> Scores:
        """Higher for a likelier class. `classes.unseen` may end in classes added after training."""
        raise NotImplementedError

    def cache_classes(self, weights: Weights, classes: Classes) -> Weights:
        """The weights, with what `scores` would work out from the classes again for each batch."""
        return weights

    def add_classes(self, weights: Weights, classes: Classes) -> Weights:
        """The weights for a longer list of unseen classes. Most methods need no change."""
        return weights

    def add_samples(self, weights: Weights, samples: NewSamples) -> Weights:
        """The weights as if they had been among the training samples."""
        raise ZslError(
            f"{self.name} learns from new samples only by training again: add them to its data, "
            "and repeat zsl train. A run of gaussian or fused can be taught."
        )

    def extra_loss(self, weights: Weights, key: PRNGKeyArray, batch: Batch, task: Task) -> Metrics:
        """Weighted terms, by name, that every built-in trained method adds to its own loss."""
        return {}

    def chosen_options(self, weights: Weights) -> Metrics:
        """The values that the fit gave to the options that are `chosen_in_fit`."""
        return weights.get("chosen", {})  # where methods of the first release put them

    def warnings(self, weights: Weights) -> list[str]:
        """What a user should know about a finished fit."""
        return []

    def embed(
        self, weights: Weights, features: Features, classes: Classes
    ) -> tuple[Embeddings, Prototypes]:
        """The samples and the classes' prototypes, in the space where they are compared."""
        raise ZslError(f"{self.name} embeds nothing; the prototypical and class-encoder models do.")

    def generate(self, weights: Weights, key: PRNGKeyArray, descriptions: Descriptions) -> Features:
        """One made-up sample for each description, in the units of the training features."""
        raise ZslError(f"{self.name} generates no features; fclswgan and prototypical-gan do.")

    def describe(self, weights: Weights, features: Features) -> Descriptions:
        """A description of each sample, in the units of the class descriptions."""
        raise ZslError(f"{self.name} describes no samples; class-encoder-transductive does.")


def caches_classes(method: Method) -> bool:
    """Not where a subclass scores in its own way, of which its parent's cache knows nothing."""
    for kind in type(method).__mro__:
        if vars(kind).keys() & {"cache_classes", "scores", "embed"}:
            return "cache_classes" in vars(kind) and kind is not Method
    return False


def method_descriptions(
    uses_names: bool, traits: Any, name_vectors: Any
) -> Float[np.ndarray, "classes width"]:
    """What a method is told of each class. Without traits, the name vectors serve any method."""
    parts = (name_vectors, traits) if uses_names or traits is None else (traits,)
    return np.hstack([part for part in parts if part is not None])


Tree = Any
"""Nested dicts and lists of NumPy arrays and JSON values."""


class Store(Protocol):
    """Where finished and half-finished work waits. Each write happens whole or not at all."""

    def histories(self) -> dict[str, History]:
        """The history of every finished job, by its key."""

    def add_histories(self, histories: Mapping[str, History]) -> None:
        """Marks jobs as finished."""

    def load(self, key: str) -> Tree | None:
        """What was last saved under the key, if anything."""

    def save(self, key: str, tree: Tree) -> None:
        """Replaces what is under the key."""

    def save_in_background(self, key: str, tree: Tree) -> None:
        """As `save`, but it may return first. The tree must not change meanwhile."""

    def wait(self) -> None:
        """Returns when all is saved, or raises what went wrong."""


def as_host(tree: Any) -> Any:
    """A pytree's leaves as NumPy arrays of their own, which outlive a donated buffer."""
    return jax.tree.map(np.array, tree)
