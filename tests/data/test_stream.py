import tracemalloc

import numpy as np
import pytest
import scipy.io

from zsl_jax import load
from zsl_jax.data import save
from zsl_jax.data.io.dispatch import open_samples
from zsl_jax.data.io.reader import Request
from zsl_jax.errors import ZslError, ZslWarning

FEATURES = np.arange(21, dtype=np.float32).reshape(7, 3) / 4
WRITERS = {
    "c.npy": lambda path: np.save(path, FEATURES.astype(">f8")),
    "f.npy": lambda path: np.save(path, np.asfortranarray(FEATURES)),
    "c.npz": lambda path: np.savez_compressed(path, features=FEATURES),
    "f.npz": lambda path: np.savez(path, features=np.asfortranarray(FEATURES)),
    "unnamed.npz": lambda path: np.savez(path, FEATURES),
    "columns.mat": lambda path: scipy.io.savemat(path, {"features": FEATURES.T}),
    "rows.mat": lambda path: scipy.io.savemat(path, {"features": FEATURES}),
    "named.csv": lambda path: np.savetxt(path, FEATURES, "%g", ";", header="Title\na;b;c"),
    "pandas.csv": lambda path: np.savetxt(path, FEATURES, "%g", ",", header="0,1,2", comments=""),
}


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr("zsl_jax.data.arrays._MOST_ROWS", 3)


def batches(path, width=None):
    return list(open_samples(path, Request(labelled=False, width=width)).batches())


def whole(path, width=None):
    parts = batches(path, width)
    assert all(part.contents.dtype == np.float32 and len(part) == 3 for part in parts[:-1])
    ids = tuple(name for part in parts for name in part.ids)
    return ids, np.concatenate([part.contents for part in parts]).tolist()


@pytest.mark.parametrize("name", WRITERS)
def test_every_file_of_features(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert whole(tmp_path / name, 3) == (tuple("0123456"), FEATURES.tolist())


def test_a_table_without_a_header_loses_no_row(tmp_path):
    np.savetxt(tmp_path / "t.csv", FEATURES, delimiter=",")
    with pytest.warns(ZslWarning, match="no header"):
        assert whole(tmp_path / "t.csv")[1] == FEATURES.tolist()


@pytest.mark.parametrize("name", ["out.npz", "out", "benchmark"])
def test_data_streams_with_its_ids_and_encoder(npz, tmp_path, name):
    data = load(npz(ids=[f"={n}.jpg" for n in range(35)], encoder="resnet18"))
    save(data, tmp_path / name, as_benchmark=name == "benchmark")
    assert batches(tmp_path / name)[-1].encoder == "resnet18"
    assert whole(tmp_path / name) == (data.ids, data.features.tolist())


def test_a_folder_of_tables_streams(tables):
    data = load(tables)
    assert whole(tables) == (data.ids, data.features.tolist())


def test_a_late_nan_is_named_by_its_row(tmp_path):
    np.save(tmp_path / "f.npy", np.where(FEATURES == 4, np.nan, FEATURES))
    with pytest.raises(ZslError, match=r"f\.npy.*NaN in row 5, column 1"):
        whole(tmp_path / "f.npy")


def test_an_archive_is_never_whole_in_memory(tmp_path, monkeypatch):
    monkeypatch.undo()
    features = np.ones((100_000, 64), np.float32)
    np.savez(tmp_path / "f.npz", features=features, ids=np.arange(100_000).astype(str))
    tracemalloc.start()
    rows = sum(map(len, open_samples(tmp_path / "f.npz", Request(labelled=False)).batches()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows == 100_000
    assert peak < features.nbytes / 3
