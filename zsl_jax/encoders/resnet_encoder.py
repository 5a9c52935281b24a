"""A timm ResNet with its preprocessing."""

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

from zsl_jax.encoders.encoder import Modality
from zsl_jax.encoders.hub import ModelFiles
from zsl_jax.encoders.identity import Identity
from zsl_jax.encoders.pixels import ImageLike, open_for_network, square
from zsl_jax.encoders.resnet import ResNet
from zsl_jax.encoders.weights import SUPPORTED, read_resnet


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """The defaults are those of timm's `a1_in1k` weights."""

    size: int = 224
    crop_fraction: float = 0.95
    interpolation: str = "bicubic"
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)


class ResNetEncoder:
    modality: Modality = "image"
    text_side = None
    batch_size = 16

    def __init__(self, files: ModelFiles, identity: Identity) -> None:
        self._steps, self._identity = _preprocessing(files), identity
        named = Path(files.model)
        self._weights = named if named.is_file() else files.get("model.safetensors")
        with self._weights.open("rb") as file:
            hashed = hashlib.file_digest(file, "sha256")
        hashed.update(json.dumps(dataclasses.astuple(self._steps)).encode())
        self.identity = str(identity.with_digest(hashed))

    @functools.cached_property
    def _network(self) -> tuple[ResNet, dict[str, Any]]:
        return read_resnet(self._weights)

    @property
    def recipe(self) -> dict[str, Any]:
        steps = {**dataclasses.asdict(self._steps), "whole_frame": self._identity.whole_frame}
        return {"library": "timm", **steps, "steps": "Take the pooled features (num_classes=0)."}

    def read(self, sample: ImageLike) -> UInt8[np.ndarray, "size size 3"]:
        steps = self._steps
        image = open_for_network(sample, steps.size, self._identity.version)
        crop_fraction = None if self._identity.whole_frame else steps.crop_fraction
        return square(
            image, steps.size, crop_fraction, Image.Resampling[steps.interpolation.upper()]
        )

    def encode(self, batch: Sequence[np.ndarray]) -> Float32[np.ndarray, "images features"]:
        network, variables = self._network
        # A batch is one image or a full one, so the network compiles twice at most.
        padding = [batch[0]] * (self.batch_size - len(batch) if len(batch) > 1 else 0)
        features = _forward(network, self._steps, variables, np.stack([*batch, *padding]))
        return np.asarray(features)[: len(batch)]


@functools.partial(jax.jit, static_argnums=(0, 1))
def _forward(
    network: ResNet,
    steps: Preprocessing,
    variables: dict[str, Any],
    pixels: UInt8[Array, "images size size 3"],
) -> Float32[Array, "images features"]:
    mean, std = jnp.array([steps.mean, steps.std], jnp.float32).reshape(2, 1, 1, 1, 3)
    return jnp.asarray(network.apply(variables, (pixels.astype(jnp.float32) / 255 - mean) / std))


def _preprocessing(files: ModelFiles) -> Preprocessing:
    if not (config := files.settings("config.json")):
        return Preprocessing()
    try:
        architecture, given = str(config["architecture"]), config["pretrained_cfg"]
        steps = Preprocessing(
            size=int(given["input_size"][-1]),
            crop_fraction=float(given["crop_pct"]),
            interpolation=Image.Resampling[str(given["interpolation"]).upper()].name.lower(),
            mean=tuple(given["mean"]),
            std=tuple(given["std"]),
        )
    except (ValueError, LookupError, TypeError) as error:
        raise files.refusal(f"not timm's config.json: {error!r}. {SUPPORTED}") from error
    # Some relatives, such as resnetblur50, have the same tensors and compute something else.
    if not re.fullmatch(r"resnet\d+", architecture):
        raise files.refusal(f"the architecture {architecture!r} is not supported. {SUPPORTED}")
    return steps
