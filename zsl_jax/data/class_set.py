"""The classes of a data set or of a model, and all that describes them."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float32, Int


@dataclasses.dataclass(frozen=True, eq=False)
class ClassSet:
    """A class may lack traits, a name vector, or both. Its row is then 0, and its mask False.

    `coding` says how a table became `traits`, and `prompt` what the names were put in.
    """

    names: tuple[str, ...]
    traits: Float32[np.ndarray, "classes attributes"]
    has_traits: Bool[np.ndarray, " classes"]
    name_vectors: Float32[np.ndarray, "classes width"]
    has_name_vector: Bool[np.ndarray, " classes"]
    phrases: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    coding: Mapping[str, Any] | None = None
    prompt: str | None = None

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        traits: np.ndarray | None = None,
        name_vectors: np.ndarray | None = None,
        **more: Any,
    ) -> "ClassSet":
        """Classes that all have what is given."""
        parts: list[Any] = []
        for given in (traits, name_vectors):
            rows = np.zeros((len(names), 0)) if given is None else given
            parts += [np.asarray(rows, np.float32), np.full(len(names), given is not None)]
        return cls(tuple(names), *parts, **more)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def descriptions(self) -> Float32[np.ndarray, "classes size"]:
        """The traits, or the name vectors where no class has any."""
        return self.traits if self.has_traits.any() else self.name_vectors

    def take(self, places: Int[np.ndarray, " taken"]) -> "ClassSet":
        arrays = {name: getattr(self, name)[places] for name in _ARRAYS}
        return dataclasses.replace(self, names=tuple(self.names[p] for p in places), **arrays)

    def extended(self, more: "ClassSet") -> "ClassSet":
        """With other classes after these. What these don't have at all, they don't gain."""
        arrays: dict[str, Any] = {}
        for rows, mask in (_ARRAYS[:2], _ARRAYS[2:]):
            old, has = getattr(self, rows), getattr(more, mask) & getattr(self, mask).any()
            new = getattr(more, rows) if has.any() else np.zeros((len(more), old.shape[1]))
            arrays[rows] = np.concatenate([old, new], dtype=np.float32)
            arrays[mask] = np.concatenate([getattr(self, mask), has])
        phrases = {**more.phrases, **self.phrases}
        return dataclasses.replace(self, names=self.names + more.names, phrases=phrases, **arrays)


_ARRAYS = ("traits", "has_traits", "name_vectors", "has_name_vector")
