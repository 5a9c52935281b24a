"""Figure 4 and Table 7 of arXiv 2005.04492: h as the labels grow scarce."""

import statistics
from collections.abc import Sequence
from typing import Any

from zsl_jax.experiments.study import Study, figures, main

PERCENTAGES = (1, 5, 10, 20, 30, 50, 100)
METHODS = ("class-encoder", "relation-net")


def experiment(study: Study) -> None:
    """The class-encoder and the relation network, on the same shares of each class."""
    percentages = (1, 100) if study.flags.quick else PERCENTAGES
    runs = {
        (method, share): study.train(method, label_fraction=share / 100 if share < 100 else None)
        for method in METHODS
        for share in percentages
    }
    columns = ("h", "raw_h")
    rows = (
        [
            f"{share}%",
            *(cell for method in METHODS for cell in figures(runs[method, share], columns)),
        ]
        for share in percentages
    )
    header = ["labels", *(f"{method} {column}" for method in METHODS for column in columns)]
    study.table("table", header, rows, "Test figures, inductive")

    def draw(axes: Sequence[Any]) -> None:
        for method in METHODS:
            h = [
                statistics.fmean(runs[method, share].results["test"]["h"]) for share in percentages
            ]
            axes[0].plot(percentages, h, marker="o", label=method)
        axes[0].set(xlabel="labels kept, %", ylabel="test h", ylim=(0, None))
        axes[0].legend()

    study.figure("curve", 1, draw)
    study.claims(
        (
            f"The class-encoder beats the relation network at {share}%",
            runs["class-encoder", share],
            runs["relation-net", share],
            "h",
        )
        for share in percentages[:-1]
    )


if __name__ == "__main__":
    main("few_labels", experiment)
