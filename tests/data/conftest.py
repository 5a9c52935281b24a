import os
from pathlib import Path

import numpy as np
import pytest
import scipy.io

CLASSES = """\
class,mass,length,flies,colour
grey wolf,42000,1.25,no,grey
Émeu,36500.5,1.6,no,brown
007,1250,0.455,yes,brown
NA,18.5,-0.12,yes,grey
"hare, arctic",4100,0.6,no,brown
gull,950,0.5,yes,grey
"""
SAMPLES = """\
id,class,split,f1,f2
a1,grey wolf,train,0.5,1234.5
a2,Émeu,train,1.25,2
a3,007,train,0.75,15000
a4,NA,train,-2.5,3.125
a5,"hare, arctic",train,0.1,0.2
a6,gull,test,7.5,8
a7,,,1.5,2.5
a8,grey wolf,test,0.25,0.5
"""


@pytest.fixture
def tables(tmp_path):
    """A table folder in which only the gull is unseen."""
    folder = tmp_path / "tables"
    folder.mkdir()
    (folder / "classes.csv").write_text(CLASSES, encoding="utf-8")
    (folder / "samples.csv").write_text(SAMPLES, encoding="utf-8")
    return folder


@pytest.fixture
def edit():
    def replace(path, old, new):
        text = path.read_text(encoding="utf-8")
        assert old in text
        path.write_text(text.replace(old, new), encoding="utf-8")

    return replace


@pytest.fixture
def arrays():
    """Five classes of seven samples, of which the last class is unseen."""
    random = np.random.default_rng(0)
    labels = np.arange(35) % 5
    return {
        "features": random.normal(size=(35, 3)).astype(np.float32),
        "labels": labels,
        "descriptions": random.normal(size=(5, 4)).astype(np.float32),
        "class_names": np.array(["wolf", "émeu", "007", "=cat", "ant"]),
        "split": np.where((labels == 4) | (np.arange(35) >= 30), "test", "train"),
    }


@pytest.fixture
def npz(tmp_path, arrays):
    """Saves `arrays` with some changed, or left out where the change is None."""

    def save(**changes):
        parts = {key: part for key, part in (arrays | changes).items() if part is not None}
        np.savez(tmp_path / "data.npz", **parts)
        return tmp_path / "data.npz"

    return save


@pytest.fixture
def benchmark(tmp_path, arrays):
    """The same as a benchmark folder, with the first release's val_loc."""

    def save(write=scipy.io.savemat, **changes):
        labels, test = arrays["labels"], arrays["split"] == "test"
        masks = {
            "trainval_loc": ~test,
            "test_seen_loc": test & (labels < 4),
            "test_unseen_loc": labels == 4,
            "val_loc": labels == 2,
        }
        parts = {key: np.flatnonzero(mask).astype("u1")[:, None] + 1 for key, mask in masks.items()}
        parts |= {
            "att": arrays["descriptions"].T.astype(float),
            "allclasses_names": arrays["class_names"].astype(object),
            "features": arrays["features"].T.astype(float),
            "labels": labels.astype("u1")[:, None] + 1,
        }
        parts = {key: part for key, part in (parts | changes).items() if part is not None}
        folder = tmp_path / "bench"
        folder.mkdir(exist_ok=True)
        write(folder / "res101.mat", {key: parts.pop(key) for key in ("features", "labels")})
        write(folder / "att_splits.mat", parts)
        return folder

    return save


@pytest.fixture
def real_data():
    if "ZSL_TEST_DATA" not in os.environ:
        pytest.skip("ZSL_TEST_DATA is not set")
    return Path(os.environ["ZSL_TEST_DATA"])
