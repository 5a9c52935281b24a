"""What a reader finds in its files, before the options that apply to every form."""

import dataclasses
from collections.abc import Mapping

import numpy as np
from jaxtyping import Int, Num


@dataclasses.dataclass(frozen=True, eq=False)
class Contents:
    """`labels` are places in `class_names`, and so are the rows of `descriptions`."""

    features: Num[np.ndarray, "samples features"]
    labels: Int[np.ndarray, " samples"]
    class_names: tuple[str, ...]
    descriptions: Num[np.ndarray, "classes attributes"] | None = None
    split: Int[np.ndarray, " samples"] | None = None
    validation_classes: tuple[str, ...] = ()
    ids: tuple[str, ...] | None = None
    encoder: str | None = None
    feature_names: tuple[str, ...] | None = None
    # The classes whose order the file fixes, where those aren't `class_names`.
    class_order: tuple[str, ...] | None = None
    # The table that `descriptions` were made from, as `zsl data convert` packs it.
    packed_table: str | None = None
    # Where each name first stands in a table of samples, for messages.
    places: Mapping[str, str] = dataclasses.field(default_factory=dict)
