"""The tutorial's own files and commands, with tiny encoders in place of the hub's."""

import csv
import json
import re
import shlex
import shutil
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
from PIL import Image

PAGE = (Path(__file__).parents[2] / "docs/tutorial.md").read_text(encoding="utf-8")
SETTLED = "--folds 1 --set shrinkage=0.5"
PREPROCESSING = {
    "input_size": [3, 32, 32],
    "crop_pct": 1.0,
    "interpolation": "bilinear",
    "mean": [0.5] * 3,
    "std": [0.25] * 3,
}


def table(name):
    return list(csv.DictReader(Path(name).read_text(encoding="utf-8").splitlines()))


@pytest.fixture
def hub(monkeypatch, weights, word_counter):
    shutil.copy(weights, word_counter / "model.safetensors")
    config = {"architecture": "resnet10", "pretrained_cfg": PREPROCESSING}
    (word_counter / "config.json").write_text(json.dumps(config))
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", lambda _, name, **__: word_counter / name
    )
    return word_counter


@pytest.fixture
def species(tmp_path, monkeypatch):
    """Lays out what the reader brings. Each species has a colour of its own."""
    monkeypatch.chdir(tmp_path)
    for name, text in re.findall(r"`(\S+)`:\n\n```csv\n(.*?)```", PAGE, re.S):
        Path(name).write_text(text, encoding="utf-8")
    photographed = re.findall(r"(\w+)/", re.search(r"^photos/\n(.*)", PAGE, re.M)[1])
    random = np.random.default_rng(0)
    for number, row in enumerate(table("traits.csv")):
        name, colour = row["class"], 40 + 170 * np.array([number >> bit & 1 for bit in range(3)])
        own = [f"photos/{name}/{n}.png" for n in range(10) if name in photographed]
        for path in map(Path, [*own, f"new_photos/{name}-1.png", f"new_photos/trip/{name}-2.png"]):
            path.parent.mkdir(parents=True, exist_ok=True)
            pixels = colour + random.integers(-20, 20, (8, 8, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(path)
    return photographed


def test_the_tutorial(hub, species, command):
    def zsl(line, status=0):
        outcome = command(*shlex.split(line)[1:])
        assert outcome.status == status, outcome.err
        return outcome

    for block in re.findall(r"```sh\n(.*?)```", PAGE, re.S):
        for line in block.splitlines():
            # Options that are given need no search, which saves most of the time.
            zsl(f"{line} {SETTLED}" if line.startswith("zsl train") else line)
    assert len(table("predictions.csv")) == 16 * 3
    assert {row["class"] for row in table("unseen.csv")} == {"wolf", "zebra"}
    for name in ("with-okapi.csv", "from-texts.csv", "from-pool.csv"):
        rows = table(name)
        right = [row["class"] in row["id"] for row in rows if row["seen"] == "True"]
        assert len(rows) == 16
        assert sum(right) >= 6, name

    # One image gets the answer that it got in its folder, from a local copy of the weights too.
    zsl(f"zsl predict run new_photos/cow-1.png --weights '{hub}' --out one.csv")
    (alone,) = table("one.csv")
    together = next(row for row in table("predictions.csv") if row["id"] == alone["id"])
    assert alone["class"] == together["class"]
    assert float(alone["probability"]) == pytest.approx(float(together["probability"]), abs=1e-3)

    # Without its config.json, the same file is another encoder.
    shutil.copy(hub / "model.safetensors", "bare.safetensors")
    refusal = zsl("zsl predict run new_photos --weights bare.safetensors", status=2)
    assert "not those that made the model's features" in refusal.err
