"""`zsl serve`."""

from typing import Annotated

import typer

import zsl_jax
from zsl_jax.cli import flags
from zsl_jax.cli.evaluate import open_run
from zsl_jax.cli.flags import NewClassFlags, flag, with_flag_sets


@with_flag_sets
def serve(
    folder: flags.RunFolder,
    added: NewClassFlags,
    port: Annotated[int, flag("--port", "N", "0 is any free port.")] = 8000,
    host: Annotated[
        str, flag("--host", "ADDRESS", "Where to listen. 0.0.0.0 lets other machines in.")
    ] = "127.0.0.1",
    seed: flags.ModelSeed = None,
    method: flags.OwnMethod = None,
) -> None:
    """Answer POST /predict with the rows of `zsl predict`, for texts, photographs or features."""

    def announce(address: str) -> None:
        typer.echo(f"Serving at {address}\nPOST /predict, as /openapi.json says. Ctrl-C stops it.")

    run = open_run(folder, method)
    zsl_jax.serve(run, **vars(added), port=port, host=host, seed=seed, on_ready=announce)
