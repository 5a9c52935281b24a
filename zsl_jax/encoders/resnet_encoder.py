"""A ResNet with its preprocessing, and the string by which features and models remember it."""

import dataclasses
import functools
import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float32, UInt8
from PIL import Image

from zsl_jax.contracts import Progress
from zsl_jax.encoders.hub import download, model_file
from zsl_jax.encoders.pixels import read_square
from zsl_jax.encoders.resnet import ResNet
from zsl_jax.encoders.weights import SUPPORTED, read_resnet
from zsl_jax.errors import ZslError, argument

# Stands where a repository's name would. A file's name says nothing sure about its weights.
_LOCAL = "file"
_SEPARATOR = "@sha256:"


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """The defaults are those of timm's `a1_in1k` weights."""

    size: int = 224
    crop_fraction: float = 0.95
    interpolation: str = "bicubic"
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)


@dataclasses.dataclass(frozen=True, eq=False)
class ResNetEncoder:
    source: str
    digest: str
    network: ResNet
    variables: dict[str, Any]
    preprocessing: Preprocessing

    @property
    def identity(self) -> str:
        return f"{self.source}{_SEPARATOR}{self.digest}"

    def read(self, path: Path) -> UInt8[np.ndarray, "size size 3"]:
        steps = self.preprocessing
        resampling = Image.Resampling[steps.interpolation.upper()]
        return read_square(path, steps.size, steps.crop_fraction, resampling)

    def encode(self, batch: Sequence[np.ndarray]) -> Float32[np.ndarray, "images features"]:
        features = _forward(self.network, self.preprocessing, self.variables, np.stack(batch))
        return np.asarray(features)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _forward(
    network: ResNet,
    steps: Preprocessing,
    variables: dict[str, Any],
    pixels: UInt8[Array, "images size size 3"],
) -> Float32[Array, "images features"]:
    mean, std = jnp.array([steps.mean, steps.std], jnp.float32).reshape(2, 1, 1, 1, 3)
    return jnp.asarray(network.apply(variables, (pixels.astype(jnp.float32) / 255 - mean) / std))


def load_encoder(model: str | Path, progress: Progress) -> ResNetEncoder:
    """From a safetensors file, a folder with a `model.safetensors`, or a hub repository."""
    path = Path(model)
    if path.is_dir():
        path = model_file(str(model), "model.safetensors", progress)
    if path.is_file():
        config = path.with_name("config.json")
        steps = _read_preprocessing(config) if config.is_file() else Preprocessing()
        return _assemble(_LOCAL, path, steps)
    if isinstance(model, Path) or model.count("/") != 1 or path.suffix == ".safetensors":
        raise ZslError(f"{model}: no such file, and not the name of a hub model. {SUPPORTED}")
    return _from_hub(model, progress)


def recall_encoder(
    identity: str | None, weights: str | Path | None, progress: Progress
) -> ResNetEncoder:
    """The very encoder that `identity` names; any other would give wrong predictions silently."""
    source, _, digest = (identity or "").partition(_SEPARATOR)
    if not digest:
        raise ZslError(
            "This model's features did not come from `zsl embed images`, so it can't take images. "
            "Give it features, made in the same way as those that it was trained on."
        )
    if weights is None and source == _LOCAL:
        raise ZslError(
            f"This model's features came from a local weights file ({identity}). "
            f"Give the same file again, with {argument('--weights FILE')}."
        )
    encoder = _from_hub(source, progress) if weights is None else load_encoder(weights, progress)
    if encoder.digest != digest:
        raise ZslError(
            f"{weights or source}: these weights or their config.json are not those that made the "
            f"model's features ({encoder.identity}, against {identity}). Give the original files."
        )
    return encoder


def _from_hub(repository: str, progress: Progress) -> ResNetEncoder:
    steps = _read_preprocessing(download(repository, "config.json", progress))
    return _assemble(repository, download(repository, "model.safetensors", progress), steps)


def _assemble(source: str, weights: Path, steps: Preprocessing) -> ResNetEncoder:
    network, variables = read_resnet(weights)
    with weights.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(json.dumps(dataclasses.astuple(steps)).encode())
    return ResNetEncoder(source, digest.hexdigest()[:16], network, variables, steps)


def _read_preprocessing(path: Path) -> Preprocessing:
    try:
        config = json.loads(path.read_bytes())
        architecture, given = str(config["architecture"]), config["pretrained_cfg"]
        steps = Preprocessing(
            size=int(given["input_size"][-1]),
            crop_fraction=float(given["crop_pct"]),
            interpolation=Image.Resampling[str(given["interpolation"]).upper()].name.lower(),
            mean=tuple(given["mean"]),
            std=tuple(given["std"]),
        )
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise ZslError(
            f"{path}: not the config.json of a timm model ({error!r}). {SUPPORTED}"
        ) from error
    # Some relatives, such as resnetblur50, have the same tensors and compute something else.
    if not re.fullmatch(r"resnet\d+", architecture):
        raise ZslError(f"{path}: the architecture {architecture!r} is not supported. {SUPPORTED}")
    return steps
