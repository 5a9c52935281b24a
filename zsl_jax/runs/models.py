"""A model on disk: its options and classes as JSON, and its arrays as one tree."""

import base64
from pathlib import Path
from typing import Any

from zsl_jax.contracts import as_host
from zsl_jax.core.calibration import Calibration
from zsl_jax.core.scaling import Scaling
from zsl_jax.decision.thresholds import Thresholds
from zsl_jax.errors import ZslError
from zsl_jax.methods import method_class, registered
from zsl_jax.model import Model
from zsl_jax.model.examples import Examples
from zsl_jax.options import option_values, with_options
from zsl_jax.store.files import FORMAT, reading
from zsl_jax.store.older_weights import upgrade
from zsl_jax.store.records import StoredModel

_FACTS = (
    "seed",
    "feature_count",
    "spread",
    "own_share",
    "side_factors",
    "encoder",
    "encoding",
    "has_traits",
    "prompt",
)
_ARRAYS = (
    "weights",
    "descriptions",
    "seen",
    "name_vectors",
    "sample_counts",
    "seen_share",
    "unlabelled",
)
_RECORDS: dict[str, Any] = {"scaling": Scaling, "thresholds": Thresholds, "examples": Examples}


def as_stored(model: Model) -> StoredModel:
    arrays = as_host({name: getattr(model, name) for name in _ARRAYS})
    arrays |= {name: part._asdict() for name in _RECORDS if (part := getattr(model, name))}
    if model.examples:
        arrays["examples"]["previews"] = [
            {"jpeg": base64.b64encode(one).decode()} if isinstance(one, bytes) else one
            for one in model.examples.previews
        ]
    facts = {
        "format": FORMAT,
        "method": model.method.name,
        "options": option_values(model.method),
        "calibration": model.calibration._asdict(),
        **{name: getattr(model, name) for name in (*_FACTS, "feature_names", "class_names")},
    }
    return StoredModel(facts, arrays)


def as_model(stored: StoredModel, directory: Path) -> Model:
    facts, arrays = stored
    with reading(directory):
        # The name is only looked up, never imported: opening a folder must run no code from it.
        if facts["method"] not in registered():
            raise ZslError(
                f"{directory} was trained with {facts['method']!r}, which is not built in. Give "
                "the command --method my_package.module:MyMethod or, in Python, register the class."
            )
        if examples := arrays.get("examples"):
            examples["previews"] = [
                base64.b64decode(one["jpeg"]) if isinstance(one, dict) else one
                for one in examples["previews"]
            ]
        arrays |= {name: kind(**arrays[name]) for name, kind in _RECORDS.items() if name in arrays}
        _, arrays["weights"] = upgrade(facts["method"], facts["format"], {}, arrays["weights"])
        return Model(
            method=with_options(method_class(facts["method"])(), facts["options"]),
            class_names=tuple(facts["class_names"]),
            feature_names=tuple(facts.get("feature_names") or ()) or None,
            calibration=Calibration(**facts["calibration"]),
            **{name: facts[name] for name in _FACTS if name in facts},
            **arrays,
        )
