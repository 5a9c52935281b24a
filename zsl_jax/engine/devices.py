"""Where runs are placed: the mesh of all devices, and how many runs fit on each."""

import collections
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from zsl_jax.contracts import as_host

RUN_AXIS = "runs"
# A CPU gains from `vmap` only while a wave stays near its cache; past that each run gets slower.
_CPU_WAVE_BYTES = 128 * 2**20
# The rest is for activations, which the estimate of a run's size cannot see.
_SHARE_OF_ACCELERATOR_MEMORY = 0.5


def run_mesh() -> Mesh:
    return jax.make_mesh((jax.device_count(),), (RUN_AXIS,), axis_types=(AxisType.Auto,))


def describe_devices() -> str:
    """Such as "4 × NVIDIA H100 on 2 hosts"."""
    kinds = collections.Counter(device.device_kind for device in jax.devices())
    devices = ", ".join(f"{count} × {kind}" for kind, count in kinds.items())
    return devices + (f" on {jax.process_count()} hosts" if jax.process_count() > 1 else "")


def runs_per_device(bytes_per_run: int, shared_bytes: int) -> int:
    """By the device's size and not its load, so that a resumed run forms the same waves."""
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        return max(1, _CPU_WAVE_BYTES // bytes_per_run)
    free = device.memory_stats()["bytes_limit"] - shared_bytes
    return max(1, int(_SHARE_OF_ACCELERATOR_MEMORY * free) // bytes_per_run)


def place(tree: Any, mesh: Mesh, *, by_run: bool) -> Any:
    """Host arrays, which every host has alike, split by run or copied to every device."""
    sharding = NamedSharding(mesh, PartitionSpec(RUN_AXIS) if by_run else PartitionSpec())

    def put(leaf: np.ndarray) -> jax.Array:
        return jax.make_array_from_callback(leaf.shape, sharding, lambda index: leaf[index])

    return jax.tree.map(put, tree)


def fetch(tree: Any) -> Any:
    """Arrays that are split by run, whole and on every host."""
    if jax.process_count() > 1:
        return multihost_utils.process_allgather(tree, tiled=True)
    return as_host(tree)
