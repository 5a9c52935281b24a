"""Choosing the configuration, the epoch and the calibration, from validation figures alone."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from zsl_jax.contracts import History, Method
from zsl_jax.core.calibration import Calibration
from zsl_jax.engine.engine import Engine
from zsl_jax.engine.jobs import Job
from zsl_jax.protocol.balance import HeldOut, choose_balance
from zsl_jax.protocol.configurations import candidates
from zsl_jax.protocol.halving import promise, rung_divisors, survivors
from zsl_jax.protocol.plan import Plan
from zsl_jax.protocol.splits import Truth
from zsl_jax.protocol.validation import FIGURES, failure, judge

_SMOOTHING = np.array([1, 2, 3, 2, 1])
_LEVEL = 0.1
# About what validation finds for SigLIP and for the sentence encoder.
_NAMES_TEMPERATURE = 0.25
_PER_SAMPLE = HeldOut._fields[:-2]


@dataclasses.dataclass(frozen=True)
class Peak:
    """The best point of one seed's validation curves. `merit` is the smoothed criterion there."""

    epochs: int = 0
    calibration: Calibration = dataclasses.field(default_factory=Calibration)
    figures: dict[str, float] = dataclasses.field(
        default_factory=lambda: dict.fromkeys(FIGURES, math.nan)
    )
    merit: float = -math.inf
    promise: float = -math.inf
    histories: Sequence[History] = ()
    spread: float | None = None
    fold_figures: Sequence[dict[str, float]] = ()
    held_out: Sequence[HeldOut] = ()


@dataclasses.dataclass(frozen=True)
class Choice:
    """What one seed's folds say of one configuration, whose open options `method` has settled."""

    method: Method
    peak: Peak
    failure: str | None = None

    @property
    def epochs_run(self) -> int:
        return max(len(history["zsl"]) for history in self.peak.histories) * self.method.is_trained


@dataclasses.dataclass(frozen=True)
class Trial:
    """One configuration, with a choice for each seed. A trial that is not `whole` was halved."""

    configuration: Method
    choices: list[Choice]
    whole: bool

    @property
    def merit(self) -> float:
        return float(np.mean([choice.peak.merit for choice in self.choices]))

    @property
    def promise(self) -> float:
        return float(np.mean([choice.peak.promise for choice in self.choices]))


def run_trials(
    configurations: Sequence[Method],
    plan: Plan,
    engine: Engine,
    *,
    halving: bool = False,
    label: str = "validating",
) -> list[Trial]:
    """Each configuration's trial, at the last rung that it reached.

    A rung ranks all its configurations together, whatever the waves. Survivors are packed into new
    waves and replay their first epochs, so that no state has to be kept for them.
    """
    divisors = [1]
    if halving and configurations[0].is_trained:
        divisors = rung_divisors(len(configurations), min(m.epochs for m in configurations))
    trials: dict[int, Trial] = {}
    alive = list(range(len(configurations)))
    for rung, divisor in enumerate(divisors, 1):
        step = label + (f", rung {rung} of {len(divisors)}" if len(divisors) > 1 else "")
        reached = _validate([configurations[n] for n in alive], divisor, plan, engine, step)
        trials.update(zip(alive, reached, strict=True))
        alive = survivors({number: trials[number].promise for number in alive})
    return list(trials.values())


def unvalidated(method: Method) -> Choice:
    """The stated default: all the epochs, the first candidates and no calibration."""
    calibration = Calibration(temperature=_NAMES_TEMPERATURE if method.uses_names else 1.0)
    return Choice(
        candidates(method)[0], Peak(method.epochs if method.is_trained else 0, calibration)
    )


def best_epoch(curve: Float[np.ndarray, " epochs"]) -> int:
    """From 0: the first on the smoothed curve's peak, so that a level curve does not run on."""
    merits = _smoothed(curve)
    return int(np.argmax(merits >= merits.max() - _LEVEL))


def find_peak(
    histories: Sequence[History],
    truths: Sequence[Truth],
    select: str,
    *,
    by_epoch: bool,
    fits_balance: bool = True,
) -> Peak:
    """The best epoch of the folds' mean curve, one calibration for all of them, and its figures."""

    def mean(name: str) -> Float[np.ndarray, " epochs"]:
        return np.mean([history[name] for history in histories], axis=0)

    # With one sample in each class none can be held out, and only zsl is known.
    criterion = "zsl" if np.isnan(mean(select)).any() else select
    curve = mean(criterion)
    best = best_epoch(curve)
    folds = [
        HeldOut._make([*(history[name][best, : len(truth[0])] for name in _PER_SAMPLE), *truth])
        for history, truth in zip(histories, truths, strict=True)
    ]
    scale, bias = choose_balance(folds) if fits_balance else (1.0, 0.0)
    of_folds = [fold.figures(scale, bias) for fold in folds]
    figures = {name: float(np.mean([fold[name] for fold in of_folds])) for name in FIGURES}
    return Peak(
        epochs=best + 1 if by_epoch else 0,
        calibration=Calibration(scale, bias, float(_smoothed(mean("temperature"))[best])),
        figures=figures,
        # The curve has each fold under its own calibration, so what sharing one costs comes off.
        merit=float(_smoothed(curve)[best] + figures[criterion] - curve[best]),
        promise=promise(curve),
        histories=_curves(histories),
        spread=float(mean("spread")[best]),
        fold_figures=of_folds,
        held_out=folds,
    )


def _tried(configuration: Method, plan: Plan) -> list[Method]:
    return candidates(configuration)[: None if plan.chooses_for(configuration) else 1]


def _curves(histories: Sequence[History]) -> list[History]:
    return [{n: values for n, values in h.items() if n not in _PER_SAMPLE} for h in histories]


def _validate(
    configurations: Sequence[Method], divisor: int, plan: Plan, engine: Engine, label: str
) -> list[Trial]:
    def folds(method: Method, seed: int) -> list[Job]:
        epochs = method.epochs // divisor if method.is_trained else 0
        return [Job(method, split, epochs) for split in plan.validation_splits(method, seed)]

    jobs = {
        (configuration, seed): {
            method: folds(method, seed) for method in _tried(configuration, plan)
        }
        for configuration in configurations
        for seed in plan.seeds
    }
    engine.run([j for tried in jobs.values() for fs in tried.values() for j in fs], label, judge)

    def choice(method: Method, folds: Sequence[Job]) -> Choice:
        histories = [engine.histories[job.key] for job in folds]
        for job, history in zip(folds, histories, strict=True):
            if reason := failure(history, len(job.split.task.classes.seen)):
                return Choice(method, Peak(histories=_curves(histories)), reason)
        truths = [job.split.holdout.truth for job in folds]
        rules = {"by_epoch": method.is_trained, "fits_balance": plan.fits_balance(method)}
        return Choice(method, find_peak(histories, truths, plan.select, **rules))

    def best_choice(configuration: Method, seed: int) -> Choice:
        choices = (choice(method, folds) for method, folds in jobs[configuration, seed].items())
        return max(choices, key=lambda choice: choice.peak.merit)

    whole = divisor == 1
    return [
        Trial(configuration, [best_choice(configuration, seed) for seed in plan.seeds], whole)
        for configuration in configurations
    ]


def _smoothed(curve: Float[np.ndarray, " epochs"]) -> Float[np.ndarray, " epochs"]:
    padded = np.pad(curve, len(_SMOOTHING) // 2, mode="edge")
    return np.convolve(padded, _SMOOTHING / _SMOOTHING.sum(), mode="valid")
