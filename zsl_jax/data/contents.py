"""What a reader finds in its files, before the options that apply to every form."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int, Num


@dataclasses.dataclass(frozen=True, eq=False)
class Contents:
    """`labels` and `validation_classes` are places in `class_names`."""

    features: Num[np.ndarray, "samples features"]
    labels: Int[np.ndarray, " samples"]
    class_names: tuple[str, ...]
    descriptions: Num[np.ndarray, "classes attributes"] | None = None
    split: Int[np.ndarray, " samples"] | None = None
    validation_classes: Int[np.ndarray, " validation"] | None = None
    ids: tuple[str, ...] | None = None
    encoder: str | None = None
    encoding: Mapping[str, Any] | None = None
