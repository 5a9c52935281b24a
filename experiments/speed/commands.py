"""Time and memory of whole commands, from an empty compile cache, beside an earlier commit."""

import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zsl_jax.data.cells import write_csv

RELEASE = "4c374d9"
_ROOT = Path(__file__).parents[2]
_ATTRIBUTES, _BLOCK = 64, 50_000
_GAUSSIAN, _ONE_FOLD = ("--method", "gaussian"), ("--folds", "1")
_SIZES = [(5_000, 100, 512), (50_000, 100, 512), (5_000, 1_000, 512), (5_000, 100, 5_120)]
# A method, then samples, classes and features.
SCALES = (
    *((method, *size) for method in ("prototypical", "gaussian") for size in _SIZES),
    ("gaussian", 1_000_000, 1_000, 512),
    ("gaussian", 210_000, 21_000, 512),
)


class Measured(NamedTuple):
    seconds: float
    peak_gb: float
    h: float | None


def beside_release(data: str, commit: str = RELEASE) -> Iterator[list[str]]:
    """The header, and then each row as it is measured."""
    yield ["Command", "Before, s", "Now, s", "Sooner", "Peak GB: before, now", "h: before, now"]
    data, name = str(Path(data).resolve()), Path(data).name
    with tempfile.TemporaryDirectory() as scratch:
        old, many, wide, run = (Path(scratch, part) for part in ("old", "many", "wide", "run"))
        old.mkdir()
        archive = subprocess.check_output(["git", "archive", commit, "zsl_jax"], cwd=_ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=old, check=True)
        _write_apart(many, 10_000, 2_000, 512)
        _write_apart(wide, 10_000, 200, 5_120)
        commands: dict[str, list[object]] = {
            "`zsl train glyphs`": ["glyphs"],
            f"`gaussian` on `{name}`": [data, *_GAUSSIAN],
            "`gaussian --folds 1`, 2,000 classes, 10,000 × 512": [many, *_GAUSSIAN, *_ONE_FOLD],
            "`gaussian --folds 1`, 200 classes, 10,000 × 5,120": [wide, *_GAUSSIAN, *_ONE_FOLD],
            f"`zsl train {name} --seeds 3`": [data, "--seeds", "3"],
        }
        sides = {tree: run / tree.name for tree in (old, _ROOT)}
        for label, arguments in commands.items():
            yield _row(label, *(zsl(tree, out, "train", *arguments) for tree, out in sides.items()))
        timed = (_predicting(tree, out) for tree, out in sides.items())
        yield _row("`Model.predict` of that run, 100 calls of 1 to 100 samples", *timed)
        search = (_ROOT, run / "search", "sweep", data, "--search", "32")
        label = f"`zsl sweep {name} --search 32`, against today's `--no-halving`"
        yield _row(label, zsl(*search, "--no-halving"), zsl(*search))


def as_data_grows(cases: Sequence[tuple[str, int, int, int]] = SCALES) -> Iterator[list[str]]:
    yield ["Method", "Samples", "Classes", "Features", "Seconds", "Peak GB"]
    for method, *size in cases:
        with tempfile.TemporaryDirectory() as scratch:
            _write_apart(Path(scratch, "data"), *size)
            fixed = ["--set", "epochs=10", *_ONE_FOLD] if method == "prototypical" else []
            arguments = ["train", Path(scratch, "data"), "--method", method, *fixed]
            seconds, peak, _ = zsl(_ROOT, Path(scratch, "run"), *arguments)
        yield [f"`{method}`", *(f"{n:,}" for n in size), f"{seconds:.0f}", f"{peak:.2f}"]


def zsl(tree: Path, out: Path, *arguments: object) -> Measured:
    seconds, peak, _ = _python(tree, "-m", "zsl_jax", *arguments, "--out", out, "--overwrite")
    test = json.loads((out / "results.json").read_bytes())["test"]
    return Measured(seconds, peak, statistics.fmean(test["h"]))


def write_made_up(folder: Path, samples: int, classes: int, width: int) -> None:
    """Noise around means that partly follow the descriptions. A fifth of the classes are unseen."""
    random = np.random.default_rng(0)
    descriptions = random.random((classes, _ATTRIBUTES))
    causes = np.hstack([descriptions - 0.5, random.normal(0, 0.1, descriptions.shape)])
    means = causes @ random.standard_normal((2 * _ATTRIBUTES, width)) / width**0.4
    labels = np.arange(samples) % classes
    is_tested = (labels >= 0.8 * classes) | (random.random(samples) < 0.2)
    is_tested[: int(0.8 * classes)] = False
    folder.mkdir()
    features = np.lib.format.open_memmap(folder / "features.npy", "w+", "f4", (samples, width))
    for start in range(0, samples, _BLOCK):
        centres = means[labels[start : start + _BLOCK]]
        features[start : start + _BLOCK] = centres + random.standard_normal(centres.shape, "f4")
    features.flush()
    splits = zip(
        np.char.add("c", labels.astype(str)), np.where(is_tested, "test", "train"), strict=True
    )
    write_csv(folder / "samples.csv", [("class", "split"), *splits])
    header = ["class", *(f"a{number}" for number in range(_ATTRIBUTES))]
    rows = ([f"c{n}", *row] for n, row in enumerate(descriptions.round(4).tolist()))
    write_csv(folder / "classes.csv", [header, *rows])


def _write_apart(folder: Path, *size: int) -> None:
    """In a process of its own, since a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(write_made_up, folder, *size).result()


def _predicting(tree: Path, run: Path) -> Measured:
    _, peak, printed = _python(tree, Path(__file__).with_name("predicting.py"), run)
    return Measured(float(printed), peak, None)


def _python(tree: Path, *arguments: object) -> tuple[float, float, str]:
    """The wall time, peak resident GB and output of a process that imports the tree's package."""
    subprocess.run([sys.executable, "-m", "compileall", "-q", tree / "zsl_jax"], check=True)
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile("w+") as printed:
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache, "PYTHONPATH": str(tree)}
        command, started = [sys.executable, *map(str, arguments)], time.perf_counter()
        process = subprocess.Popen(command, cwd=tree, env=environment, stdout=printed)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = (
            time.perf_counter() - started,
            os.waitstatus_to_exitcode(status),
        )
        if process.returncode:
            raise SystemExit(f"{' '.join(command)} ended with status {process.returncode}.")
        printed.seek(0)
        unit = 1 if sys.platform == "darwin" else 1024
        return seconds, usage.ru_maxrss * unit / 1e9, printed.read()


def _row(label: str, before: Measured, now: Measured) -> list[str]:
    return [
        label,
        *(f"{side.seconds:.{2 if side.seconds < 2 else 1}f}" for side in (before, now)),
        f"{before.seconds / now.seconds:.1f}×",
        f"{before.peak_gb:.2f}, {now.peak_gb:.2f}",
        "" if now.h is None else f"{before.h:.1f}, {now.h:.1f}",
    ]
