"""Images or texts to features: from the cache where it has them, and else in batches."""

import contextlib
import hashlib
import itertools
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float32
from more_itertools import chunked

from zsl_jax.encoders.cache import fetch, store
from zsl_jax.encoders.encoder import Encoder, Identity
from zsl_jax.encoders.extras import silenced
from zsl_jax.encoders.pixels import ImageLike, UnreadableError, image_digest, open_image
from zsl_jax.errors import ZslError, warn
from zsl_jax.progress import Progress, no_progress

_BATCHES_IN_PART = 16
# Each holds a whole decoded photograph.
_MOST_THREADS = 8

Samples = Sequence[Any] | np.ndarray
Outcome = np.ndarray | UnreadableError


class Encoded(NamedTuple):
    """`features` has a row for each readable sample, in order. With none, its shape is (0, 0)."""

    features: Float32[np.ndarray, "rows width"]
    readable: Bool[np.ndarray, " samples"]


def encode_samples(
    encoder: Encoder,
    samples: Samples,
    *,
    cache: bool = True,
    strict: bool = False,
    progress: Progress = no_progress,
) -> Encoded:
    """The features of images (paths, files' bytes, PIL images, uint8 arrays) or of texts (strings).

    A sample that can't be read, such as a damaged file or an empty text, gets a `ZslWarning` and
    no row; with `strict` it is a `ZslError`. `cache=False` neither reads nor writes the cache.
    The network is loaded only if some readable sample is not in the cache.
    """
    parts = list(encode_in_parts(encoder, samples, cache=cache, strict=strict, progress=progress))
    rows = [row for part in parts for row in part.features]
    return _encoded(rows, [flag for part in parts for flag in part.readable])


def encode_in_parts(
    encoder: Encoder,
    samples: Samples,
    *,
    cache: bool = True,
    strict: bool = False,
    progress: Progress = no_progress,
) -> Iterator[Encoded]:
    """`encode_samples` for one stretch of the samples after another, so that memory stays small."""
    _check_kinds(encoder, samples)
    size, label = _BATCHES_IN_PART * encoder.batch_size, f"Encoding {encoder.modality}s"
    for start in range(0, len(samples), size):
        part = list(samples[start : start + size])
        with without_library_noise():
            keys = [_key(encoder, sample) for sample in part]
            # Equal samples are encoded once, and so get the very same vector in every run.
            new = {key: one for key, one in zip(keys, part, strict=True) if isinstance(key, bytes)}
            known: dict[bytes, Outcome] = {**fetch(new)} if cache else {}
            new = {key: sample for key, sample in new.items() if key not in known}
            left = len(new)
            progress(label, start + len(part) - left, len(samples))
            for batch in _encode_new(encoder, new, cache):
                known |= batch
                left -= len(batch)
                progress(label, start + len(part) - left, len(samples))
        outcomes = [known[key] if isinstance(key, bytes) else key for key in keys]
        for place, (sample, outcome) in enumerate(zip(part, outcomes, strict=True), start):
            if isinstance(outcome, UnreadableError):
                message = f"{_name(encoder, sample, place)}: {outcome}."
                if strict:
                    raise ZslError(message) from outcome
                warn(f"Skipped {message}")
        rows = [outcome for outcome in outcomes if isinstance(outcome, np.ndarray)]
        yield _encoded(rows, [isinstance(outcome, np.ndarray) for outcome in outcomes])


def _encoded(rows: Sequence[np.ndarray], readable: Sequence[Any]) -> Encoded:
    features = np.stack(rows) if rows else np.empty((0, 0), np.float32)
    return Encoded(features, np.array(readable, dtype=bool))


def _check_kinds(encoder: Encoder, samples: Samples) -> None:
    kinds, wanted = (
        (ImageLike, "a path, a file's bytes, a PIL image or a uint8 array")
        if encoder.modality == "image"
        else (str, "a string")
    )
    for place, sample in enumerate(samples):
        if not isinstance(sample, kinds):
            raise ZslError(
                f"Sample {place + 1} is of type {type(sample).__name__}, but this encoder takes "
                f"{encoder.modality}s. Give each as {wanted}."
            )


def _name(encoder: Encoder, sample: Any, place: int) -> str:
    is_path = encoder.modality == "image" and isinstance(sample, str | os.PathLike)
    return os.fspath(sample) if is_path else f"{encoder.modality} {place + 1}"


def _key(encoder: Encoder, sample: Any) -> bytes | UnreadableError:
    if encoder.modality == "text" and not sample.strip():
        return UnreadableError("it is empty")
    try:
        content = image_digest(sample) if encoder.modality == "image" else _as_utf8(sample)
    except UnreadableError as error:
        return UnreadableError(str(error))
    digest = Identity.parse(encoder.identity).digest
    return hashlib.sha256(f"{digest} {encoder.modality} ".encode() + content).digest()


def _as_utf8(text: str) -> bytes:
    """Half of an emoji, as a cut message may end, is no character that a tokenizer takes."""
    return text.encode(errors="ignore")


def _encode_new(
    encoder: Encoder, samples: Mapping[bytes, Any], cache: bool
) -> Iterator[dict[bytes, Outcome]]:
    """Each batch is stored as it is done, so that a kill loses one at most."""
    for batch in _read_ahead(encoder, samples):
        failed = {key: read for key, read in batch.items() if isinstance(read, UnreadableError)}
        inputs = {key: read for key, read in batch.items() if key not in failed}
        rows = list(encoder.encode(list(inputs.values()))) if inputs else []
        vectors = dict(zip(inputs, rows, strict=True))
        if cache and vectors:
            # A file that changed since it was hashed must not lend its vector to the old content.
            store({key: row for key, row in vectors.items() if _key(encoder, samples[key]) == key})
        yield {**vectors, **failed}


def _read_ahead(encoder: Encoder, samples: Mapping[bytes, Any]) -> Iterator[dict[bytes, Any]]:
    """Batches of the network's inputs. Threads read the next while the caller encodes one."""
    threads = min(_MOST_THREADS, os.cpu_count() or 1) if encoder.modality == "image" else 1
    pool = ThreadPoolExecutor(threads)
    try:
        reading = (
            {key: pool.submit(_read, encoder, samples[key]) for key in keys}
            for keys in chunked(samples, encoder.batch_size)
        )
        for ready, _next in itertools.pairwise(itertools.chain(reading, [{}])):
            yield {key: future.result() for key, future in ready.items()}
    finally:
        pool.shutdown(cancel_futures=True)


def _read(encoder: Encoder, sample: Any) -> Any:
    if encoder.modality == "text":
        return encoder.read(_as_utf8(sample).decode())
    try:
        return encoder.read(open_image(sample))
    except UnreadableError as error:
        return UnreadableError(str(error))  # The traceback would keep the pixels alive.


@contextlib.contextmanager
def without_library_noise() -> Iterator[None]:
    """Pillow warns of sizes under our limit, and of odd metadata that changes no pixel.

    Filters belong to the whole process, so the calling thread sets them, around all of its workers.
    """
    with warnings.catch_warnings(), silenced("PIL"):
        warnings.filterwarnings("ignore", module=r"(PIL|torch|transformers)(\.|$)")
        yield
