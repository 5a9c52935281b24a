"""python -m experiments.encoders {photographs|texts|one-text|models} DATA"""

import argparse
from pathlib import Path

from experiments.encoders import choice, speed


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the encoders.")
    parser.add_argument("what", choices=[*speed.CONTESTS, "models"])
    parser.add_argument("data", type=Path, help="class folders, a table, or the data sets' folder")
    parser.add_argument(
        "--count", type=int, help="samples; by default 300 photographs, 20,000 texts"
    )
    parser.add_argument("--rounds", type=int, default=1, help="the median of so many timings")
    parser.add_argument(
        "--together", action="store_true", help="run both sides at once, to share a machine's load"
    )
    given = parser.parse_args()
    rows = (
        choice.table(given.data)
        if given.what == "models"
        else speed.table(
            given.what, given.data.resolve(), given.count, given.rounds, given.together
        )
    )
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
