"""What a DATA argument refers to."""

import enum
import os
from pathlib import Path

from zsl_jax.data.downloads import BENCHMARKS, benchmark_folder
from zsl_jax.data.folder import find_table
from zsl_jax.errors import ZslError, did_you_mean
from zsl_jax.files import PathLike

GLYPHS = "glyphs"


class Form(enum.Enum):
    NPZ = enum.auto()
    TABLES = enum.auto()
    BENCHMARK = enum.auto()


def locate(source: PathLike | None) -> Path | None:
    """The file or folder, or None for the built-in data. A path that exists wins over a name."""
    if source is None or (source == GLYPHS and not (Path(GLYPHS).is_dir() and form(Path(GLYPHS)))):
        return None
    path = Path(source).expanduser()
    if path.exists():
        return path
    if folder := benchmark_folder(str(source)):
        if not folder.exists():
            raise ZslError(f"{source} is not here yet. Run `zsl data download {folder.name}`.")
        return folder
    beside = [str(other) for other in path.parent.glob("*")]
    raise ZslError(
        f"{source} does not exist.{did_you_mean(str(source), [GLYPHS, *BENCHMARKS, *beside])} "
        "Give the path of a file or folder, 'glyphs', or the name of a downloaded benchmark."
    )


def form(path: Path) -> Form | None:
    if not path.is_dir():
        return Form.NPZ if path.suffix.lower() == ".npz" else None
    if not os.access(path, os.R_OK | os.X_OK):
        raise ZslError(f"{path} can't be opened: permission denied.")
    if find_table(path, "samples"):
        return Form.TABLES
    return Form.BENCHMARK if any(path.glob("[!.]*.mat")) else None


def not_data(path: Path) -> ZslError:
    remedy = (
        "For a folder of photographs, run `zsl embed images` first."
        if path.is_dir()
        else "For a .mat, .csv or .npy file, give the folder that holds it."
    )
    return ZslError(
        f"{path} is not DATA, which is an .npz file, a folder with samples.csv and classes.csv, "
        f"or a folder with att_splits.mat and features. {remedy}"
    )
