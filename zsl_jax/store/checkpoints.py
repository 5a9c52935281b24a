"""Trees of arrays on disk: one `.npz` file each, which holds the tree's layout as JSON too."""

import json
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from zsl_jax.contracts import Tree
from zsl_jax.store.files import reading, whole_file

_ARRAY = "$array"


def save_tree(path: Path, tree: Tree) -> None:
    """The file before it stands until the new one is whole."""
    arrays: dict[str, Any] = {}

    def describe(leaf: Any) -> Any:
        if not isinstance(leaf, np.ndarray):
            return leaf
        arrays[name := str(len(arrays))] = leaf
        return {_ARRAY: name, "dtype": leaf.dtype.name}

    layout = json.dumps(jax.tree.map(describe, tree)).encode()
    with whole_file(path) as file:
        np.savez(file, allow_pickle=False, layout=np.frombuffer(layout, np.uint8), **arrays)


def load_tree(path: Path) -> Tree:
    """As NumPy arrays, which belong to no device."""
    with reading(path), np.load(path) as saved:
        return _filled(json.loads(saved["layout"].tobytes()), saved)


def load_orbax_tree(directory: Path) -> Tree:
    """The arrays of a model in format 1."""
    import orbax.checkpoint as ocp  # slow to import

    # Orbax takes [ ] and \ in a path for syntax, so it gets a copy under a plain name.
    with reading(directory), tempfile.TemporaryDirectory() as scratch:
        step = shutil.copytree(directory / "1", Path(scratch, "1"), copy_function=shutil.copyfile)
        with ocp.StandardCheckpointer() as checkpointer:
            arrays = checkpointer.restore(step / "arrays")
        return _filled(json.loads((step / "layout" / "metadata").read_bytes())["tree"], arrays)


def _filled(layout: Tree, arrays: Mapping[str, Any]) -> Tree:
    def is_array(node: Any) -> bool:
        return isinstance(node, dict) and _ARRAY in node

    def fill(leaf: Any) -> Any:
        if not is_array(leaf):
            return leaf
        array = np.asarray(arrays[leaf[_ARRAY]])
        if 0 in leaf.get("shape", ()):  # format 1 has one zero in place of an empty array
            return np.zeros(leaf["shape"], array.dtype)
        # NumPy saves bfloat16 as bare bytes.
        return array.view(leaf["dtype"]) if array.dtype.kind == "V" else array

    return jax.tree.map(fill, layout, is_leaf=is_array)
