"""A sitting on many texts, from an empty cache of features, beside a plain refit."""

import csv
import os
import re
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from experiments.labelling.sitting import Sitting, sitting
from zsl_jax.data.cells import write_csv
from zsl_jax.store.labels import read_labels

_SECONDS_TO_READ = 0.2
_REFITS, _AT_ONCE = 8, 100


def table(source: Path, count: int, *, cached: bool) -> Iterator[list[str]]:
    """`source` has the columns text and class. A ticket's number makes each copy a new text."""
    with source.open(encoding="utf-8") as file:
        real = [(row["text"], row["class"]) for row in csv.DictReader(file)]
    texts, truth = zip(*(real[row % len(real)] for row in range(count)), strict=True)
    with tempfile.TemporaryDirectory() as scratch:
        inbox, classes, run = (Path(scratch, name) for name in ("inbox.csv", "classes.txt", "run"))
        write_csv(inbox, [["text"], *([f"{text} #{row}"] for row, text in enumerate(texts))])
        classes.write_text("\n".join(sorted(set(truth))), encoding="utf-8")
        cache = {} if cached else {"ZSL_FEATURE_CACHE": str(Path(scratch, "cache"))}
        start = time.perf_counter()
        with sitting(
            inbox, "--classes", classes, "--out", run, environment=os.environ | cache
        ) as s:
            yield ["", "Median", "95th percentile", "Slowest", "Times measured"]
            yield _row("The page opens, s", [time.perf_counter() - start])
            answers = []
            while (status := s.ask("status"))["encoded"] < status["total"]:
                answers.append(_answer(s, truth))
                time.sleep(5 * _SECONDS_TO_READ)
            yield _row("All texts are encoded, s", [time.perf_counter() - start])
            yield from _answers("while encoding", answers)
            yield from _refits(s, truth)
            answers = [time.sleep(_SECONDS_TO_READ) or _answer(s, truth) for _ in range(60)]  # type: ignore[func-returns-value]
            yield from _answers("while refitting", answers)
            for name in sorted(set(truth))[:30]:
                guessed = s.ask("samples", kind="guess", name=name, count=_AT_ONCE)["samples"]
                s.label([one["row"] for one in guessed if truth[one["row"]] == name], name)
            yield from _refits(s, truth)
            for view in ("progress", "groups", "curve"):
                yield _row(f"The view of {view}, s", [_timed(s.ask, view)[0]])
            status = Path(f"/proc/{s.process.pid}/status").read_text(encoding="utf-8")
            yield _row("Peak memory, GB", [int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) * 1024e-9])
        yield _peer(run, count)


def _answer(s: Sitting, truth: tuple[str, ...]) -> tuple[float, float]:
    fetching, sample = _timed(s.next)
    return 1000 * _timed(s.label, [sample["row"]], truth[sample["row"]])[0], 1000 * fetching


def _answers(when: str, answers: list[tuple[float, float]]) -> Iterator[list[str]]:
    for what, times in zip(
        ("A label is saved", "The next sample"), np.transpose(answers), strict=False
    ):
        yield _row(f"{what} {when}, ms", times)


def _refits(s: Sitting, truth: tuple[str, ...]) -> Iterator[list[str]]:
    labels = s.settled()["labelled"]
    times = [_timed(lambda: (_answer(s, truth), s.settled()))[0] for _ in range(_REFITS)]
    yield _row(f"New guesses at {labels:,} labels, s", times)


def _peer(run: Path, count: int) -> list[str]:
    """It gives no held-out guesses, no calibration and no questions."""
    labels = read_labels(run)
    features = np.stack([label.vector for label in labels])
    pool, names = np.resize(features, (count, features.shape[1])), [one.name for one in labels]
    times = [
        _timed(lambda: LogisticRegression(C=30).fit(features, names).predict_proba(pool))[0]
        for _ in range(3)
    ]
    return _row(f"scikit-learn's logistic regression at {len(labels):,} labels, s", times)


def _timed(call: Any, *arguments: Any) -> tuple[float, Any]:
    start, result = time.perf_counter(), call(*arguments)
    return time.perf_counter() - start, result


def _row(name: str, values: Any) -> list[str]:
    figures = np.percentile(values, [50, 95, 100] if len(values) > 1 else [50])
    return [name, *[*(f"{one:.3g}" for one in figures), "", ""][:3], str(len(values))]
