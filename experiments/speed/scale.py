"""Time and memory of whole `zsl train` commands as the data grows."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from zsl_jax.data.tables.cells import write_rows

_ATTRIBUTES, _BLOCK = 64, 50_000
# A method, then samples, classes and features.
CASES = (
    ("prototypical", 5_000, 100, 512),
    ("prototypical", 50_000, 100, 512),
    ("prototypical", 5_000, 1_000, 512),
    ("gaussian", 1_000_000, 1_000, 512),
)


def scale_rows(cases: tuple[tuple[str, int, int, int], ...] = CASES) -> Iterator[dict[str, Any]]:
    for method, samples, classes, width in cases:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            _write_table_folder(folder, samples, classes, width)
            options = ["--set", "epochs=10", "--folds", "1"] if method == "prototypical" else []
            seconds, peak = _measure(folder, "--method", method, *options)
            spent = json.loads((folder / "run" / "results.json").read_bytes())["seconds"]
        yield {
            "method": method,
            "samples": samples,
            "classes": classes,
            "features": width,
            "seconds": seconds,
            "seconds_after_compiling": spent["train"],
            "peak_gb": peak / 1e9,
        }


def _write_table_folder(folder: Path, samples: int, classes: int, width: int) -> None:
    """Noise around means that follow the descriptions. A fifth of the classes have no sample."""
    random = np.random.default_rng(0)
    descriptions = random.random((classes, _ATTRIBUTES))
    means = descriptions @ random.standard_normal((_ATTRIBUTES, width)) / 8
    labels = np.arange(samples) % (classes * 4 // 5)
    features = np.lib.format.open_memmap(folder / "features.npy", "w+", "f4", (samples, width))
    for start in range(0, samples, _BLOCK):
        centres = means[labels[start : start + _BLOCK]]
        features[start : start + _BLOCK] = centres + random.standard_normal(centres.shape, "f4")
    features.flush()
    header = ["class", *(f"a{number}" for number in range(_ATTRIBUTES))]
    tables = {
        "samples.csv": [["class"], *([f"c{label}"] for label in labels)],
        "classes.csv": [header, *([f"c{n}", *row] for n, row in enumerate(descriptions.tolist()))],
    }
    for name, rows in tables.items():
        with (folder / name).open("w", newline="") as file:
            write_rows(file, rows)


def _measure(folder: Path, *flags: str) -> tuple[float, int]:
    """A command's wall time and peak resident bytes, with an empty compile cache."""
    command = [sys.executable, "-m", "zsl_jax", "train", folder, *flags, "--out", folder / "run"]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / "cache")}
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"zsl train {' '.join(flags)} ended with status {process.returncode}.")
    return time.perf_counter() - started, usage.ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
