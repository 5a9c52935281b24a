"""Class names and phrases to vectors in the samples' own space."""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float32

from zsl_jax.data.spelling import clean_names
from zsl_jax.encoders.encoder import Encoder, Identity
from zsl_jax.encoders.registry import DEFAULT_MODELS
from zsl_jax.encoders.samples import encode_samples
from zsl_jax.errors import ZslError, argument
from zsl_jax.progress import Progress, no_progress

DEFAULT_PROMPTS = {"image": "a photo of a {name}.", "text": "{name}"}


def name_vectors(
    encoder: Encoder,
    classes: Sequence[str] | Mapping[str, Sequence[str]],
    *,
    prompt: str | None = None,
    cache: bool = True,
    progress: Progress = no_progress,
) -> Float32[np.ndarray, "classes width"]:
    """A vector of unit length for each class, through the text side of the samples' `encoder`.

    `classes` is their names, or a mapping from each name to its phrases. A class with no phrase is
    known by its name, cleaned and put in `prompt`, by default that of `DEFAULT_PROMPTS`. Phrases
    are taken as written, and go in the prompt only if one is given. Their vectors are averaged.
    """
    if encoder.text_side is None:
        raise ZslError(
            f"The encoder {Identity.parse(encoder.identity).source} has no text side, so class "
            f"names mean nothing to it. Give {argument('--classes')} a table of traits, or train "
            f"with a {argument('--model')} that reads names, such as {DEFAULT_MODELS['image']}."
        )
    if prompt is not None and "{name}" not in prompt:
        raise ZslError(
            f"The prompt {prompt!r} has no {{name}}, so every class would get the same text. "
            f"Put {{name}} where the class's name goes, as in {DEFAULT_PROMPTS['image']!r}."
        )
    texts = _texts(classes, prompt, DEFAULT_PROMPTS[encoder.modality])
    rows = encode_samples(
        encoder.text_side,
        [text for own in texts for text in own],
        cache=cache,
        strict=True,
        progress=lambda _, done, total: progress("Encoding class names", done, total),
    ).features
    starts = np.cumsum([0, *map(len, texts)])[:-1]
    return _unit(np.add.reduceat(_unit(rows), starts))


def _texts(
    classes: Sequence[str] | Mapping[str, Sequence[str]], prompt: str | None, default: str
) -> list[list[str]]:
    texts = []
    for name, cleaned in zip(classes, clean_names(list(classes)), strict=True):
        given = classes[name] if isinstance(classes, Mapping) else ()
        phrases = [one for one in ([given] if isinstance(given, str) else given) if one.strip()]
        texts.append(
            [
                (prompt or default).replace("{name}", cleaned)
                if phrase == name
                else (prompt or "{name}").replace("{name}", phrase)
                for phrase in phrases or [name]
            ]
        )
    return texts


def _unit(rows: Float32[np.ndarray, "rows width"]) -> Float32[np.ndarray, "rows width"]:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
