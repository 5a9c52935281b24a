"""`zsl predict`."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated

import typer

import zsl_jax
from zsl_jax.cli import flags
from zsl_jax.cli.console import progress_bar
from zsl_jax.cli.evaluate import open_run
from zsl_jax.cli.flags import flag

_INPUT_HELP = "An image, a folder of images, a file of features, or any DATA."


def predict(
    folder: flags.RunFolder,
    source: Annotated[str, typer.Argument(metavar="INPUT", help=_INPUT_HELP)],
    classes: Annotated[
        Path | None, flag("--classes", "FILE", "A table of classes to add.", "Data")
    ] = None,
    class_names: flags.ClassNames = None,
    word_vectors: flags.WordVectors = None,
    only: Annotated[
        str | None, flag("--only", "unseen|A,B|@FILE", "Choose among these classes alone.")
    ] = None,
    top: Annotated[int, flag("--top", "K", "How many classes to give for each sample.")] = 1,
    seed: Annotated[
        int | None, flag("--seed", "N", "Whose model to use; by default the first seed's.")
    ] = None,
    out: Annotated[Path | None, flag("--out", "FILE.csv", "Write here, and not to stdout.")] = None,
    overwrite: flags.Overwrite = False,
    weights: Annotated[
        Path | None, flag("--weights", "FILE", "A local copy of the image encoder's weights.")
    ] = None,
    method: flags.OwnMethod = None,
    class_column: flags.ClassColumn = None,
    ignore_columns: flags.IgnoreColumns = None,
    fill_blanks: flags.FillBlanks = False,
) -> None:
    """Give each sample's likeliest classes, as CSV."""
    run = open_run(folder, method)
    # Taken before the bar starts, which sends all that is printed to stderr.
    target = out or typer.get_text_stream("stdout", encoding="utf-8")
    shows_rows = out is None and sys.stdout.isatty()  # a bar would draw over them
    with contextlib.nullcontext() if shows_rows else progress_bar() as report:
        zsl_jax.predict(
            run,
            source,
            target,
            classes=classes,
            class_names=class_names,
            word_vectors=word_vectors,
            only=only,
            top=top,
            seed=seed,
            weights=weights,
            class_column=class_column,
            ignore_columns=ignore_columns,
            fill_blanks=fill_blanks,
            overwrite=overwrite,
            progress=report,
        )
    if out:
        typer.echo(f"Wrote {out}.")
