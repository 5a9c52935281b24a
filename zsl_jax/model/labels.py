"""Changes to a model's labelled samples and to its classes, before it is fitted again."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zsl_jax.data.arrays import row_digests
from zsl_jax.data.class_set import ClassSet
from zsl_jax.data.labels import UNLABELLED
from zsl_jax.data.names import match_classes, name_finder, name_key, tidy
from zsl_jax.model.samples import KeptSamples


class Labelled(NamedTuple):
    """All that a model is fitted on. `is_encoded` says that an encoder made the features."""

    classes: ClassSet
    samples: KeptSamples
    is_encoded: bool

    def with_labels(self, more: KeptSamples, names: Sequence[str | None]) -> "Labelled":
        """A later label replaces an earlier one, and an empty one takes it back.

        A name that is no class becomes one, which nothing describes.
        """
        given = ["" if name is None or name != name else tidy(name) for name in names]
        find = name_finder(self.classes.names)
        new = {name_key(name): name for name in reversed(given) if name and not find(name)}
        classes = self.classes.extended(ClassSet.of(sorted(new.values())))
        used = sorted(set(given) - {""})
        places = dict(zip(used, match_classes(used, classes.names, "labels"), strict=True))
        labels = np.array([places.get(name, UNLABELLED) for name in given], np.int64)
        more = _last_of_each(dataclasses.replace(more, labels=labels))
        old = self.samples
        stays = more.find(old.features, old.ids.tolist(), is_encoded=self.is_encoded) < 0
        return Labelled(classes, _in_fixed_order(old.take(stays).joined(more)), self.is_encoded)


def _last_of_each(samples: KeptSamples) -> KeptSamples:
    """Equal rows under two ids, or under none, are two samples: measurements do repeat."""
    digests = row_digests(samples.features, np.arange(len(samples))).tolist()
    keys = zip(samples.ids.tolist(), digests, strict=True)
    last = {(name or place, digest): place for place, (name, digest) in enumerate(keys)}
    return samples.take(np.array(sorted(last.values()), int))


def _in_fixed_order(samples: KeptSamples) -> KeptSamples:
    """By content, so that the order in which the labels came leaves no trace."""
    digests = row_digests(samples.features, np.arange(len(samples)))
    return samples.take(np.lexsort((samples.labels, digests)))
