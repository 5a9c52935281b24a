"""`zsl teach`."""

from pathlib import Path
from typing import Annotated

import typer

import zsl_jax
from zsl_jax.cli import flags
from zsl_jax.cli.console import progress_bar
from zsl_jax.cli.evaluate import open_run
from zsl_jax.cli.flags import NewClassFlags, flag, with_flag_sets

_DATA_HELP = "Folders of photographs, tables, corrections from the review page, or any DATA."


@with_flag_sets
def teach(
    folder: flags.RunFolder,
    out: Annotated[Path, flag("--out", "NEW", "The folder for the new run.")],
    added: NewClassFlags,
    data: Annotated[list[str] | None, typer.Argument(metavar="DATA...", help=_DATA_HELP)] = None,
    overwrite: flags.Overwrite = False,
    method: flags.OwnMethod = None,
) -> None:
    """Make a new run that has learnt from these labelled samples too, with no retraining."""
    from zsl_jax.data.names import some_of

    run = open_run(folder, method)
    with progress_bar() as report:
        taught = zsl_jax.teach(
            run, data or [], out, **vars(added), overwrite=overwrite, progress=report
        )
    old, new = run.model(), taught.model()
    gained = new.class_names[len(old.class_names) :]
    typer.echo(
        f"Wrote {out}. Samples taught: {new.counts.sum() - old.counts.sum():,}, "
        f"new classes: {some_of(gained) or 'none'}."
    )
