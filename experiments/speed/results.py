"""The time to a result on real data, beside PyTorch and scikit-learn."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import balanced_accuracy_score

import zsl_jax
from experiments.speed.torch_training import Rival
from experiments.speed.workload import Workload
from zsl_jax import Dataset, Method, Run
from zsl_jax.protocol.splits import REFIT, Splitter
from zsl_jax.stages.moments import Moments

_SHRINKAGE = 0.3


def beside_peers(data: Dataset, method: Method, *, compiled: bool) -> Iterator[list[str]]:
    """The header, and then each row as it is measured."""
    yield ["What", "Seconds", "Result"]
    seconds, run = _timed(lambda: zsl_jax.train(data, method))
    yield _row(f"`{method.name}`: validation, the refit and the test", seconds, run)
    forms = {"plain": (False, False), "fused Adam": (True, False)}
    forms |= {"fused Adam and `torch.compile`": (True, True)} if compiled else {}
    for name, (fused, is_compiled) in forms.items():
        yield _row(f"PyTorch, {name}", *_peer(data, method, run, fused=fused, compiled=is_compiled))
    yield from _beside_lda(data)


def _peer(data: Dataset, method: Method, ours: Run, **form: bool) -> tuple[float, Run]:
    """It makes the same fits. Its scoring is not timed, and it is told when to stop."""
    folds = zsl_jax.Folds(data, folds=ours.results["protocol"]["folds"])
    epochs = [len(fold["zsl"]) for fold in ours.history[0]["folds"]]
    fits = [*zip(range(len(epochs)), folds.validation[0], epochs, strict=True)]
    seconds, scores = 0.0, []
    for fold, part, count in [*fits, (REFIT, folds.final[0], ours.results["chosen"]["epochs"][0])]:
        workload = Workload(method, Splitter(data), fold)
        spent, weights = Rival(workload).fit(count, **form)
        seconds += spent
        scores.append(np.zeros((len(part.scored), len(data.class_names)), np.float32))
        scores[-1][:, np.append(part.seen, part.unseen)] = method.scores(
            weights, jax.device_put(data.features[part.scored]), workload.task.classes
        )
    named = {"method": "peer", "setting": method.setting}
    return seconds, zsl_jax.run_from_scores(folds, [scores[:-1]], scores[-1:], **named)  # type: ignore[arg-type]


def _beside_lda(data: Dataset) -> Iterator[list[str]]:
    """LDA knows no unseen class, so both fit once and choose among the seen ones."""
    rows = data.test_rows[np.isin(data.labels[data.test_rows], data.seen)]
    features, labels = data.features[rows], data.labels[rows]

    def ours() -> np.ndarray:
        method: Any = zsl_jax.methods.method_class("gaussian")().replace(shrinkage=_SHRINKAGE)
        task, key = Splitter(data).split(0, REFIT, "inductive", None).task, jax.random.key(0)
        weights = method.init(key, task.replace(earlier={Moments.name: Moments().init(key, task)}))
        return data.seen[jax.jit(method.scores)(weights, features, task.classes).argmax(axis=1)]

    def theirs() -> np.ndarray:
        model = LinearDiscriminantAnalysis("lsqr", _SHRINKAGE)
        return model.fit(data.features[data.train_rows], data.labels[data.train_rows]).predict(
            features
        )

    for name, work in (("`gaussian`", ours), ("scikit-learn's shrinkage LDA", theirs)):
        seconds, predicted = _timed(work)
        accuracy = 100 * balanced_accuracy_score(labels, predicted)
        yield [f"{name}: one fit", f"{seconds:.1f}", f"{accuracy:.1f}% among the seen classes"]


def _row(name: str, seconds: float, run: Run) -> list[str]:
    return [name, f"{seconds:.1f}", f"`h` {run.results['test']['h'][0]:.1f}"]


def _timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result
