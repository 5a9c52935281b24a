"""`load`: DATA in any form, with photographs, texts and class names put through an encoder."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from zsl_jax import data
from zsl_jax.data.io.contents import Contents, Described
from zsl_jax.data.names import name_finder, tidy
from zsl_jax.data.spelling import respelt
from zsl_jax.data.trait_coding import TraitCoding
from zsl_jax.encoders.registry import open_encoder
from zsl_jax.errors import ZslError, argument, warn
from zsl_jax.files import PathLike
from zsl_jax.progress import Progress, no_progress
from zsl_jax.store.origin import note_origin
from zsl_jax.workflows.embedding import OwnEncoder, warn_of_foreign_texts, with_features


def load(
    source: PathLike | None = None,
    *,
    features: PathLike | None = None,
    classes: PathLike | None = None,
    class_names: PathLike | None = None,
    word_vectors: PathLike | None = None,
    name_vectors: PathLike | None = None,
    model: PathLike | None = None,
    prompt: str | None = None,
    weights: PathLike | None = None,
    unseen: str | Iterable[str] | None = None,
    class_column: str | None = None,
    ignore_columns: str | Iterable[str] | None = None,
    fill_blanks: bool = False,
    encoding: TraitCoding | None = None,
    known_classes: Described | None = None,
    like: Any = None,
    progress: Progress | None = None,
) -> data.Dataset:
    """Read a folder of photographs, a table of texts, or any DATA that `zsl_jax.data.load` reads.

    That function describes the other arguments.

    Args:
        classes: Also a list of names, a table with a column `text`, or JSON from class to phrases.
        model: The encoder of photographs or texts: its name on the hub, or a local copy.
        prompt: The sentence that a class's name is put in, at `{name}`.
        weights: A local copy of the encoder that the features, or `like`, came from.
        like: A trained `Model`, whose encoder, prompt, classes and trait coding are to be used.
    """
    if like is not None:
        if model or prompt:
            raise ZslError(
                f"A run has its own encoder and prompt, so leave out {argument('--model')} and "
                f"{argument('--prompt')}. A local copy of the encoder goes in "
                f"{argument('--weights')}."
            )
        # A class that was added with no traits has NaN for them, which no Dataset may hold.
        encoding = like.encoding
        known_classes = (like.class_names, np.nan_to_num(like.descriptions))
    arguments: dict[str, Any] = {
        "source": source,
        "features": features,
        "classes": classes,
        "class_names": class_names,
        "word_vectors": word_vectors,
        "name_vectors": name_vectors,
        "unseen": _listed(unseen),
        "class_column": class_column,
        "ignore_columns": _listed(ignore_columns),
        "fill_blanks": bool(fill_blanks),
    }
    dataset = data.load(
        **arguments,
        encoding=encoding,
        known_classes=known_classes,
        embed=_Embedding(
            source, model, prompt, weights, like, bool(name_vectors), progress or no_progress
        ),
    )
    if encoding is None and known_classes is None:  # which no file could give again
        note_origin(dataset, arguments | {"model": model, "prompt": prompt, "weights": weights})
    return dataset


def _listed(names: str | Iterable[str] | None) -> str | list[str] | None:
    return names if names is None or isinstance(names, str) else [tidy(name) for name in names]


@dataclasses.dataclass(frozen=True)
class _Embedding:
    source: PathLike | None
    model: PathLike | None
    prompt: str | None
    weights: PathLike | None
    like: Any
    has_given_vectors: bool
    progress: Progress

    def __call__(self, contents: Contents, by_name: bool) -> Contents:
        encoder = self._encoder(contents)
        # Names come first, so that a refusal doesn't wait for the photographs.
        named = contents if self.has_given_vectors else self._named(contents, encoder, by_name)
        if named is contents and (self.prompt or any(contents.phrases.values())) and not self.like:
            warn("No class name is encoded here, so phrases and a prompt do nothing.")
        return with_features(named, encoder, self.source)

    def _encoder(self, contents: Contents) -> OwnEncoder:
        if self.like is not None:
            return OwnEncoder(self.like.encoder, self.weights, self.progress)
        if not contents.modality:
            if self.model and not contents.encoder:
                raise ZslError(
                    f"{argument('--model')} is for photographs and texts, but "
                    f"{self.source or 'glyphs'} holds features. Leave it out."
                )
            return OwnEncoder(contents.encoder, self.weights or self.model, self.progress)
        chosen = self.model or self.weights
        name = chosen if chosen is None or isinstance(chosen, str) else Path(chosen)
        opened = open_encoder(contents.modality, name, progress=self.progress)
        return OwnEncoder(opened.identity, name, self.progress, opened)

    def _named(self, contents: Contents, encoder: OwnEncoder, by_name: bool) -> Contents:
        """With a vector for each class. Those that a model or the data's file has are kept."""
        names, prompt = contents.class_names, self.prompt or contents.prompt
        phrases = {name: contents.phrases.get(name, ()) for name in names}
        kept = contents.name_vectors
        if self.like is not None:
            if self.like.name_vectors is None:
                return contents
            kept, prompt = (self.like.class_names, self.like.name_vectors), self.like.prompt
        vectors = _vectors_by_name(kept, names)
        if self.like is None and encoder.is_ours:
            vectors = {n: v for n, v in vectors.items() if not (self.prompt or phrases[n])}
        wanted = {name: phrases[name] for name in names if name not in vectors}
        if wanted:
            if not self._can_name(contents, encoder, by_name or kept is not None):
                return contents
            warn_of_foreign_texts(encoder.open(), list(wanted), "The class names")
            # All names go in together, since they show each other whether a number is a numbering.
            made = encoder.name_vectors(phrases, prompt)
            vectors = dict(zip(names, made, strict=True)) | vectors
        elif self.like is None and not encoder.is_ours:
            return contents
        rows = np.stack([vectors[name] for name in names]).astype(np.float32)
        return dataclasses.replace(contents, name_vectors=(names, rows), prompt=prompt)

    def _can_name(self, contents: Contents, encoder: OwnEncoder, is_needed: bool) -> bool:
        """Features whose file doesn't say that their encoder reads names need no download."""
        if not encoder.is_ours:
            return False
        if contents.modality:
            return is_needed or encoder.open().text_side is not None
        if is_needed:
            return bool(
                contents.reads_names or contents.name_vectors or self.like or encoder.weights
            )
        if contents.reads_names and encoder.lacks_weights:
            warn(
                f"{self.source}: the class names are not used, since the encoder was a local one. "
                f"Give it with {argument('--weights')}."
            )
            return False
        return contents.reads_names


def _vectors_by_name(kept: Described | None, names: tuple[str, ...]) -> dict[str, np.ndarray]:
    if kept is None:
        return {}
    find = name_finder(kept[0])
    found = zip(names, map(find, respelt(names, kept[0])), strict=True)
    return {name: kept[1][places[0]] for name, places in found if places}
