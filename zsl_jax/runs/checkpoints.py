"""Trees of arrays on disk. This is the only module that knows orbax."""

from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from zsl_jax.contracts import Tree
from zsl_jax.runs.files import reading, writing

_ARRAY = "$array"


def save_tree(directory: Path, tree: Tree) -> None:
    """Adds a numbered step, and drops the one before only once the new one is whole."""
    arrays: dict[str, np.ndarray] = {}

    def describe(leaf: Any) -> Any:
        if not isinstance(leaf, np.ndarray):
            return leaf
        name = str(len(arrays))
        # Orbax refuses an empty array, so the layout keeps its shape and one zero stands in.
        arrays[name] = leaf if leaf.size else np.zeros(1, leaf.dtype)
        return {_ARRAY: name, "shape": leaf.shape}

    layout = ocp.args.JsonSave({"tree": jax.tree.map(describe, tree)})
    items = ocp.args.Composite(layout=layout, arrays=ocp.args.StandardSave(arrays))
    with writing(directory):
        directory.mkdir(parents=True, exist_ok=True)
        with _manager(directory, max_to_keep=1, cleanup_tmp_directories=True) as manager:
            manager.save((manager.latest_step() or 0) + 1, args=items)
        # Orbax has no option to keep the user's path out of these, and only asks if they exist.
        for marker in directory.rglob("commit_success.txt"):
            marker.write_bytes(b"")


def load_tree(directory: Path) -> Tree | None:
    """The last whole save, as NumPy arrays that belong to no device."""
    if not directory.is_dir():
        return None
    items = ocp.args.Composite(layout=ocp.args.JsonRestore(), arrays=ocp.args.StandardRestore())
    with reading(directory), _manager(directory) as manager:
        if manager.latest_step() is None:
            return None
        saved = manager.restore(manager.latest_step(), args=items)

        def fill(leaf: Any) -> Any:
            if not _is_array(leaf):
                return leaf
            array = np.asarray(saved.arrays[leaf[_ARRAY]])
            return np.zeros(leaf["shape"], array.dtype) if 0 in leaf["shape"] else array

        return jax.tree.map(fill, saved.layout["tree"], is_leaf=_is_array)


def _is_array(node: Any) -> bool:
    return isinstance(node, dict) and _ARRAY in node


def _manager(directory: Path, **options: Any) -> ocp.CheckpointManager:
    # One host does all the saving, so orbax must not wait for the others.
    this_host = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=this_host, active_processes={this_host})
    return ocp.CheckpointManager(
        directory.absolute(),
        options=ocp.CheckpointManagerOptions(
            create=False, enable_async_checkpointing=False, multiprocessing_options=alone, **options
        ),
    )
