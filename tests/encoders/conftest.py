import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from huggingface_hub import constants
from PIL import Image
from safetensors.numpy import save_file

from tests.encoders.paints import Paints
from tests.encoders.reference import random_resnet
from zsl_jax.encoders.cache import cache_file
from zsl_jax.encoders.extras import import_extra


@pytest.fixture(autouse=True)
def feature_cache(tmp_path_factory, monkeypatch):
    """Each test starts with an empty cache of its own. This is its file."""
    monkeypatch.setenv("ZSL_FEATURE_CACHE", str(tmp_path_factory.mktemp("features")))
    # Whatever the processor, so that the tolerances hold.
    monkeypatch.setenv("ZSL_ENCODER_PRECISION", "float32")
    return cache_file()


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data. Tests that download a model ask for it too."""
    if not (folder := os.environ.get("ZSL_TEST_DATA")):
        pytest.skip("ZSL_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "tiny.safetensors"
    save_file(random_resnet(), path)
    return path


@pytest.fixture
def paints(tmp_path, monkeypatch):
    """The stand-in for SigLIP, and a working directory with `species.txt`."""
    return Paints.install(tmp_path, monkeypatch)


@pytest.fixture
def photos(tmp_path):
    """Two classes, of three and two images."""
    rng = np.random.default_rng(0)
    for name in ["007/a.png", "007/b.JPG", "007/trip/c.webp", "grey wolf/a.png", "grey wolf/b.bmp"]:
        path = tmp_path / "photos" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(5, 7, 3), dtype=np.uint8)).save(path)
    return tmp_path / "photos"


@pytest.fixture
def hub_cache(tmp_path, monkeypatch):
    """Puts a folder in the hub's cache as the main branch of a repository. The hub is offline."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)

    def publish(folder, name, commit="a" * 40):
        repository = tmp_path / "hub" / f"models--{name.replace('/', '--')}"
        snapshot = shutil.copytree(folder, repository / "snapshots" / commit)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs/main").write_text(commit)
        return snapshot

    return publish


VOCABULARY = ["[UNK]", "[CLS]", "[SEP]", "striped", "horse", "grey", "dog"]


class OneHotSession:
    """Stands in for the network: a token's state is its one-hot, so a description counts words."""

    def __init__(self, path, options, providers):
        pass

    def get_inputs(self):
        return [SimpleNamespace(name="input_ids")]

    def get_outputs(self):
        return [SimpleNamespace(name="last_hidden_state")]

    def run(self, outputs, inputs):
        assert inputs["input_ids"].shape[1] <= 256
        return [np.eye(len(VOCABULARY), dtype=np.float32)[inputs["input_ids"]]]


@pytest.fixture
def word_counter(tmp_path, monkeypatch):
    """A model folder whose tokenizer, like the default's, asks for a cut and for padding."""
    tokenizer = {
        "version": "1.0",
        "truncation": {
            "direction": "Right",
            "max_length": 8,
            "strategy": "LongestFirst",
            "stride": 0,
        },
        "padding": {
            "strategy": {"Fixed": 8},
            "direction": "Right",
            "pad_id": 0,
            "pad_type_id": 0,
            "pad_token": "[UNK]",
        },
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {
            "type": "WordLevel",
            "vocab": {word: place for place, word in enumerate(VOCABULARY)},
            "unk_token": "[UNK]",
        },
    }
    (tmp_path / "model/onnx").mkdir(parents=True)
    (tmp_path / "model/onnx/model.onnx").touch()
    (tmp_path / "model/1_Pooling").mkdir()
    (tmp_path / "model/1_Pooling/config.json").write_text('{"pooling_mode": "mean"}')
    (tmp_path / "model/tokenizer.json").write_text(json.dumps(tokenizer))
    monkeypatch.setattr(import_extra("onnxruntime"), "InferenceSession", OneHotSession)
    return tmp_path / "model"
