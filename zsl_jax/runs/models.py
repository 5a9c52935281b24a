"""A model on disk: its options and classes as JSON, and its arrays as one tree."""

from pathlib import Path
from typing import Any

from zsl_jax.contracts import as_host
from zsl_jax.core.calibration import Calibration
from zsl_jax.core.scaling import Scaling
from zsl_jax.errors import ZslError
from zsl_jax.methods import method_class, registered
from zsl_jax.model import Model
from zsl_jax.options import option_values, with_options
from zsl_jax.runs.checkpoints import load_orbax_tree, load_tree, save_tree
from zsl_jax.runs.files import FORMAT, read_versioned_json, reading, write_json


def save_model(directory: Path, model: Model) -> None:
    arrays: dict[str, Any] = {
        "weights": model.weights,
        "descriptions": model.descriptions,
        "seen": model.seen,
    }
    arrays["scaling"] = model.scaling and model.scaling._asdict()
    save_tree(directory / "arrays.npz", as_host(arrays))
    facts = {
        "format": FORMAT,
        "method": model.method.name,
        "options": option_values(model.method),
        "seed": model.seed,
        "feature_count": model.feature_count,
        "calibration": model.calibration._asdict(),
        "spread": model.spread,
        "own_share": model.own_share,
        "encoder": model.encoder,
        "encoding": model.encoding,
        "feature_names": model.feature_names,
        "class_names": model.class_names,
    }
    write_json(directory / "model.json", facts)


def read_model(directory: Path) -> Model:
    facts = read_versioned_json(directory / "model.json")
    with reading(directory):
        # The name is only looked up, never imported: opening a folder must run no code from it.
        if facts["method"] not in registered():
            raise ZslError(
                f"{directory} was trained with {facts['method']!r}, which is not built in. Give "
                "the command --method my_package.module:MyMethod or, in Python, register the class."
            )
        is_first = facts["format"] == 1
        arrays = (
            load_orbax_tree(directory / "arrays")
            if is_first
            else load_tree(directory / "arrays.npz")
        )
        if arrays.get("scaling"):
            arrays["scaling"] = Scaling(**arrays["scaling"])
        return Model(
            method=with_options(method_class(facts["method"])(), facts["options"]),
            class_names=tuple(facts["class_names"]),
            feature_names=tuple(facts.get("feature_names") or ()) or None,
            own_share=facts.get("own_share", 0.0),
            calibration=Calibration(**facts["calibration"]),
            **{
                key: facts[key]
                for key in ("seed", "feature_count", "spread", "encoder", "encoding")
            },
            **arrays,
        )
