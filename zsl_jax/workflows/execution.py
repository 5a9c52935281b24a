"""Carrying out a plan: the folder, the engine, the signals and the clock around an experiment."""

import contextlib
import dataclasses
import hashlib
import json
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from zsl_jax.compilation import measuring_compilation
from zsl_jax.contracts import Method, Store, Tree
from zsl_jax.engine.devices import describe_devices
from zsl_jax.engine.engine import Engine
from zsl_jax.engine.hosts import LeaderStore, on_leader
from zsl_jax.engine.memory_store import MemoryStore
from zsl_jax.errors import ZslError, argument
from zsl_jax.options import option_values
from zsl_jax.progress import Progress, no_progress
from zsl_jax.protocol.epochs import Epoch, EpochReporter
from zsl_jax.protocol.experiment import ResultCache, run_experiment
from zsl_jax.protocol.plan import Plan, require_within
from zsl_jax.runs.code import digesting
from zsl_jax.runs.results import record
from zsl_jax.runs.run import Run, as_records, load_run
from zsl_jax.runs.validation_cache import as_cache, as_record, read_record
from zsl_jax.store.folder import RunFolder
from zsl_jax.store.origin import origin_of
from zsl_jax.store.records import WORK
from zsl_jax.store.work import FolderStore


@dataclasses.dataclass(frozen=True)
class Execution:
    """Where and how a plan is carried out. None of it changes a figure beyond rounding."""

    out: str | os.PathLike[str] | None
    resume: bool
    overwrite: bool
    wave_size: int | None
    checkpoint_seconds: float
    progress: Progress | None
    on_epoch: Callable[[Epoch], object] | None
    label: str | None

    def __post_init__(self) -> None:
        if self.resume and self.out is None:
            raise ZslError(
                f"{argument('--resume')} needs the {argument('--out')} of the run to go on with."
            )
        if self.resume and self.overwrite:
            raise ZslError(
                f"{argument('--resume')} keeps what is in {argument('--out')} and "
                f"{argument('--overwrite')} drops it. Give one."
            )
        if self.wave_size is not None:
            require_within("--wave-size", self.wave_size, 1, 1_000_000)
        label = self.label
        if label is not None and not (
            isinstance(label, str) and label.strip() and label.isprintable()
        ):
            raise ZslError(f"{argument('--label')} is {label!r}, but must be one line of text.")


def execute(
    configurations: Sequence[Method],
    plan: Plan,
    execution: Execution,
    *,
    is_sweep: bool = False,
    halving: bool = False,
) -> Run:
    def work(folder: RunFolder | None) -> tuple[Run, Tree]:
        started, findings, label = time.perf_counter(), ResultCache(), execution.label
        with contextlib.ExitStack() as stack:
            store: Store = MemoryStore()
            if folder:
                path = folder.path
                on_disk = FolderStore(path / WORK, execution.checkpoint_seconds)
                store = LeaderStore(stack.enter_context(on_disk))
                if on_leader(lambda: folder.is_growing):
                    findings = as_cache(on_leader(lambda: read_record(path)))
                    label = label or on_leader(lambda: load_run(path).results.get("label"))
            engine = Engine(
                store,
                execution.progress or no_progress,
                wave_size=execution.wave_size,
                checkpoint_seconds=execution.checkpoint_seconds if folder else None,
                on_epoch=execution.on_epoch and EpochReporter(execution.on_epoch, configurations),
            )
            if folder:
                stack.enter_context(engine.stop.listening())
            compiler = stack.enter_context(measuring_compilation())
            outcome = run_experiment(configurations, plan, engine, findings, halving=halving)
        total = time.perf_counter() - started
        seconds = {"compile": compiler.seconds, "train": total - compiler.seconds, "total": total}
        cost = {"device": describe_devices(), "seconds": seconds, "compiled": compiler.programs}
        run = record(outcome, plan, {"label": label, "code": code, **cost}, is_sweep=is_sweep)
        return run, as_record(findings, outcome.refits)

    with digesting(configurations) as code:
        if execution.out is None:
            return work(None)[0]
        data, options = plan.splitter.data, [option_values(method) for method in configurations]
        request = {
            "method": configurations[0].name,
            "options": options[0],
            "command": "sweep" if is_sweep else "train",
            "halving": halving,
            **plan_request(plan),
            "configurations_sha256": _sha256(options[1:]),
            "configurations": [_sha256(values)[:16] for values in options],
            "code": code,
            "val_classes": [
                [data.class_names[i] for i in ids] for ids in plan.splitter.class_lists
            ],
            "origin": origin_of(data, execution.out),
        }
        resume, overwrite, label = execution.resume, execution.overwrite, execution.label
        with RunFolder(Path(execution.out)) as folder:
            if on_leader(lambda: folder.claim(request, resume=resume, overwrite=overwrite)):
                if label:
                    on_leader(lambda: folder.relabel(label))
                return load_run(folder.path)
            run, cache = work(folder)
            records = dataclasses.replace(as_records(run), request=request, validation_cache=cache)
            on_leader(lambda: folder.finish(records))
        return dataclasses.replace(run, folder=folder.path)


def plan_request(plan: Plan) -> dict[str, Any]:
    """What must be the same in a plan for one run to go on from another."""
    return {
        "data_sha256": plan.splitter.data.sha256,
        "seeds": list(plan.seeds),
        **plan.settings,
    }


def _sha256(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
