"""What the experiments share: their flags, runs that are made once, and their output."""

import argparse
import dataclasses
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
from matplotlib.figure import Figure

import zsl_jax
from zsl_jax import Dataset, Method, Run, ZslError
from zsl_jax.methods import method_options, registered
from zsl_jax.report import Table, mean_sd, plot_style

Claim = tuple[str, str, str, str]
# --quick shows that an experiment runs. Its figures mean nothing.
_QUICK = {
    **dict.fromkeys(("epochs", "warmup_epochs", "gan_epochs", "cvae_epochs", "iterations"), 2),
    **dict.fromkeys(("hidden", "latent", "common", "relation_hidden"), 32),
    **dict.fromkeys(("gan_hidden", "gan_noise", "gan_components", "cvae_hidden"), 16),
    "generated_per_class": 10,
}


@dataclasses.dataclass(frozen=True)
class Study:
    """One experiment on one data set. Experiments with the same --out share their runs."""

    name: str
    source: str
    data: Dataset
    flags: argparse.Namespace

    def train(
        self, method: str | type[Method], options: Mapping[str, Any] | None = None, **arguments: Any
    ) -> Run:
        """Trains, goes on, or reads the finished run. With `search` or `grid` it is a sweep."""
        defaults = method_options(method)
        changed = {key: value for key, value in (options or {}).items() if value != defaults[key]}
        arguments = {key: value for key, value in arguments.items() if value is not None}
        parts = [method if isinstance(method, str) else method.name]
        parts += [f"{key}={value}" for key, value in sorted((changed | arguments).items())]
        label = re.sub(r"[^\w.=,-]+", "_", ",".join(parts))
        seeds = 1 if parts[0].removeprefix("watched-") in self.flags.one_seed else self.flags.seeds
        kind = "quick" if self.flags.quick else "seeds"
        folder = self.flags.out / "runs" / self.data.name / f"{kind}-{seeds}" / label
        if self.flags.quick:
            changed = {key: value for key, value in _QUICK.items() if key in defaults} | changed
            arguments["folds"] = 1
        print(f"{self.data.name}: {label}", file=sys.stderr)
        call = zsl_jax.sweep if arguments.keys() & {"search", "grid"} else zsl_jax.train
        saving = {"out": folder, "resume": True}
        return call(self.data, method, changed, seeds=seeds, **arguments, **saving)

    def on(self, data: Dataset, variant: object) -> "Study":
        """For runs on data that was made from this study's."""
        named = dataclasses.replace(data, name=f"{self.data.name}-{variant}".replace(" ", "-"))
        return dataclasses.replace(self, data=named)

    def table(
        self, part: str, header: Sequence[str], rows: Iterable[Sequence[Any]], caption: str
    ) -> None:
        """Prints a table, and writes it as Markdown, LaTeX and CSV."""
        seeds = f"seeds: {self.flags.seeds}" + "".join(f", {n} 1" for n in self.flags.one_seed)
        table = Table(header, list(rows), f"{caption} ({self.data.name}; {seeds})")
        forms = {"md": table.markdown(), "tex": table.latex(), "csv": table.csv()}
        for suffix, text in forms.items():
            self._path(part, suffix).write_text(text, encoding="utf-8")
        print(forms["md"])

    def figure(self, part: str, panels: int, draw: Callable[[Sequence[Any]], None]) -> None:
        with plot_style():
            figure = Figure(figsize=(1 + 3.8 * panels, 3.3))
            draw(figure.subplots(1, panels, squeeze=False)[0])
            figure.savefig(self._path(part, "png"), dpi=110)

    def claims(
        self, claims: Iterable[tuple[str, Run, Run, str]], judged: Iterable[Claim] = ()
    ) -> None:
        """Each of `claims` says that its first run beats its second in a metric."""
        rows = list(judged)
        for claim, winner, loser, metric in claims:
            difference = zsl_jax.compare(winner, loser, metric)
            rows.append((claim, metric, *verdict(difference.mean, difference.low, difference.high)))
        header = ("claim", "measure", "difference", "verdict")
        self.table("claims", header, rows, "Claims, by a paired 95% bootstrap interval")

    def _path(self, part: str, suffix: str) -> Path:
        return self.flags.out / f"{self.name}-{self.data.name}-{part}.{suffix}"


def verdict(mean: float, low: float, high: float, digits: int = 1) -> tuple[str, str]:
    word = "holds" if low > 0 else "doesn't hold" if high < 0 else "within noise"
    return f"{mean:+.{digits}f} ({low:+.{digits}f} to {high:+.{digits}f})", word


def figures(run: Run, names: Iterable[str]) -> list[str]:
    return [mean_sd(run.results["test"][name]) for name in names]


def main(
    name: str,
    experiment: Callable[[Study], None],
    add_flags: Callable[[argparse.ArgumentParser], Any] = lambda parser: None,
    arguments: Sequence[str] | None = None,
) -> None:
    parser = argparse.ArgumentParser(
        f"python -m experiments.{name}", description=experiment.__doc__
    )
    parser.add_argument("data", nargs="*", default=["glyphs"], metavar="DATA")
    parser.add_argument("--seeds", type=int, default=1, metavar="N")
    parser.add_argument(
        "--one-seed",
        nargs="+",
        default=[],
        choices=registered(),
        metavar="METHOD",
        help="methods that are too slow for --seeds",
    )
    parser.add_argument("--out", type=Path, default=Path("runs"), metavar="DIR")
    parser.add_argument("--quick", action="store_true", help="tiny networks and two epochs")
    add_flags(parser)
    flags = parser.parse_args(arguments)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(flags.out / "compiled"))
    try:
        for study in [Study(name, source, _load(source), flags) for source in flags.data]:
            experiment(study)
    except ZslError as error:
        parser.exit(2, f"Error: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130, "Stopped. Repeat the command to go on.\n")


def _load(source: str) -> Dataset:
    data = zsl_jax.load(source)
    if not 0 < len(data.pool_rows("unseen")) < len(data.test_rows):
        raise ZslError(f"{data.name} needs test samples of seen and of unseen classes.")
    return data
