"""`zsl export`."""

from pathlib import Path
from typing import Annotated

import typer

import zsl_jax
from zsl_jax.cli import flags
from zsl_jax.cli.evaluate import open_run
from zsl_jax.cli.flags import NewClassFlags, flag, with_flag_sets


@with_flag_sets
def export(
    folder: flags.RunFolder,
    out: Annotated[Path, flag("--out", "DIR", "The folder for model.onnx and its files.")],
    added: NewClassFlags,
    seed: flags.ModelSeed = None,
    overwrite: flags.Overwrite = False,
    method: flags.OwnMethod = None,
) -> None:
    """Write the model as ONNX, from features to probabilities, for use without this package."""
    zsl_jax.export(open_run(folder, method), out, **vars(added), seed=seed, overwrite=overwrite)
    typer.echo(f"Wrote {out / 'model.onnx'}. {out / 'model.json'} says how to make its features.")
