"""A ResNet and its variables, from a safetensors file with timm's names."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jaxtyping import Float32

from zsl_jax.encoders.extras import import_extra
from zsl_jax.encoders.resnet import ResNet
from zsl_jax.errors import ZslError

Tensors = Mapping[str, Float32[np.ndarray, "..."]]

SUPPORTED = "Plain ResNets work, such as timm/resnet18.a1_in1k and timm/resnet50.a1_in1k."
_TORCH_NAMES = {
    "kernel": "weight",
    "scale": "weight",
    "bias": "bias",
    "mean": "running_mean",
    "var": "running_var",
}


def read_resnet(path: Path) -> tuple[ResNet, dict[str, Any]]:
    """The network that the tensors spell out. One tensor too many or too few is an error."""
    tensors = _read_tensors(path)
    network = _network_of(path, tensors)
    image = jax.ShapeDtypeStruct((1, 32, 32, 3), jnp.float32)
    wanted = traverse_util.flatten_dict(jax.eval_shape(network.init, jax.random.key(0), image))
    shapes = {_torch_name(place): leaf.shape for place, leaf in wanted.items()}
    found = {name: tensor.shape for name, tensor in tensors.items()}
    if misfits := set(shapes.items()) ^ set(found.items()):
        raise _not_a_resnet(path, min(misfits)[0])
    variables = {place: jnp.asarray(tensors[_torch_name(place)]) for place in wanted}
    return network, traverse_util.unflatten_dict(variables)


def _read_tensors(path: Path) -> Tensors:
    """All but the classifier, with kernels in Flax's order of axes."""
    safetensors = import_extra("safetensors")
    try:
        stored = import_extra("safetensors.numpy").load_file(path)
    except (safetensors.SafetensorError, OSError) as error:
        raise ZslError(
            f"{path}: can't be read as a safetensors file ({error}). Give a model.safetensors: "
            ".pth and .bin files are pickles, which can run code, and are never opened."
        ) from error
    return {
        name: (tensor.transpose(2, 3, 1, 0) if tensor.ndim == 4 else tensor).astype(np.float32)
        for name, tensor in stored.items()
        if not name.startswith("fc.") and not name.endswith("num_batches_tracked")
    }


def _network_of(path: Path, tensors: Tensors) -> ResNet:
    for name in ("conv1.weight", "layer4.0.conv1.weight"):
        if name not in tensors:
            raise _not_a_resnet(path, name)
    blocks = [name.partition(".")[0] for name in tensors if name.endswith(".conv1.weight")]
    return ResNet(
        depths=tuple(blocks.count(f"layer{stage}") for stage in (1, 2, 3, 4)),
        bottleneck="layer1.0.conv3.weight" in tensors,
        width=tensors["conv1.weight"].shape[-1],
    )


def _torch_name(place: tuple[str, ...]) -> str:
    _collection, *modules, leaf = place
    return ".".join([*modules, _TORCH_NAMES[leaf]])


def _not_a_resnet(path: Path, tensor: str) -> ZslError:
    return ZslError(
        f"{path}: not a ResNet in timm's layout; the tensor {tensor!r} is missing, extra or of "
        f"another shape. {SUPPORTED}"
    )
