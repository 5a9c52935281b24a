"""`zsl label`."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

import zsl_jax
from zsl_jax.cli.console import progress_bar
from zsl_jax.cli.flags import DataFlags, flag, with_flag_sets
from zsl_jax.cli.machine import use_compile_cache
from zsl_jax.errors import ZslError


@with_flag_sets
def label(
    given: DataFlags,
    out: Annotated[Path, flag("--out", "RUN", "The folder for the labels and the model.")],
    port: Annotated[int, flag("--port", "N", "The page's port; by default any free one.")] = 0,
    no_browser: Annotated[bool, flag("--no-browser", None, "Only print the address.")] = False,
) -> None:
    """Label photographs or texts on a local page, while a model learns from each answer."""
    keywords = given.given()
    if "source" not in keywords:
        raise ZslError("DATA is missing. Give a folder of photographs, or a table of texts.")
    use_compile_cache()
    with contextlib.ExitStack() as starting:

        def announce(address: str) -> None:
            starting.close()
            typer.echo(f"Label at {address}\nEach answer is saved at once. Ctrl-C stops.")

        zsl_jax.label(
            keywords.pop("source"),
            out,
            port=port,
            browser=not no_browser,
            on_ready=announce,
            progress=starting.enter_context(progress_bar()),
            **keywords,
        )
    typer.echo(f"Your work is in {out}. The same command goes on from here.")
