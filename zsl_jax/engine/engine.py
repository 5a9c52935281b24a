"""Runs jobs in waves, each job once, and keeps what they give in a store. It knows no method."""

import dataclasses
import functools
import math
import time
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from jaxtyping import Float
from more_itertools import map_reduce

from zsl_jax.contracts import History, Progress, Store, Task, Weights, as_host
from zsl_jax.engine.devices import place, run_mesh, runs_per_device
from zsl_jax.engine.hosts import highest
from zsl_jax.engine.interrupts import Interrupted, StopRequest
from zsl_jax.engine.jobs import Job, Judge, as_history, random_key
from zsl_jax.engine.mappings import make_room_for_programs
from zsl_jax.engine.programs import RunInputs
from zsl_jax.engine.wave import Wave, bytes_per_run

_CHECKPOINT = "wave"


@dataclasses.dataclass
class Engine:
    """`wave_size` caps the runs in a wave, in place of the estimate from the device's memory."""

    store: Store
    progress: Progress
    stop: StopRequest = dataclasses.field(default_factory=StopRequest)
    wave_size: int | None = None
    checkpoint_seconds: float | None = None

    def __post_init__(self) -> None:
        self.histories = self.store.histories()
        self._checkpoint = self.store.load(_CHECKPOINT)
        self._mesh = run_mesh()
        self._placed: tuple[Any, Any] = None, None
        # The jobs that share an earlier stage come together, so a few outputs at hand are enough.
        self._earlier_output = functools.lru_cache(maxsize=4)(self._load_or_solve)

    def run(self, jobs: Sequence[Job], label: str, judge: Judge | None = None) -> list[History]:
        """Each job's history. Without a judge the jobs' outputs are kept too, for `output`."""
        distinct = list(dict.fromkeys(jobs))
        for name, earlier in map_reduce(
            _trained_before(distinct), lambda job: job.stage.name
        ).items():
            self.run(earlier, f"{label}, {name}")
        self._label, self._jobs = label, distinct
        self._report()
        self._solve_all([job for job in distinct if not job.stage.is_trained], judge)
        trained = [job for job in distinct if job.stage.is_trained]
        for alike in map_reduce(trained, _program_of).values():
            for wave in self.waves(alike):
                self._train(wave, judge)
        return [self.histories[job.key] for job in jobs]

    def output(self, job: Job) -> Weights:
        """The output of a job that has run."""
        stored = self.store.load(job.key)
        assert stored is not None, f"{job.stage.name} has not run"
        return stored

    def _device_features(self, job: Job) -> Float[Array, "rows features"]:
        """The jobs of one call share their features, which go to the devices once."""
        if self._placed[0] is not (features := job.split.task.features):
            self._placed = (
                features,
                place(np.asarray(features, np.float32), self._mesh, by_run=False),
            )
        return self._placed[1]

    def _task(self, job: Job) -> Task:
        outputs = {earlier.stage.name: self._earlier_output(earlier) for earlier in job.earlier}
        return job.split.task.replace(earlier=outputs)

    def _load_or_solve(self, job: Job) -> Weights:
        return self.output(job) if job.stage.is_trained else self._solve(job)

    def _solve(self, job: Job) -> Weights:
        task = self._task(job)
        return job.stage.output(job.stage.init(random_key(job.entropy, 0), task), task)

    def _solve_all(self, jobs: Sequence[Job], judge: Judge | None) -> None:
        for split, of_split in map_reduce(self._unfinished(jobs), lambda job: job.split).items():
            make_room_for_programs()
            histories: dict[str, History] = {}
            for job in of_split:
                weights, figures = self._solve(job), {}
                if judge is None:
                    self.store.save(job.key, as_host(weights))
                else:
                    figures = judge(job.stage, weights, split.task, split.holdout)
                histories[job.key] = as_history(
                    {name: np.asarray(value)[None] for name, value in figures.items()}
                )
            self._finish(histories)
            self._report()
            if signal_number := highest(self.stop.signal_number)[0]:
                raise Interrupted(signal_number)

    def _run_of(self, job: Job) -> RunInputs:
        task = self._task(job).replace(features=None)
        return RunInputs(job.stage, job.entropy, task, job.split.holdout)

    def waves(self, jobs: Sequence[Job]) -> Iterator[list[Job]]:
        """Waves of one size, so that one compiled program serves them all.

        They are cut from all the jobs, finished or not, so that a resumed run rounds as a whole
        one does. An unfinished job stands in for the finished ones, and fills the last wave.
        """
        if not self._unfinished(jobs):
            return
        devices, features = self._mesh.size, self._device_features(jobs[0])
        most = self.wave_size or devices * runs_per_device(
            bytes_per_run(self._run_of(jobs[0]), features), features.nbytes
        )
        waves = math.ceil(len(jobs) / max(most // devices * devices, devices))
        size = math.ceil(len(jobs) / waves / devices) * devices
        jobs = sorted(jobs, key=lambda job: (job.epochs, job.split.seed, job.split.fold))
        for start in range(0, len(jobs), size):
            wave = jobs[start : start + size]
            if unfinished := self._unfinished(wave):
                wave = [unfinished[0] if job.key in self.histories else job for job in wave]
                yield wave + [unfinished[0]] * (size - len(wave))

    def start(self, jobs: Sequence[Job], judge: Judge | None = None) -> Wave:
        """One of `waves` on the devices: at its checkpoint if it has one, and else at the start."""
        keys, runs = [job.key for job in jobs], [self._run_of(job) for job in jobs]
        return Wave(keys, runs, self._device_features(jobs[0]), self._mesh, judge, self._checkpoint)

    def _train(self, jobs: Sequence[Job], judge: Judge | None) -> None:
        make_room_for_programs()
        wave = self.start(jobs, judge)
        running = {job.key: job.epochs for job in jobs}
        saved_at = time.monotonic()
        while running:
            wave.advance()
            ended = [key for key in running if running[key] <= wave.epoch or wave.has_diverged(key)]
            if ended:
                if judge is None:
                    for key, output in zip(ended, wave.outputs(ended), strict=True):
                        self.store.save(key, output)
                self._finish({key: wave.history(key) for key in ended})
                running = {key: epochs for key, epochs in running.items() if key not in ended}
            every = self.checkpoint_seconds
            is_due = every is not None and time.monotonic() - saved_at >= every
            signal_number, save = highest(self.stop.signal_number, is_due)
            if running and (save or signal_number):
                self.store.save(_CHECKPOINT, wave.checkpoint())
                saved_at = time.monotonic()
            self._report(wave.epoch * len(running))
            if signal_number:
                raise Interrupted(signal_number)

    def _unfinished(self, jobs: Iterable[Job]) -> list[Job]:
        return [job for job in jobs if job.key not in self.histories]

    def _finish(self, histories: dict[str, History]) -> None:
        self.store.add_histories(histories)
        self.histories.update(histories)

    def _report(self, epochs_in_wave: int = 0) -> None:
        """Progress in epochs, where a closed form counts as one."""
        total = sum(max(job.epochs, 1) for job in self._jobs)
        left = sum(max(job.epochs, 1) for job in self._unfinished(self._jobs))
        self.progress(self._label, total - left + epochs_in_wave, total)


def _trained_before(jobs: Iterable[Job]) -> Iterator[Job]:
    """The nearest trained stages that the jobs wait for. Closed forms are solved when needed."""
    for job in jobs:
        for earlier in job.earlier:
            yield from [earlier] if earlier.stage.is_trained else _trained_before([earlier])


def _program_of(job: Job) -> Hashable:
    """Equal for jobs whose static options and shapes agree, which can share a wave."""
    leaves, structure = jax.tree.flatten((job.stage, job.split.task, job.split.holdout))
    return structure, tuple(np.shape(leaf) for leaf in leaves)
