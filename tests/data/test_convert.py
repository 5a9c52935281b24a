import numpy as np
import pytest
from typer.testing import CliRunner

from zsl_jax import load
from zsl_jax.cli.data import app
from zsl_jax.data import save
from zsl_jax.errors import ZslError, ZslWarning

pytestmark = pytest.mark.filterwarnings(
    "error::zsl_jax.errors.ZslWarning", "ignore:The split marks"
)


def through_every_form(data, folder):
    for name in ("a.npz", "b", "benchmark", "c", "d.npz"):
        save(data, folder / name, as_benchmark=name == "benchmark")
        data = load(folder / name)
        yield folder / name, data


def test_arrays_survive_every_form(benchmark, tmp_path):
    original = load(benchmark(test_seen_loc=np.array([31])))
    for _, data in through_every_form(original, tmp_path):
        assert data.sha256 == original.sha256


def test_ids_and_the_encoder_survive_every_form(npz, tmp_path):
    ids = tuple(f"-é/{n}, b.jpg" for n in range(35))
    for _, data in through_every_form(load(npz(ids=ids, encoder="resnet18")), tmp_path):
        assert (data.ids, data.encoder) == (ids, "resnet18")


def test_a_trait_sheet_survives_every_form(tables, edit, tmp_path):
    edit(tables / "samples.csv", "a7,,,1.5,2.5\n", "")
    edit(tables / "classes.csv", "class,mass,length,flies,colour", "species,mass,é,flies,class")
    edit(tables / "classes.csv", "0.455", "")
    options = {"class_column": "species", "fill_blanks": True}
    original, held_out = load(tables, **options), load(tables, unseen="grey wolf", **options)
    for path, data in through_every_form(original, tmp_path):
        assert (data.sha256, data.encoding) == (original.sha256, original.encoding)
        assert load(path, unseen="grey wolf").sha256 == held_out.sha256


def test_classes_that_differ_only_in_case_stay_apart(npz, tmp_path):
    original = load(npz(class_names=np.array(["a", "A", "b", "B", "Total"])))
    save(original, tmp_path / "out")
    assert load(tmp_path / "out").sha256 == original.sha256


def test_unlabelled_samples_are_kept_or_the_form_is_refused(tables, tmp_path):
    data = load(tables)
    for name in ("out", "out.npz"):
        save(data, tmp_path / name)
        assert load(tmp_path / name).sha256 == data.sha256
    with pytest.raises(ZslError, match="unlabelled"):
        save(data, tmp_path / "bench", as_benchmark=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "out.npz", "tables"]


def test_edited_descriptions_win_over_the_packed_table(tables, tmp_path):
    save(load(tables), tmp_path / "a.npz")
    with np.load(tmp_path / "a.npz") as parts:
        np.savez(tmp_path / "b.npz", **dict(parts) | {"descriptions": np.eye(6)})
    with pytest.warns(ZslWarning, match="no longer agrees"):
        data = load(tmp_path / "b.npz")
    assert (data.descriptions.tolist(), data.encoding) == (np.eye(6).tolist(), None)


def test_nothing_is_overwritten(tables, npz):
    data, before = load(tables), (tables / "classes.csv").read_bytes()
    for taken in (tables, npz()):
        with pytest.raises(ZslError, match="exists already"):
            save(data, taken)
    assert (tables / "classes.csv").read_bytes() == before


def test_the_commands(tables, tmp_path):
    out = str(tmp_path / "out.npz")
    converted = CliRunner().invoke(app, ["convert", str(tables), out, "--ignore-columns", "mass"])
    assert converted.exit_code == 0
    checked = CliRunner().invoke(app, ["check", out])
    lines = {line[:13].strip(): line[13:] for line in checked.stdout.splitlines()}
    assert lines["unseen"] == "1 ('gull')"
    assert lines["test"] == "1 seen and 1 unseen sample"
    assert lines["categories"] == "colour: 'brown', 'grey'"
    assert lines["left out"] == "'mass'"


def test_check_reports_data_that_cannot_train(npz):
    result = CliRunner().invoke(app, ["check", str(npz(split=np.full(35, "test")))])
    assert "35 unseen samples" in result.stdout
    assert "no training samples" in str(result.exception)


def test_check_reports_twins_and_passes_data_with_no_unseen_class(npz):
    with pytest.warns(ZslWarning, match="same description.*'wolf', 'émeu'"):
        result = CliRunner().invoke(
            app, ["check", str(npz(split=None, descriptions=np.eye(4)[[0, 0, 1, 2, 3]]))]
        )
    assert "35 samples" in result.stdout
    assert result.exit_code == 0
