"""The exported graph in onnxruntime, against the model itself, on every sample."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import zsl_jax
from zsl_jax import Dataset
from zsl_jax.encoders.extras import import_extra

# How well the network is trained does not matter here.
_METHODS = {"fused": ({}, None), "prototypical": ({"epochs": 10}, 1)}


def table(data: Dataset, seeds: int) -> Iterator[list[str]]:
    yield ["Data", "Method", "Largest difference", "Same first class", "model.onnx, MB"]
    features = data.features.astype(np.float32)
    for method, (options, folds) in _METHODS.items():
        run, pairs = zsl_jax.train(data, method, options, folds=folds, seeds=seeds), []
        for model in map(run.model, run.results["seeds"]):
            with tempfile.TemporaryDirectory() as folder:
                zsl_jax.export(model, folder)
                graph = Path(folder, "model.onnx").read_bytes()
            session = import_extra("onnxruntime").InferenceSession(graph)
            pairs.append(
                [model.probabilities(features), session.run(None, {"features": features})[0]]
            )
        ours, theirs = np.swapaxes(pairs, 0, 1)
        same = 100 * np.mean(ours.argmax(axis=2) == theirs.argmax(axis=2))
        cells = f"{np.abs(ours - theirs).max():.6f}", f"{same:.2f}", f"{len(graph) / 1e6:.1f}"
        yield [data.name, f"`{method}`", *cells]
