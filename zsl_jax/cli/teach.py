"""`zsl teach`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

import zsl_jax
from zsl_jax.cli import flags
from zsl_jax.cli.console import progress_bar
from zsl_jax.cli.evaluate import open_run
from zsl_jax.cli.flags import NewClassFlags, flag, with_flag_sets
from zsl_jax.errors import ZslError

_DATA_HELP = "Folders of photographs, tables, corrections from the review page, or any DATA."


@with_flag_sets
def teach(
    folder: flags.RunFolder,
    out: Annotated[Path, flag("--out", "NEW", "The folder for the new run.")],
    added: NewClassFlags,
    data: Annotated[list[str] | None, typer.Argument(metavar="DATA...", help=_DATA_HELP)] = None,
    rename: Annotated[
        list[str] | None, flag("--rename", "OLD=NEW", "Rename a class, or merge it into another.")
    ] = None,
    remove: Annotated[
        list[str] | None, flag("--remove", "NAME", "Remove a class, with its labelled samples.")
    ] = None,
    overwrite: flags.Overwrite = False,
    method: flags.OwnMethod = None,
) -> None:
    """Make a new run that has learnt from these labelled samples too, and validate it anew."""
    from zsl_jax.data.names import some_of, split_list

    run = open_run(folder, method)
    old = run.model().class_names
    changes = {"rename": dict(_old_and_new(pair, old) for pair in rename or ())}
    gone = [name for names in remove or () for name in split_list(names, old)]
    with progress_bar() as report:
        taught = zsl_jax.teach(
            run,
            data or [],
            out,
            **vars(added),
            **changes,
            remove=gone,
            overwrite=overwrite,
            progress=report,
        )
    new = taught.model()
    gained = [name for name in new.class_names if name not in old]
    typer.echo(f"{taught}\n")
    typer.echo(
        f"Wrote {out}. Labels: {new.counts.sum():,} (before: {run.model().counts.sum():,}), "
        f"classes: {len(new.class_names):,}, new ones: {some_of(gained) or 'none'}."
    )


def _old_and_new(pair: str, known: Sequence[str]) -> tuple[str, str]:
    """A name may hold `=` itself, so the cut that leaves a known class wins."""
    from zsl_jax.data.names import name_finder

    cuts = [(pair[:n], pair[n + 1 :]) for n, letter in enumerate(pair) if letter == "="]
    if not cuts:
        raise ZslError(f"--rename {pair!r} must have the form OLD=NEW.")
    return max(cuts, key=lambda cut: bool(name_finder(known)(cut[0])))
