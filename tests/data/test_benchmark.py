import shutil
import warnings

import h5py
import numpy as np
import pytest
import scipy.io

from zsl_jax import load
from zsl_jax.data import Dataset
from zsl_jax.data.names import read_class_list
from zsl_jax.errors import ZslError, ZslWarning

pytestmark = pytest.mark.filterwarnings("error::zsl_jax.errors.ZslWarning")


def write_v73(path, variables):
    """As MATLAB does: HDF5 behind a text header, axes reversed, cells as references."""

    def put(file, name, array, kind):
        dataset = file.create_dataset(name, data=array.T)
        dataset.attrs["MATLAB_class"] = np.bytes_(kind)
        return dataset.ref

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in variables.items():
            if array.dtype == object:
                codes = [np.array([list(map(ord, text))], "u2") for text in array]
                cells = [[put(file, f"#refs#/{n}", text, "char")] for n, text in enumerate(codes)]
                put(file, name, np.array(cells, dtype=h5py.ref_dtype), "cell")
            else:
                put(file, name, array, "double" if array.dtype == float else array.dtype.name)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


@pytest.mark.parametrize("write", [scipy.io.savemat, write_v73])
def test_both_matlab_versions(benchmark, arrays, write):
    data, expected = load(benchmark(write)), Dataset.from_arrays(**arrays)
    for field in ("features", "labels", "descriptions", "class_names", "train_rows", "test_rows"):
        np.testing.assert_array_equal(getattr(data, field), getattr(expected, field))
    assert data.validation_classes.tolist() == [2]


@pytest.mark.parametrize("write", [scipy.io.savemat, write_v73])
def test_axes_of_length_one_survive(benchmark, write):
    data = load(benchmark(write, features=np.ones((1, 35)), att=np.ones((1, 5))))
    assert (data.features.shape, data.descriptions.shape) == ((35, 1), (5, 1))


def test_no_names_and_no_validation_split(benchmark):
    data = load(benchmark(allclasses_names=None, val_loc=None))
    assert (data.class_names, data.validation_classes) == (tuple("12345"), None)


def test_no_seen_test_samples(benchmark):
    with pytest.warns(ZslWarning, match="no test_seen_loc, and 4 samples are in no split"):
        data = load(benchmark(test_seen_loc=None))
    assert set(data.labels[data.test_rows]) == {4}


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize(("classes", "width"), [(20, 6), (20, 24), (20, 20), (22, 24)])
def test_att_is_read_whichever_way_it_lies(benchmark, tmp_path, classes, width, named, turn):
    if turn is np.asarray:
        warnings.filterwarnings("ignore", ".*is read with a row for each class")
    random, labels = np.random.default_rng(0), np.arange(100) % 20
    att = random.random((classes, width)).astype("f4")
    parts = {
        "att": turn(att),
        "allclasses_names": np.arange(1, classes + 1).astype(str).astype(object) if named else None,
        "features": (att[labels] @ random.normal(size=(width, 30))).T,
        "labels": labels + 1,
        "trainval_loc": np.flatnonzero(labels < 15) + 1,
        "test_unseen_loc": np.flatnonzero(labels >= 15) + 1,
    }
    folder = benchmark(**parts, test_seen_loc=None, val_loc=None)
    np.testing.assert_array_equal(load(folder).descriptions, att)
    scipy.io.savemat(tmp_path / "w.mat", {"att": turn(2 * att)})
    np.testing.assert_array_equal(load(folder, classes=tmp_path / "w.mat").descriptions, 2 * att)


def test_a_square_att_that_nothing_decides_is_reported(benchmark):
    with pytest.warns(ZslWarning, match="'att' is 5 x 5, and is read with a column for each"):
        assert load(benchmark(att=np.tri(5))).descriptions[0].all()


def test_a_sample_in_both_splits_is_not_trained_on(benchmark):
    with pytest.warns(ZslWarning, match="trainval_loc and test_seen_loc overlap in 2 samples"):
        data = load(benchmark(test_seen_loc=np.array([1, 2, 31])))
    assert data.train_rows[0] == 2
    assert {0, 1} <= set(data.test_rows)


