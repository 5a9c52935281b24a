"""Sets of flags that several commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from zsl_jax.cli import data as data_flags

if TYPE_CHECKING:
    from zsl_jax.data import Dataset


def flag(name: str, metavar: str | None, text: str, panel: str | None = None) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel)


def with_flag_sets(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer the fields of each parameter that is a dataclass, and gathers their values."""
    parameters = inspect.signature(command).parameters.values()
    sets: dict[str, Any] = {
        p.name: p.annotation for p in parameters if dataclasses.is_dataclass(p.annotation)
    }

    @functools.wraps(command)
    def gathered(**values: Any) -> None:
        for name, kind in sets.items():
            values[name] = kind(**{f.name: values.pop(f.name) for f in dataclasses.fields(kind)})
        command(**values)

    spread = [
        field.replace(kind=field.KEYWORD_ONLY)
        for p in parameters
        for field in (
            inspect.signature(sets[p.name]).parameters.values() if p.name in sets else [p]
        )
    ]
    gathered.__signature__ = inspect.Signature(spread)  # type: ignore[attr-defined]
    gathered.__annotations__ = {p.name: p.annotation for p in spread}
    return gathered


@dataclasses.dataclass
class DataFlags:
    data: data_flags.Data = None
    features: data_flags.Features = None
    classes: data_flags.Classes = None
    unseen: data_flags.Unseen = None
    class_column: data_flags.ClassColumn = None
    ignore_columns: data_flags.IgnoreColumns = None
    fill_blanks: data_flags.FillBlanks = False

    def load(self, **known: Any) -> "Dataset":
        return data_flags.load_data(**vars(self), **known)


_protocol = functools.partial(flag, panel="Protocol")


@dataclasses.dataclass
class ProtocolFlags:
    seeds: Annotated[int, _protocol("--seeds", "N", "How many seeds to run.")] = 1
    first_seed: Annotated[int, _protocol("--first-seed", "N", "The first of them.")] = 0
    folds: Annotated[
        int | None, _protocol("--folds", "K", "Validation folds; by default, as the data needs.")
    ] = None
    val_classes: Annotated[
        list[Path] | None,
        _protocol("--val-classes", "FILE...", "For each fold, a list of the classes to hold out."),
    ] = None
    select: Annotated[str, _protocol("--select", "METRIC", "Choose by h, zsl or ausuc.")] = "h"
    label_fraction: Annotated[
        float, _protocol("--label-fraction", "F", "Train on this share of each class.")
    ] = 1.0

    def arguments(self, data: "Dataset") -> dict[str, Any]:
        from zsl_jax.data import read_class_list

        lists = [read_class_list(path, data.class_names) for path in self.val_classes or ()]
        return vars(self) | {"val_classes": [[data.class_names[i] for i in ids] for ids in lists]}


OwnMethod = Annotated[
    str | None, flag("--method", "MODULE:CLASS", "The run's method, if it is not a built-in one.")
]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="The --out of a train or a sweep.")]
