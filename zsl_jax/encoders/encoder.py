"""What every encoder promises, and the string by which features and models remember one."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np
from jaxtyping import Float32

Modality = Literal["image", "text"]

# Stands where a repository's name would. A file's name says nothing sure about its weights.
LOCAL = "file"
_WHOLE_FRAME = "+whole-frame"
_SEPARATOR = "@sha256:"


@runtime_checkable
class Encoder(Protocol):
    """Has its files once it is opened, and loads its network when first asked to encode."""

    @property
    def identity(self) -> str:
        """`source@sha256:digest`. Encoders with one digest give the same vectors."""

    @property
    def modality(self) -> Modality:
        """What its samples are."""

    @property
    def text_side(self) -> "Encoder | None":
        """What puts texts in the same space: for a sentence encoder, itself."""

    @property
    def batch_size(self) -> int:
        """How many samples `encode` is best given at once."""

    def read(self, sample: Any) -> Any:
        """An upright RGB image or a text, as the network takes it. Images are read in threads."""

    def encode(self, batch: Sequence[Any]) -> Float32[np.ndarray, "batch width"]:
        """A vector for each result of `read`, whatever else is in the batch."""


class Identity(NamedTuple):
    """The parts of `Encoder.identity`. The digest covers the preprocessing too."""

    source: str
    digest: str
    whole_frame: bool = False

    @classmethod
    def parse(cls, identity: str) -> "Identity":
        """A string that no encoder wrote has no digest."""
        source, _, digest = identity.partition(_SEPARATOR)
        return cls(source.removesuffix(_WHOLE_FRAME), digest, source.endswith(_WHOLE_FRAME))

    def __str__(self) -> str:
        return f"{self.source}{_WHOLE_FRAME * self.whole_frame}{_SEPARATOR}{self.digest}"


def identify(source: str, hashed: Any, whole_frame: bool = False) -> str:
    """The identity of an encoder whose files have gone into the hashlib object `hashed`."""
    hashed.update(_WHOLE_FRAME.encode() * whole_frame)
    return str(Identity(source, hashed.hexdigest()[:16], whole_frame))