def test_an_unseen_class_with_training_samples_is_reported(benchmark):
    with pytest.warns(ZslWarning, match="classes 'wolf', which count as seen"):
        load(benchmark(test_unseen_loc=np.array([5, 31]), test_seen_loc=np.array([32])))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"att": None}, "att_splits.mat has no 'att'"),
        ({"trainval_loc": np.array([0, 1])}, "trainval_loc holds 0.*from 1 to 35"),
        ({"test_seen_loc": np.array([36])}, "test_seen_loc holds 36"),
        ({"labels": np.full(35, 6)}, "res101.mat: labels holds 6"),
        ({"features": np.ones((3, 34))}, "res101.mat: features are 3 x 34"),
        ({"att": np.full((4, 5), np.nan)}, "'att' hold NaN"),
    ],
)
def test_bad_files_are_named_with_their_cause(benchmark, changes, message):
    with pytest.raises(ZslError, match=message):
        load(benchmark(**changes))


def test_finding_the_features(benchmark):
    folder = benchmark()
    expected = load(folder).sha256
    (folder / "res101.mat").rename(folder / "vit.mat")
    assert load(folder).sha256 == expected
    shutil.copy(folder / "vit.mat", folder / "clip.mat")
    with pytest.raises(ZslError, match="several feature files"):
        load(folder)
    assert load(folder, features="clip.mat").sha256 == expected
    (folder / "clip.mat").write_bytes((folder / "vit.mat").read_bytes()[:400])
    with pytest.raises(ZslError, match=r"clip\.mat.* is damaged"):
        load(folder, features="clip.mat")


def test_other_descriptions_are_matched_by_name(benchmark, arrays, tmp_path):
    names = arrays["class_names"][::-1].astype(object)
    scipy.io.savemat(tmp_path / "w.mat", {"att": [[5, 4, 3, 2, 1]], "allclasses_names": names})
    data = load(benchmark(), classes=tmp_path / "w.mat")
    assert data.descriptions.ravel().tolist() == [1, 2, 3, 4, 5]
    (tmp_path / "w.csv").write_text("class,x\nant,1\nbee,3\n=cat,8\n007,6\némeu,4\nWOLF,2", "utf-8")
    data = load(benchmark(), classes=tmp_path / "w.csv")
    assert (8 * data.descriptions).ravel().tolist() == [2, 4, 6, 8, 1, 3]
    assert (data.unseen.tolist(), data.validation_classes.tolist()) == ([4, 5], [2])


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("AWA2-v1", (40, 10, 23527, 5882 + 7913, 13)),
        ("AWA2-v2", (40, 10, 23527, 5882 + 7913, 13)),
        ("AWA2-noval", (40, 10, 23527, 5882 + 7913, 0)),
        ("APY-v2", (20, 12, 5932, 1483 + 7924, 5)),
        ("SUN-v1", (645, 72, 10320, 2580 + 1440, 65)),
    ],
)
def test_official_splits(real_data, tmp_path, name, sizes):
    labels = scipy.io.loadmat(real_data / "splits" / name / "labels.mat")["labels"]
    scipy.io.savemat(tmp_path / "f.mat", {"features": np.ones((2, labels.size)), "labels": labels})
    data = load(real_data / "splits" / name, features=tmp_path / "f.mat")
    validation = () if data.validation_classes is None else data.validation_classes
    parts = (data.seen, data.unseen, data.train_rows, data.test_rows, validation)
    assert tuple(map(len, parts)) == sizes


def test_cub_with_sentences_and_an_official_fold(real_data):
    folder = real_data / "CUB-logits"
    data = load(folder, classes=folder / "sent_splits.mat")
    assert (data.features.shape, data.descriptions.shape) == ((11788, 1000), (200, 1024))
    fold = read_class_list(folder / "valclasses1.txt", data.class_names)
    np.testing.assert_array_equal(fold, data.validation_classes)
