"""`zsl data`, and the data flags that other commands share."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from zsl_jax.data import Dataset
    from zsl_jax.data.classes import Described

app = typer.Typer(help="Check, convert and download data.", no_args_is_help=True)


def _flag(name: str, metavar: str | None, text: str) -> Any:
    return typer.Option(
        name, metavar=metavar, help=text, rich_help_panel="Data", show_default=False
    )


_DATA_HELP = "A benchmark folder, an .npz file, a table folder, a downloaded benchmark, or glyphs."
Data = Annotated[str | None, typer.Argument(metavar="DATA", help=_DATA_HELP, show_default=False)]
Features = Annotated[
    Path | None, _flag("--features", "FILE", "Other features for a folder: a .mat or .npy file.")
]
Classes = Annotated[
    Path | None,
    _flag("--classes", "FILE", "Class descriptions (.csv, .xlsx or .mat), matched by name."),
]
Unseen = Annotated[
    str | None, _flag("--unseen", "A,B", "Classes to hold out of training, and to test on.")
]
ClassColumn = Annotated[
    str | None,
    _flag("--class-column", "NAME", "The header of the class names, where that isn't 'class'."),
]
IgnoreColumns = Annotated[
    str | None, _flag("--ignore-columns", "A,B", "Columns of the class table to leave out.")
]
FillBlanks = Annotated[
    bool,
    _flag("--fill-blanks", None, "Fill the class table's blanks with the seen classes' mean."),
]


def load_data(
    data: str | None,
    features: Path | None,
    classes: Path | None,
    unseen: str | None,
    class_column: str | None,
    ignore_columns: str | None,
    fill_blanks: bool,
    encoding: Mapping[str, Any] | None = None,
    known_classes: "Described | None" = None,
) -> "Dataset":
    from zsl_jax.data import load

    return load(
        data,
        features=features,
        classes=classes,
        unseen=unseen,
        class_column=class_column,
        ignore_columns=ignore_columns,
        fill_blanks=fill_blanks,
        encoding=encoding,
        known_classes=known_classes,
    )


@app.command()
def check(
    data: Data = None,
    features: Features = None,
    classes: Classes = None,
    unseen: Unseen = None,
    class_column: ClassColumn = None,
    ignore_columns: IgnoreColumns = None,
    fill_blanks: FillBlanks = False,
) -> None:
    """Print what was understood of DATA, and say if it can't be trained on."""
    from zsl_jax.data.summary import summarise

    dataset = load_data(data, features, classes, unseen, class_column, ignore_columns, fill_blanks)
    for topic, line in summarise(dataset).items():
        typer.echo(f"{topic:<13}{line}")
    dataset.require_trainable()


@app.command()
def convert(
    data: Data,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new .npz file or table folder.")],
    benchmark: Annotated[
        bool, typer.Option("--benchmark", help="Write a benchmark folder of .mat files.")
    ] = False,
    features: Features = None,
    classes: Classes = None,
    unseen: Unseen = None,
    class_column: ClassColumn = None,
    ignore_columns: IgnoreColumns = None,
    fill_blanks: FillBlanks = False,
) -> None:
    """Write DATA in another form, without loss."""
    from zsl_jax.data import save

    dataset = load_data(data, features, classes, unseen, class_column, ignore_columns, fill_blanks)
    save(dataset, out, as_benchmark=benchmark)
    typer.echo(f"Wrote {len(dataset.labels):,} samples to {out}")


@app.command()
def download(
    name: Annotated[str, typer.Argument(help="AWA1, AWA2, CUB, SUN, APY or FLO.")],
    url: Annotated[
        str | None, typer.Option(help="The archive's address at a mirror.", show_default=False)
    ] = None,
) -> None:
    """Fetch a benchmark's official features and splits, so that its name works as DATA."""
    from rich import console, progress

    import zsl_jax.data

    columns = (progress.BarColumn(), progress.DownloadColumn(), progress.TimeRemainingColumn())
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task(name, total=None)
        folder = zsl_jax.data.download(
            name, url, lambda done, total: bar.update(task, completed=done, total=total or None)
        )
    typer.echo(f"{folder.name} is in {folder}. Train on it with: zsl train {folder.name}")
