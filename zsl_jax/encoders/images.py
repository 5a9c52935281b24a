"""Folders of images to features, in batches."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float32, UInt8

from zsl_jax.contracts import Progress, no_progress
from zsl_jax.encoders.encoder import Encoder
from zsl_jax.encoders.folders import ImageFile, list_images, list_labelled_images
from zsl_jax.encoders.resnet_encoder import load_encoder, recall_encoder
from zsl_jax.errors import ZslError, warn
from zsl_jax.files import check_output, replacing

DEFAULT_MODEL = "timm/resnet50.a1_in1k"
BATCH_SIZE = 16


@dataclasses.dataclass(frozen=True, eq=False)
class ImageFeatures:
    """A row per image. `ids` are relative paths, and an unlabelled image's label is ""."""

    features: Float32[np.ndarray, "images features"]
    labels: tuple[str, ...]
    ids: tuple[str, ...]
    encoder: str


def embed_images(
    folder: str | Path,
    out: str | Path | None = None,
    *,
    unlabelled: str | Path | None = None,
    model: str | Path = DEFAULT_MODEL,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> ImageFeatures:
    """Encode a folder that has a subfolder per class, and write the `.npz` file `out` if given.

    `unlabelled` is a folder of images with no class. `model` is a timm ResNet: its name on the
    hub, or a local safetensors file. An unreadable image is skipped with a `ZslWarning`.
    """
    if out is not None:
        check_output(Path(out), ".npz", overwrite=overwrite)
    files = list_labelled_images(Path(folder), None if unlabelled is None else Path(unlabelled))
    encoder = load_encoder(model, progress)
    batches = list(_encode(encoder, Path(folder), files, progress))
    result = ImageFeatures(
        features=np.concatenate([features for _, features in batches]),
        labels=tuple(file.label for batch, _ in batches for file in batch),
        ids=tuple(file.id for batch, _ in batches for file in batch),
        encoder=encoder.identity,
    )
    if out is not None:
        with replacing(Path(out)) as scratch:
            np.savez(scratch, allow_pickle=False, **vars(result))
    return result


def stream_images(
    path: str | Path,
    encoder: str | None,
    *,
    weights: str | Path | None = None,
    progress: Progress = no_progress,
) -> Iterator[tuple[list[str], Float32[np.ndarray, "_images features"]]]:
    """Batches of ids and features, for one image or for a folder of them, flat or nested.

    `encoder` is the string that `embed_images` stored. `weights` is a local copy of its weights,
    which is needed if they never came from the hub. Other weights are refused.
    """
    path = Path(path)
    if not path.exists():
        raise ZslError(f"{path}: no such image or folder.")
    recalled = recall_encoder(encoder, weights, progress)
    if not path.is_dir():
        return iter([([path.name], recalled.encode([recalled.read(path)]))])
    batches = _encode(recalled, path, list_images(path, root=path), progress)
    return (([file.id for file in batch], features) for batch, features in batches)


def _encode(
    encoder: Encoder, folder: Path, files: Sequence[ImageFile], progress: Progress
) -> Iterator[tuple[list[ImageFile], Float32[np.ndarray, "_images features"]]]:
    size, any_read = min(BATCH_SIZE, len(files)), False
    progress("Encoding images", 0, len(files))
    for start in range(0, len(files), size):
        if readable := dict(_read(encoder, files[start : start + size])):
            any_read = True
            pixels = list(readable.values())
            # Every batch has one shape, so the network compiles once.
            padded = pixels + pixels[:1] * (size - len(pixels))
            yield list(readable), encoder.encode(padded)[: len(pixels)]
        progress("Encoding images", min(start + size, len(files)), len(files))
    if not any_read:
        raise ZslError(f"{folder}: none of its images can be read. The warnings give the causes.")


def _read(
    encoder: Encoder, files: Sequence[ImageFile]
) -> Iterator[tuple[ImageFile, UInt8[np.ndarray, "size size 3"]]]:
    for file in files:
        try:
            yield file, encoder.read(Path(file.path))
        except ZslError as error:
            warn(f"Skipped {error}")
