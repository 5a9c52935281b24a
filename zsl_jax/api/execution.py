"""Carrying out a plan: the folder, the engine, the signals and the clock around an experiment."""

import contextlib
import dataclasses
import hashlib
import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from zsl_jax.contracts import Method, Progress, Store, no_progress
from zsl_jax.engine.compilation import measuring_compilation
from zsl_jax.engine.devices import describe_devices
from zsl_jax.engine.engine import Engine
from zsl_jax.engine.hosts import LeaderStore, on_leader
from zsl_jax.engine.memory_store import MemoryStore
from zsl_jax.errors import ZslError, argument
from zsl_jax.options import option_values
from zsl_jax.protocol.experiment import run_experiment
from zsl_jax.protocol.plan import Plan, require_within
from zsl_jax.runs.folder import WORK, RunFolder
from zsl_jax.runs.results import record
from zsl_jax.runs.run import Run, read_run, save_run
from zsl_jax.runs.store import FolderStore


@dataclasses.dataclass(frozen=True)
class Execution:
    """Where and how a plan is carried out. None of it changes a figure beyond rounding."""

    out: str | os.PathLike[str] | None
    resume: bool
    overwrite: bool
    wave_size: int | None
    checkpoint_seconds: float
    progress: Progress | None

    def __post_init__(self) -> None:
        if self.resume and self.out is None:
            raise ZslError(
                f"{argument('--resume')} needs the {argument('--out')} of the run to go on with."
            )
        if self.wave_size is not None:
            require_within("--wave-size", self.wave_size, 1, 1_000_000)


def execute(
    configurations: Sequence[Method],
    plan: Plan,
    execution: Execution,
    *,
    is_sweep: bool = False,
    halving: bool = False,
) -> Run:
    def work(folder: Path | None) -> Run:
        started = time.perf_counter()
        with contextlib.ExitStack() as stack:
            store: Store = MemoryStore()
            if folder:
                store = LeaderStore(
                    stack.enter_context(contextlib.closing(FolderStore(folder / WORK)))
                )
            engine = Engine(
                store,
                execution.progress or no_progress,
                wave_size=execution.wave_size,
                checkpoint_seconds=execution.checkpoint_seconds if folder else None,
            )
            if folder:
                stack.enter_context(engine.stop.listening())
            compiler = stack.enter_context(measuring_compilation())
            outcome = run_experiment(configurations, plan, engine, halving=halving)
        total = time.perf_counter() - started
        seconds = {"compile": compiler.seconds, "train": total - compiler.seconds, "total": total}
        cost = {"device": describe_devices(), "seconds": seconds, "compiled": compiler.programs}
        return record(outcome, plan, cost, is_sweep=is_sweep)

    if execution.out is None:
        return work(None)
    options = [option_values(method) for method in configurations]
    request = {
        "method": configurations[0].name,
        "options": options[0],
        "command": "sweep" if is_sweep else "train",
        "halving": halving,
        **plan_request(plan),
        "configurations_sha256": hashlib.sha256(json.dumps(options[1:]).encode()).hexdigest(),
    }
    return in_folder(Path(execution.out), request, work, execution.resume, execution.overwrite)


def plan_request(plan: Plan) -> dict[str, Any]:
    """What must be the same in a plan for one run to go on from another."""
    return {
        "data_sha256": plan.splitter.data.sha256,
        "seeds": list(plan.seeds),
        **plan.settings,
    }


def in_folder(
    path: Path,
    request: Mapping[str, Any],
    work: Callable[[Path], Run],
    resume: bool,
    overwrite: bool,
) -> Run:
    """Claims the folder, does the work unless it is done already, and saves the run."""
    folder = RunFolder(path)
    try:
        if on_leader(lambda: folder.claim(request, resume=resume, overwrite=overwrite)):
            run = read_run(path)
        else:
            run = dataclasses.replace(work(path), folder=path)
            on_leader(lambda: save_run(path, run))
        on_leader(folder.drop_checkpoints)
        return run
    finally:
        folder.release()
