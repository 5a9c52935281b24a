"""The options and weights of a model of format 1 or 2, as today's methods read them."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

_WITH_DIAGNOSTICS = ("fclswgan", "prototypical-gan", "gaussian-transductive")


def upgrade(
    method: str, format: int, options: Mapping[str, Any], weights: dict[str, Any]
) -> tuple[Mapping[str, Any], dict[str, Any]]:
    if format == 1 and method in _WITH_DIAGNOSTICS:
        weights = _with_diagnostics_inline(weights)
    if method in ("gaussian", "gaussian-transductive"):
        weights = {"offsets": np.zeros(len(weights["means"]), np.float32)} | weights
    if method == "ensemble":
        members = {
            name: upgrade(re.sub(r"\.\d+$", "", name), format, {}, fit)[1]
            for name, fit in weights["members"].items()
        }
        weights = weights | {"members": members}
    return options, weights


def _with_diagnostics_inline(weights: dict[str, Any]) -> dict[str, Any]:
    inline = weights.get("diagnostics", {}) | weights
    if "generator" in inline:
        inline["generator"] = _with_diagnostics_inline(inline["generator"])
    return inline
