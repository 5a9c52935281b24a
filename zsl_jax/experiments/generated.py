"""Section 4.4 of arXiv 2112.03134: what the selection, each γ and each generator are worth."""

import statistics
from typing import Any

from zsl_jax.experiments.study import Study, main
from zsl_jax.methods import method_options

METHOD = "prototypical-gan"
COLUMNS = ("zsl", "h", "ausuc")


def experiment(study: Study) -> None:
    """One sweep, so one generator for each seed serves every row. It gives validation figures."""
    defaults = method_options(METHOD)
    others: dict[str, list[Any]] = {
        "generator": ["gaussian"],
        "selection_margin": [0.7],
        "generated_weight": [0],
        "generated_mi_weight": [0],
    }
    grid = {name: [defaults[name], *values] for name, values in others.items()}
    trials = study.train(METHOD, grid=grid).trials
    rows = []
    for values in dict.fromkeys(tuple(trial[name] for name in grid) for trial in trials):
        alike = [trial for trial in trials if tuple(trial[name] for name in grid) == values]
        means = (statistics.fmean(t[f"validation_{name}"] for t in alike) for name in COLUMNS)
        rows.append([*map(str, values), *(f"{mean:.1f}" for mean in means)])
    study.table("table", [*grid, *COLUMNS], rows, "Validation figures, class-transductive")


if __name__ == "__main__":
    main("generated", experiment)
