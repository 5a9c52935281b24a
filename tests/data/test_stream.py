import tracemalloc

import numpy as np
import pytest
import scipy.io

from zsl_jax.data import load, save
from zsl_jax.data.io.contents import Request
from zsl_jax.data.io.dispatch import holds_features, open_features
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


def whole(stream):
    ids, batches = zip(*stream.batches(3), strict=True)
    assert all(batch.dtype == np.float32 and len(batch) == 3 for batch in batches[:-1])
    return tuple(name for part in ids for name in part), np.concatenate(batches).tolist()


@pytest.mark.parametrize("name", WRITERS)
def test_every_file_of_features(tmp_path, name):
    WRITERS[name](tmp_path / name)
    stream = open_features(tmp_path / name, Request(width=3))
    assert (stream.width, stream.encoder) == (3, None)
    assert whole(stream) == (tuple("0123456"), FEATURES.tolist())


def test_a_table_without_a_header_loses_no_row(tmp_path):
    np.savetxt(tmp_path / "t.csv", FEATURES, delimiter=",")
    with pytest.warns(ZslWarning, match="no header"):
        assert whole(open_features(tmp_path / "t.csv", Request()))[1] == FEATURES.tolist()


@pytest.mark.parametrize("name", ["out.npz", "out", "benchmark"])
def test_data_streams_with_its_ids_and_encoder(npz, tmp_path, name):
    data = load(npz(ids=[f"={n}.jpg" for n in range(35)], encoder="resnet18"))
    save(data, tmp_path / name, as_benchmark=name == "benchmark")
    stream = open_features(tmp_path / name, Request())
    assert (stream.encoder, stream.rows) == ("resnet18", 35)
    assert whole(stream) == (data.ids, data.features.tolist())


def test_a_folder_of_tables_streams_and_one_of_images_does_not(tables, tmp_path):
    data = load(tables)
    assert whole(open_features(tables, Request())) == (data.ids, data.features.tolist())
    assert (holds_features(tables), holds_features(tmp_path)) == (True, False)


def test_a_late_nan_is_named_by_its_row(tmp_path):
    np.save(tmp_path / "f.npy", np.where(FEATURES == 4, np.nan, FEATURES))
    with pytest.raises(ZslError, match=r"f\.npy.*NaN in row 5, column 1"):
        whole(open_features(tmp_path / "f.npy", Request()))


def test_an_archive_is_never_whole_in_memory(tmp_path):
    features = np.ones((100_000, 64), np.float32)
    np.savez(tmp_path / "f.npz", features=features, ids=np.arange(100_000).astype(str))
    tracemalloc.start()
    rows = sum(len(ids) for ids, _ in open_features(tmp_path / "f.npz", Request()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows == 100_000
    assert peak < features.nbytes / 3
