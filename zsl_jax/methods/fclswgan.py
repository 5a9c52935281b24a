"""Feature Generating Networks for Zero-Shot Learning (Xian et al., CVPR 2018).

A conditional Wasserstein GAN makes features for the unseen classes, and a softmax classifier
learns from them beside the real seen features.
"""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import PRNGKeyArray

from zsl_jax.contracts import Batch, Classes, Method, Metrics, Stage, Task, Weights
from zsl_jax.core.losses import cross_entropy_loss
from zsl_jax.core.shapes import Descriptions, Embeddings, Features, Labels, Scalar, Scores
from zsl_jax.options import group
from zsl_jax.stages.feature_space import FeatureSpace, into_space
from zsl_jax.stages.generator_source import PRESETS, GeneratorSource
from zsl_jax.training import learning
from zsl_jax.training.learning import Learner, Objective, Training, adam, gradient_step, new_learner

_KEPT_PER_CLASS = 20
_STEPS_FOR_NEW_CLASSES = 1000


class LabelledPoints(NamedTuple):
    points: Embeddings
    labels: Labels

    def draw(self, key: PRNGKeyArray, size: int) -> "LabelledPoints":
        rows = jax.random.randint(key, (size,), 0, len(self.labels))
        return LabelledPoints(self.points[rows], self.labels[rows])


class Fclswgan(Method):
    """A baseline: a GAN makes the unseen classes' features for a softmax classifier."""

    name = "fclswgan"
    setting = "class-transductive"
    presets: ClassVar = {
        name: values | {"epochs": 25, "learning_rate": 1e-3} for name, values in PRESETS.items()
    }

    epochs: int = learning.epochs_option(25)
    patience: float = learning.patience_option()
    batch_size: int = learning.batch_size_option(128)
    learning_rate: float = learning.learning_rate_option(1e-3, search=(1e-4, 1e-2))
    source: GeneratorSource = group(GeneratorSource())

    def earlier(self) -> tuple[Stage, ...]:
        return self.source.gan.space, self.source.stage

    def init(self, key: PRNGKeyArray, task: Task) -> tuple[Learner, LabelledPoints]:
        fixed = self._fixed(task)
        blank = jnp.zeros((len(fixed["space"]["scale"]), len(task.classes.all)))
        learner = new_learner({"kernel": blank, "bias": blank[0]})
        return learner, self._generated(fixed, key, task.classes)

    def step(
        self, state: tuple[Learner, LabelledPoints], key: PRNGKeyArray, batch: Batch, task: Task
    ) -> tuple[tuple[Learner, LabelledPoints], Metrics]:
        learner, generated = state
        features, labels = task.labelled(batch)
        real = LabelledPoints(into_space(task.earlier[FeatureSpace.name], features), labels)
        odds = len(generated.labels) / task.count
        made = generated.draw(key, len(batch)) if len(generated.labels) else real  # of weight 0

        def loss(weights: Weights) -> Objective:
            return _loss(weights["params"], real, made, odds)

        whole = learning.with_extra_loss(loss, self, key, batch, task)
        training, metrics = learning.train_step(
            Training(self._fixed(task), learner), whole, self.learning_rate, momentum=0.5
        )
        return (training.learner, generated), metrics

    def output(self, state: tuple[Learner, LabelledPoints], task: Task) -> Weights:
        fixed, seen = self._fixed(task), len(task.classes.seen)
        sizes = jax.ops.segment_sum(task.mask.astype(int), task.labels, seen)[:, None]
        kept = jnp.cumsum(sizes, axis=0) - sizes + jnp.arange(_KEPT_PER_CLASS)[None] % sizes
        features, labels = task.labelled(kept.ravel())
        return fixed | {
            "params": state[0].params,
            "kept": LabelledPoints(into_space(fixed["space"], features), labels)._asdict(),
            "real_count": task.count,
        }

    def diagnose(self, weights: Weights) -> Weights:
        return self.source.stage.diagnose(weights["generator"])

    def scores(self, weights: Weights, features: Features, classes: Classes) -> Scores:
        return _logits(weights["params"], into_space(weights["space"], features))

    def add_classes(self, weights: Weights, classes: Classes) -> Weights:
        """Fits the classifier's new columns, against generated and a few kept real samples."""
        weights = jax.device_put(weights)
        old, real = weights["params"], LabelledPoints(**weights["kept"])
        generate_key, steps_key = jax.random.split(jax.random.key(0))
        generated = self._generated(weights, generate_key, classes)
        odds = len(generated.labels) / weights["real_count"]

        def joined(new: Weights) -> Weights:
            return jax.tree.map(lambda *parts: jnp.concatenate(parts, axis=-1), old, new)

        def step(learner: Learner, keys: Array) -> tuple[Learner, Metrics]:
            batches = real.draw(keys[0], self.batch_size), generated.draw(keys[1], self.batch_size)
            return gradient_step(
                learner, lambda new: _loss(joined(new), *batches, odds), adam(self.learning_rate)
            )

        added = len(classes.all) - len(old["bias"])
        blank = jax.tree.map(lambda leaf: jnp.zeros((*leaf.shape[:-1], added)), old)
        keys = jax.random.split(steps_key, (_STEPS_FOR_NEW_CLASSES, 2))
        return weights | {"params": joined(jax.lax.scan(step, new_learner(blank), keys)[0].params)}

    def generate(self, weights: Weights, key: PRNGKeyArray, descriptions: Descriptions) -> Features:
        return self.source.stage.generate(weights["generator"], key, descriptions)

    def warnings(self, weights: Weights) -> list[str]:
        return self.source.warnings(weights["generator"])

    def _fixed(self, task: Task) -> Weights:
        space, generator = (task.earlier[stage.name] for stage in self.earlier())
        return {"space": space, "generator": generator}

    def _generated(self, weights: Weights, key: PRNGKeyArray, classes: Classes) -> LabelledPoints:
        features, labels = self.source.generate_classes(weights["generator"], key, classes.unseen)
        return LabelledPoints(into_space(weights["space"], features), labels + len(classes.seen))


def _logits(params: Weights, points: Embeddings) -> Scores:
    return points @ params["kernel"] + params["bias"][None]


def _loss(
    params: Weights, real: LabelledPoints, generated: LabelledPoints, odds: Scalar
) -> Objective:
    """The cross entropy of one set that holds `odds` generated samples for each real one."""
    terms = {
        name: cross_entropy_loss(_logits(params, samples.points), samples.labels).mean()
        for name, samples in (("real", real), ("generated", generated))
    }
    return (terms["real"] + odds * terms["generated"]) / (1 + odds), terms
