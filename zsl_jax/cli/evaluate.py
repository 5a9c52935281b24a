"""`zsl evaluate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import zsl_jax
from zsl_jax.cli.console import stderr
from zsl_jax.cli.flags import DataFlags, OwnMethod, RunFolder, flag, with_flag_sets
from zsl_jax.cli.machine import use_compile_cache
from zsl_jax.errors import ZslError

if TYPE_CHECKING:
    from zsl_jax.runs.run import Run


@with_flag_sets
def evaluate(
    folder: RunFolder,
    source: DataFlags,
    as_json: Annotated[bool, flag("--json", None, "Print results.json's `test` object.")] = False,
    method: OwnMethod = None,
) -> None:
    """Score DATA with every seed of a run, and fit nothing."""
    from zsl_jax.runs.table import figures_table

    run = open_run(folder, method)
    results: dict[str, Any] = {**run.results, "validation": None}
    if source.data is None and results["data"]["name"] != "glyphs":
        if source != DataFlags():
            raise ZslError("DATA is missing. Give the samples that these flags are meant for.")
        if results["test"] is None:
            raise ZslError(f"The run in {folder} had no test labels. Give DATA that has some.")
        stderr.print("With no DATA, these are the figures that the run recorded.")
    else:
        model = run.model()
        data = source.load(
            encoding=model.encoding, known_classes=(model.class_names, model.descriptions)
        )
        results |= {"test": zsl_jax.evaluate(run, data), "data": {"name": data.name}}
    typer.echo(json.dumps(results["test"]) if as_json else figures_table(results))


def open_run(folder: Path, own_method: str | None) -> "Run":
    from zsl_jax.methods import method_class

    use_compile_cache()
    if own_method:
        method_class(own_method)
    return zsl_jax.load_run(folder)
