"""Tables 2 and 3 of arXiv 2112.03134: every method under one protocol and one budget."""

import argparse
import re
from typing import Any

from zsl_jax import Run
from zsl_jax.experiments.published import QUOTED, benchmark_name, official_release
from zsl_jax.experiments.study import Study, figures, main
from zsl_jax.methods import method_class, registered

COLUMNS = ("zsl", "unseen", "seen", "h", "raw_h", "ausuc", "ece")
GROUPS = (
    ("inductive", None),
    ("class-transductive", None),
    ("transductive", "unseen"),
    ("transductive", "mixed"),
)
CLAIMS = (
    ("The prototypical model beats DCN", "prototypical", "dcn", ("raw_h", "h")),
    ("It beats ESZSL among unseen classes", "prototypical", "eszsl", ("zsl",)),
    ("It beats f-CLSWGAN", "prototypical", "fclswgan", ("raw_h", "h")),
    ("With generated features it beats f-CLSWGAN", "prototypical-gan", "fclswgan", ("raw_h", "h")),
    ("Generated features improve it", "prototypical-gan", "prototypical", ("raw_h", "h")),
)


def experiment(study: Study) -> None:
    """Every method, grouped by what its training could see."""
    release = official_release(study.data, study.source)
    runs: dict[str, Run] = {}
    rows = []
    for setting, pool in GROUPS:
        for name in (
            name
            for name, kind in registered().items()
            if kind.setting == setting and not kind.uses_names
        ):
            run = study.train(
                name, {"pool": "mixed"} if pool == "mixed" else {}, **_budget(study, name)
            )
            runs.setdefault(name, run)
            seconds = round(run.results["seconds"]["total"] / len(run.results["seeds"]))
            quoted = QUOTED.get(name, {}).get(benchmark_name(study.data) or "", (None, None))
            group = setting + (f", pool={pool}" if pool else "")
            rows.append(
                [name, group, *figures(run, COLUMNS), seconds, *(quoted if release else ())]
            )
    header = ["method", "setting", *COLUMNS, "seconds a seed"]
    caption = f"Test figures with --options {study.flags.options}"
    if release:
        header += ["zsl, quoted", "raw_h, quoted"]
        caption += f". Ours are on the split's {release}; quoted ones are the papers' own"
    study.table("table", header, rows, caption)
    study.claims(
        (claim, runs[winner], runs[loser], metric)
        for claim, winner, loser, metrics in CLAIMS
        for metric in metrics
    )


def _budget(study: Study, method: str) -> dict[str, Any]:
    """A method with no preset for the data keeps its defaults."""
    kind, _, count = study.flags.options.partition(":")
    name = benchmark_name(study.data)
    if kind == "preset" and name in method_class(method).presets:
        return {"preset": name}
    return {"search": int(count)} if kind == "search" else {}


def _options(text: str) -> str:
    if not re.fullmatch(r"default|preset|search:\d+", text):
        raise argparse.ArgumentTypeError("must be default, preset or search:N")
    return text


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--options", type=_options, default="default", metavar="default|preset|search:N"
    )


if __name__ == "__main__":
    main("benchmark", experiment, add_flags)
