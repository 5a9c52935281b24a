"""The commands put together, and how their errors and warnings reach the user."""

import logging
import sys
import traceback
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import zsl_jax
from zsl_jax.cli import data, embed, evaluate, methods, predict, report, training
from zsl_jax.cli.console import stderr
from zsl_jax.errors import ON_COMMAND_LINE, ZslError, ZslWarning

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(training.train)
app.command()(training.sweep)
app.command()(methods.methods)
app.command()(evaluate.evaluate)
app.command()(predict.predict)
app.command()(report.report)
app.add_typer(data.app, name="data")
app.add_typer(embed.app, name="embed")


@app.callback(invoke_without_command=True)
def _root(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Generalized zero-shot learning: recognise classes that have a description but no sample."""
    if version:
        typer.echo(f"zsl_jax {zsl_jax.__version__}")


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 2 after a user's mistake, and with 128 plus its number after a signal."""
    # Orbax logs every save, and a traceback for each failure that we report in a line.
    logging.getLogger("absl").setLevel(logging.CRITICAL)
    sys.unraisablehook = _ignore_late_callbacks
    spelling = ON_COMMAND_LINE.set(True)
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        warnings.simplefilter("default", ZslWarning)
        try:
            app(_spread_lists(sys.argv[1:] if arguments is None else arguments), prog_name="zsl")
        except ZslError as error:
            stderr.print(f"Error: {error}")
            sys.exit(2)
        finally:
            ON_COMMAND_LINE.reset(spelling)


def _spread_lists(arguments: Sequence[str]) -> list[str]:
    """`--val-classes A B` as `--val-classes A --val-classes B`, since a flag takes one value."""
    spread: list[str] = []
    for argument in arguments:
        path = Path(argument)
        if spread[-2:-1] == ["--val-classes"] and path.is_file() and path.suffix != ".npz":
            spread.append("--val-classes")
        spread.append(argument)
    return spread


def _ignore_late_callbacks(unraisable: Any) -> None:
    """After a failed save or load, orbax's other writes call back into a loop that has closed."""
    frames = traceback.walk_tb(unraisable.exc_traceback)
    if all(frame.f_globals["__name__"] != "asyncio.base_events" for frame, _ in frames):
        sys.__unraisablehook__(unraisable)


def _show_warning(message: Warning | str, *place: Any, **details: Any) -> None:
    stderr.print(f"Warning: {message}")
