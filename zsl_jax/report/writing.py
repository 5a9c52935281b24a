"""A report in the format that a file's name asks for."""

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from zsl_jax.errors import ZslError, ZslWarning
from zsl_jax.files import PathLike, check_output, replacing
from zsl_jax.report.entries import cautions, gather
from zsl_jax.report.page import page
from zsl_jax.report.pooling import RunLike, as_run
from zsl_jax.report.summary import Standings, numbers
from zsl_jax.runs.folder import SWEEP
from zsl_jax.runs.run import Run

_FORMATS: dict[str, Callable[[Sequence[Standings]], str]] = {
    ".html": page,
    ".md": lambda groups: "\n".join(t.markdown() for group in groups for t in group.tables()),
    ".tex": lambda groups: "\n".join(t.latex() for group in groups for t in group.tables()),
    ".csv": lambda groups: numbers(groups).csv(),
}


def write_report(
    runs: RunLike | Iterable[RunLike], out: PathLike, *, overwrite: bool = False
) -> None:
    """Writes the page (.html) or its tables (.md, .tex, .csv). The runs are `Run`s or folders.

    Runs that differ only in seed are pooled. Where runs differ in data or setting, or recorded a
    warning, a `ZslWarning` says so.
    """
    out = Path(out)
    if out.suffix.lower() not in _FORMATS:
        raise ZslError(f"{out}: a report's name must end in one of: {', '.join(_FORMATS)}.")
    opened = list(map(as_run, [runs] if isinstance(runs, Run | str | os.PathLike) else runs))
    sweeps = [run.folder / SWEEP for run in opened if run.folder]
    check_output(out, out.suffix, overwrite=overwrite, inputs=sweeps)
    text = report_text(opened, out.suffix.lower())
    with replacing(out) as partial:
        partial.write_bytes(text.encode())


def report_text(runs: Iterable[RunLike], suffix: str) -> str:
    groups = gather(runs)
    for caution in cautions(groups):
        warnings.warn(caution, ZslWarning, stacklevel=3)
    return _FORMATS[suffix]([Standings(entries) for entries in groups])
