import inspect
import shutil
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from zsl_jax import data, encoders
from zsl_jax.cli import embed
from zsl_jax.errors import ZslError


def run(*words):
    return CliRunner().invoke(embed.app, list(map(str, words)), catch_exceptions=False).stdout


def test_the_two_outputs_make_a_dataset(tmp_path, photos, weights, word_counter):
    texts, classes, features = tmp_path / "texts.csv", tmp_path / "classes.csv", tmp_path / "a.npz"
    texts.write_text("kind,en,de\nzebra,striped horse,\nGrey Wolf,grey dog,\n007,grey horse,\n")
    pool = shutil.copytree(photos / "grey wolf", tmp_path / "pool")

    said = run("images", photos, "--out", features, "--unlabelled", pool, "--model", weights)
    assert "Images: 7, classes: 2, unlabelled: 2, features: 24." in said
    columns = ("--class-column", "kind", "--text-column", "en")
    assert "Classes: 3," in run("text", texts, "--out", classes, "--model", word_counter, *columns)

    dataset = data.load(features, classes=classes)
    assert [dataset.class_names[label] for label in dataset.unseen] == ["zebra"]
    assert dataset.unlabelled_rows.tolist() == [5, 6]
    assert dataset.encoder.startswith("file@sha256:")


@pytest.mark.parametrize("command", ["images", "text"])
def test_only_overwrite_replaces_a_file(tmp_path, photos, weights, word_counter, command):
    (texts := tmp_path / "texts.csv").write_text("class,text\na,dog\n")
    source, model, out = {
        "images": (photos, weights, tmp_path / "old.npz"),
        "text": (texts, word_counter, tmp_path / "old.csv"),
    }[command]
    out.write_bytes(b"kept")
    with pytest.raises(ZslError, match="overwrite"):
        run(command, source, "--out", out, "--model", model)
    assert out.read_bytes() == b"kept"
    run(command, source, "--out", out, "--model", model, "--overwrite")
    assert out.read_bytes().startswith((b"PK", b"class,"))


@pytest.mark.parametrize(
    ("command", "function"),
    [(embed.images, encoders.embed_images), (embed.text, encoders.embed_text)],
)
def test_the_default_model_is_the_librarys(command, function):
    first, second = (inspect.signature(f).parameters["model"].default for f in (command, function))
    assert first == second


def test_help_needs_no_heavy_import():
    script = "import sys, zsl_jax.cli.embed; print({'jax', 'onnxruntime'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
