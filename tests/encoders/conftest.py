import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file

from tests.encoders.reference import random_resnet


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
def photos(tmp_path):
    """Two classes, of three and two images."""
    rng = np.random.default_rng(0)
    for name in ["007/a.png", "007/b.JPG", "007/trip/c.webp", "grey wolf/a.png", "grey wolf/b.bmp"]:
        path = tmp_path / "photos" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(5, 7, 3), dtype=np.uint8)).save(path)
    return tmp_path / "photos"
