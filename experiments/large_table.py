"""The peak memory of `zsl predict --keep-columns`, by the table's form and length.

The texts repeat, so that the encoder has little to do. Every other cell is different.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from zsl_jax.data.tables.output import SUFFIXES, write_table
from zsl_jax.data.tables.sheet import open_table

_OTHER_COLUMNS, _DISTINCT_TEXTS = 20, 100
_TOPICS = ("refund", "parcel", "password", "warranty")


def write_input(path: Path, count: int) -> None:
    columns = dict.fromkeys(["id", "text", *(f"field {n}" for n in range(_OTHER_COLUMNS))], str)
    texts = [f"I ask again about the {_TOPICS[n % 4]} of order {n}" for n in range(_DISTINCT_TEXTS)]
    rows = (
        [f"T{row}", texts[row % len(texts)], *(f"é {row} of {n}" for n in range(_OTHER_COLUMNS))]
        for row in range(count)
    )
    write_table(path, columns, rows)


def check_output(path: Path, count: int) -> None:
    cells = (row.cells[-1] for row in open_table(path).rows())
    if any(c != f"é {n} of {_OTHER_COLUMNS - 1}" for n, c in zip(range(count), cells, strict=True)):
        raise ValueError(f"{path} has lost cells of its input.")


def zsl(*arguments: object) -> tuple[float, float]:
    """The process's peak resident memory in MiB, and its CPU seconds."""
    command = [sys.executable, "-m", "zsl_jax", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed.")
    per_mebibyte = 2**20 if sys.platform == "darwin" else 2**10
    return usage.ru_maxrss / per_mebibyte, usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[20_000, 200_000])
    parser.add_argument("--forms", nargs="+", choices=SUFFIXES, default=SUFFIXES)
    given = parser.parse_args()
    # Linux counts a parent's memory in its child's peak, so this process handles no table itself.
    with tempfile.TemporaryDirectory() as name, multiprocessing.Pool(1) as helper:
        folder = Path(name)
        run, names, few = folder / "run", folder / "names.txt", folder / "few.csv"
        names.write_text("\n".join(_TOPICS))
        helper.apply(write_input, (few, _DISTINCT_TEXTS))
        zsl("train", few, "--classes", names, "--out", run)
        print("| form | rows | peak MiB | CPU seconds |\n|---|---|---|---|")
        for form in given.forms:
            for count in given.rows:
                source, out = folder / f"in{count}{form}", folder / f"out{count}{form}"
                helper.apply(write_input, (source, count))
                peak, seconds = zsl("predict", run, source, "--keep-columns", "--out", out)
                helper.apply(check_output, (out, count))
                print(f"| `{form}` | {count:,} | {peak:,.0f} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
