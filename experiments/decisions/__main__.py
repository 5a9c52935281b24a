"""python -m experiments.decisions {precision|asked|counts|export|serve} DATA"""

import argparse
import warnings
from pathlib import Path

import zsl_jax
from experiments.decisions import counts, export, precision, serving

TABLES = {
    "precision": precision.with_random_labels,
    "asked": precision.with_asked_labels,
    "counts": counts.table,
    "export": export.table,
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Measure precision, counts, export and serve.")
    parser.add_argument("what", choices=[*TABLES, "serve"])
    parser.add_argument("data", type=Path, help="labelled DATA; for serve, texts or photographs")
    parser.add_argument("--draws", type=int, default=20, help="of the labels, checks or seeds")
    parser.add_argument("--requests", type=int, default=3000, help="in each of serve's rounds")
    given = parser.parse_args(arguments)
    with warnings.catch_warnings(action="ignore", category=zsl_jax.ZslWarning):
        if given.what == "serve":
            rows = serving.table(given.data, given.requests)
        else:
            rows = TABLES[given.what](zsl_jax.load(given.data), given.draws)
        for row in rows:
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
