"""The encoder that belongs to some data or to a model, and the vectors that it makes for them."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float32

from zsl_jax.data.io.contents import Contents
from zsl_jax.data.names import some_of
from zsl_jax.encoders.encoder import LOCAL, Encoder, Identity, Modality
from zsl_jax.encoders.names import name_vectors
from zsl_jax.encoders.registry import recall_encoder
from zsl_jax.encoders.samples import encode_samples
from zsl_jax.encoders.sentences import SentenceEncoder
from zsl_jax.errors import ZslError, argument, warn
from zsl_jax.files import PathLike
from zsl_jax.progress import Progress, no_progress

_TEXTS_TO_JUDGE = 2000


@dataclasses.dataclass
class OwnEncoder:
    """The encoder that `identity` names. It is opened once, and only if it is needed."""

    identity: str | None
    weights: PathLike | None = None
    progress: Progress = no_progress
    opened: Encoder | None = None

    @property
    def is_ours(self) -> bool:
        return bool(Identity.parse(self.identity or "").digest)

    @property
    def lacks_weights(self) -> bool:
        is_local = Identity.parse(self.identity or "").source == LOCAL
        return is_local and not (self.weights or self.opened)

    def open(self, modality: Modality | None = None) -> Encoder:
        if self.opened is None or modality not in (None, self.opened.modality):
            weights = Path(self.weights) if self.weights else None
            self.opened = recall_encoder(
                self.identity, weights, modality=modality, progress=self.progress
            )
        return self.opened

    def name_vectors(
        self, classes: Mapping[str, Sequence[str]], prompt: str | None
    ) -> Float32[np.ndarray, "classes width"]:
        return name_vectors(self.open(), classes, prompt=prompt, progress=self.progress)


def with_features(contents: Contents, encoder: OwnEncoder, where: object) -> Contents:
    """Photographs or texts as features, without those that can't be read."""
    if not (contents.modality and contents.sources):
        return contents
    opened = encoder.open(contents.modality)
    warn_of_foreign_texts(opened, contents.sources, where)
    features, readable = encode_samples(opened, contents.sources, progress=encoder.progress)
    if not readable.any():
        raise none_readable(where, contents.modality)
    contents = contents if readable.all() else contents.of_rows(np.flatnonzero(readable))
    return dataclasses.replace(contents, features=features, encoder=opened.identity)


def none_readable(where: object, modality: str) -> ZslError:
    return ZslError(f"{where}: none of its {modality}s can be read. The warnings give the causes.")


def warn_of_foreign_texts(encoder: Encoder, texts: Sequence[str], where: object) -> None:
    if not isinstance(encoder, SentenceEncoder):
        return
    spread = texts[:: len(texts) // _TEXTS_TO_JUDGE + 1]
    if foreign := [text[:30] for text in spread if encoder.is_foreign(text)]:
        warn(
            f"{where}: some texts are largely outside the encoder's vocabulary, such as "
            f"{some_of(foreign[:3])}. Translate them, or train with a {argument('--model')} that "
            "knows their language."
        )
