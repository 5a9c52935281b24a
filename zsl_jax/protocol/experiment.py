"""The protocol from end to end: validate, choose, refit, and score the test set once."""

import dataclasses
from collections.abc import Sequence

from zsl_jax.contracts import History, Method
from zsl_jax.data import Dataset
from zsl_jax.data.signs import input_warnings
from zsl_jax.engine.engine import Engine
from zsl_jax.engine.jobs import Job
from zsl_jax.errors import DivergedError, warn
from zsl_jax.methods.zero_shot import ZeroShot
from zsl_jax.model import Model
from zsl_jax.protocol.cautions import validation_warnings
from zsl_jax.protocol.configurations import candidates
from zsl_jax.protocol.members import settle_members
from zsl_jax.protocol.plan import Plan
from zsl_jax.protocol.refit import final_model
from zsl_jax.protocol.scaling import settle_scaling
from zsl_jax.protocol.scoring import Scored, score_model
from zsl_jax.protocol.selection import Trial, run_trials, unvalidated
from zsl_jax.protocol.splits import probe_positions
from zsl_jax.protocol.validation import failure, is_at_chance, training_figures


@dataclasses.dataclass(frozen=True)
class Refit:
    """One seed's final model. `histories` has one entry for each trained stage, by its name."""

    model: Model
    histories: dict[str, History]


@dataclasses.dataclass(frozen=True)
class Outcome:
    """`refits` and `test` have one entry for each seed; `test` none if there are no test labels."""

    trials: list[Trial]
    winner: Trial
    refits: list[Refit]
    test: list[Scored]
    warnings: list[str]
    scaling: str
    baseline: "Outcome | None" = None


def run_experiment(
    configurations: Sequence[Method], plan: Plan, engine: Engine, *, halving: bool = False
) -> Outcome:
    data, given = plan.splitter.data, plan
    plan, notes = settle_scaling(plan, configurations[0], engine)
    notes = input_warnings(data) + notes
    for note in notes:  # now, so that the user need not wait for a run that is wrong
        warn(note)
    outcome = _choose_and_score(configurations, plan, engine, halving)
    later = validation_warnings(outcome.winner, plan) + outcome.warnings
    for note in later:
        warn(note)
    baseline = None
    if (
        data.name_vectors is not None
        and len(data.seen) + len(data.test_rows)
        and configurations[0] != ZeroShot()
    ):
        baseline = _choose_and_score([ZeroShot()], given, engine, halving=False)
    return dataclasses.replace(outcome, warnings=notes + later, baseline=baseline)


def _choose_and_score(
    configurations: Sequence[Method], plan: Plan, engine: Engine, halving: bool
) -> Outcome:
    splitter, data = plan.splitter, plan.splitter.data
    settled = [settle_members(method, plan, engine) for method in configurations]
    if plan.folds:
        likely = candidates(settled[0])[0]
        engine.expect([Job.whole(likely, plan.refit_split(likely, seed)) for seed in plan.seeds])
        trials = run_trials(settled, plan, engine, halving=halving)
    else:
        trials = [Trial(m, [unvalidated(m)] * len(plan.seeds), True) for m in settled]
    trials = [Trial(m, t.choices, t.whole) for m, t in zip(configurations, trials, strict=True)]
    winner = max(trials, key=lambda trial: (trial.whole, trial.merit))
    _require_sound(winner, trials, plan)
    jobs = [
        Job(choice.method, plan.refit_split(choice.method, seed), choice.peak.epochs)
        for seed, choice in zip(plan.seeds, winner.choices, strict=True)
    ]
    engine.run(jobs, "refitting")
    refits, test, notes = [], [], []
    for job, choice in zip(jobs, winner.choices, strict=True):
        model = final_model(choice, engine.output(job), job.split, splitter)
        refits.append(Refit(model, _stage_histories(job, engine)))
        found = _health_warnings(model, job, data, engine.histories[job.key])
        notes += [f"Seed {model.seed}: {note}" for note in found]
        if len(rows := splitter.test_rows(model.seed)):
            test.append(score_model(model, data.features, rows, data.labels[rows]))
    return Outcome(trials, winner, refits, test, notes, splitter.scaling_name)


def _health_warnings(model: Model, job: Job, data: Dataset, history: History) -> list[str]:
    """Raises where the refit has failed."""
    task, trained = job.split.task, model.counts > 0
    if not task.count:
        return []
    probe = task.rows[probe_positions(task)]
    scores = model.scores(data.features[probe], calibrated=False)
    health = training_figures(scores, data.labels[probe], trained)
    if reason := failure(history | {name: [health[name]] for name in health}, trained.sum()):
        raise _diverged(model.method, model.seed, reason)
    notes = model.method.warnings(model.weights)
    if is_at_chance(health["training_accuracy"], trained.sum()):
        notes.append(
            "The model does no better than chance on its own training samples, so its figures "
            "mean nothing. Train for more epochs, or check that the labels match the features."
        )
    return notes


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
