"""The protocol from end to end: validate, choose, refit, and score the test set once."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from zsl_jax.contracts import History, Method
from zsl_jax.core.calibration import OWN_SHARE
from zsl_jax.data.signs import input_warnings
from zsl_jax.engine.engine import Engine
from zsl_jax.engine.jobs import Job
from zsl_jax.errors import DivergedError, warn
from zsl_jax.model import Model
from zsl_jax.protocol.cautions import validation_warnings
from zsl_jax.protocol.plan import Plan
from zsl_jax.protocol.scaling import settle_scaling
from zsl_jax.protocol.scoring import Scored, score_model
from zsl_jax.protocol.selection import Choice, Trial, run_trials, unvalidated
from zsl_jax.protocol.splits import probe_positions
from zsl_jax.protocol.validation import failure, is_at_chance, training_figures


@dataclasses.dataclass(frozen=True)
class Refit:
    """One seed's final model. `histories` has one entry for each trained stage, by its name."""

    model: Model
    histories: dict[str, History]
    warnings: list[str]


@dataclasses.dataclass(frozen=True)
class Outcome:
    """`refits` and `test` have one entry for each seed; `test` none if there are no test labels."""

    trials: list[Trial]
    winner: Trial
    refits: list[Refit]
    test: list[Scored]
    warnings: list[str]
    scaling: str


def run_experiment(
    configurations: Sequence[Method], plan: Plan, engine: Engine, *, halving: bool = False
) -> Outcome:
    plan, notes = settle_scaling(plan, configurations[0], engine)
    notes = input_warnings(plan.splitter.data) + notes
    for note in notes:  # now, so that the user need not wait for a run that is wrong
        warn(note)
    if plan.folds:
        trials = run_trials(configurations, plan, engine, halving=halving)
    else:
        trials = [
            Trial(method, [unvalidated(method)] * len(plan.seeds), True)
            for method in configurations
        ]
    winner = max(trials, key=lambda trial: (trial.whole, trial.merit))
    _require_sound(winner, trials, plan)
    jobs = [
        Job(choice.method, plan.refit_split(choice.method, seed), choice.peak.epochs)
        for seed, choice in zip(plan.seeds, winner.choices, strict=True)
    ]
    engine.run(jobs, "refitting")
    refits = [
        _refit(job, choice, plan, engine) for job, choice in zip(jobs, winner.choices, strict=True)
    ]
    later = validation_warnings(winner, plan) + [n for refit in refits for n in refit.warnings]
    for note in later:
        warn(note)
    data = plan.splitter.data
    rows, labels = data.test_rows, data.labels[data.test_rows]
    test = [score_model(refit.model, data.features, rows, labels) for refit in refits if len(rows)]
    return Outcome(trials, winner, refits, test, notes + later, plan.splitter.scaling_name)


def _refit(job: Job, choice: Choice, plan: Plan, engine: Engine) -> Refit:
    data, task, seed = plan.splitter.data, job.split.task, job.split.seed
    model = Model(
        method=choice.method,
        weights=engine.output(job),
        class_names=data.class_names,
        descriptions=data.descriptions,
        seen=np.isin(np.arange(len(data.class_names)), data.seen),
        feature_count=data.features.shape[1],
        calibration=choice.peak.calibration,
        seed=seed,
        encoder=data.encoder,
        encoding=data.encoding,
        feature_names=data.feature_names,
        scaling=plan.splitter.scaling,
        own_share=OWN_SHARE,
    )
    probe = task.rows[probe_positions(task)]
    scores = model.scores(data.features[probe], calibrated=False)
    health = training_figures(scores, data.labels[probe], model.seen)
    history = engine.histories[job.key] | {name: [float(health[name])] for name in health}
    if reason := failure(history, len(data.seen)):
        raise _diverged(choice.method, seed, reason)
    notes = choice.method.warnings(model.weights)
    if is_at_chance(float(health["training_accuracy"]), len(data.seen)):
        notes.append(
            "The model does no better than chance on its own training samples, so its figures "
            "mean nothing. Train for more epochs, or check that the labels match the features."
        )
    return Refit(
        dataclasses.replace(model, spread=choice.peak.spread or float(health["spread"])),
        _stage_histories(job, engine),
        [f"Seed {seed}: {note}" for note in notes],
    )


def _stage_histories(job: Job, engine: Engine) -> dict[str, History]:
    histories: dict[str, History] = {}
    for earlier in job.earlier:
        histories |= _stage_histories(earlier, engine)
    return histories | ({job.stage.name: engine.histories[job.key]} if job.stage.is_trained else {})


def _require_sound(winner: Trial, trials: Sequence[Trial], plan: Plan) -> None:
    """The best trial has failed, or was stopped early, only if all that ran to the end failed."""
    for trial in [winner] if winner.whole else trials:
        for seed, choice in zip(plan.seeds, trial.choices, strict=True):
            if choice.failure:
                others = " No other configuration reached the end." if len(trials) > 1 else ""
                raise _diverged(choice.method, seed, choice.failure, others)


def _diverged(method: Method, seed: int, reason: str, context: str = "") -> DivergedError:
    remedy = (
        "Lower the learning rate or the loss weights, and check" if method.is_trained else "Check"
    )
    return DivergedError(
        f"{method.name} diverged with seed {seed}: {reason}.{context} There is no result.\n"
        f"{remedy} that features and descriptions differ from class to class."
    )
