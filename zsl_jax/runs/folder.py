"""Taking an output folder: one process at a time, and never over another run unasked."""

import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from zsl_jax.errors import ZslError, argument
from zsl_jax.runs.files import FORMAT, read_versioned_json, write_json, writing

REQUEST, RESULTS, WORK = "request.json", "results.json", "checkpoints"
MODELS, HISTORY, PREDICTIONS, SWEEP = "models", "history.json", "predictions.npz", "sweep.csv"
# In the order of removal: a folder must never look finished, or unowned, while parts remain.
_CONTENTS = (RESULTS, WORK, MODELS, HISTORY, PREDICTIONS, SWEEP, REQUEST)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = filelock.FileLock(path / ".lock", timeout=0)

    def claim(self, request: Mapping[str, Any], *, resume: bool, overwrite: bool) -> bool:
        """Takes the folder for this request. True if it already holds the finished run."""
        if resume and overwrite:
            raise ZslError(
                f"{argument('--resume')} keeps what is in {argument('--out')} and "
                f"{argument('--overwrite')} drops it. Give one."
            )
        with writing(self.path):
            # A finished run is only read, so its folder may well be read-only.
            if not (resume and (self.path / RESULTS).exists()):
                self._take_lock()
            if not (self.path / REQUEST).exists():
                self._require_unused()
            elif resume:
                self._require_same(request)
                if (self.path / RESULTS).exists():
                    return True
                if read_versioned_json(self.path / REQUEST)["format"] < FORMAT:
                    self._remove(WORK, MODELS)  # an earlier release's half-done work starts again
            elif overwrite:
                self._remove(*_CONTENTS)
            else:
                raise ZslError(
                    f"{self.path} already holds a run. Choose another {argument('--out')}, or add "
                    f"{argument('--resume')} to go on with it, or {argument('--overwrite')} to "
                    "replace it."
                )
        write_json(self.path / REQUEST, {"format": FORMAT, **request})
        return False

    def drop_checkpoints(self) -> None:
        shutil.rmtree(self.path / WORK, ignore_errors=True)

    def release(self) -> None:
        self._lock.release()

    def _take_lock(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise ZslError(
                f"Another process is writing to {self.path}. Wait for it, or choose another "
                f"{argument('--out')}."
            ) from None

    def _require_unused(self) -> None:
        for name in _CONTENTS:
            if (self.path / name).exists():
                raise ZslError(
                    f"{self.path} is no run folder, but holds {name}, which a run would replace. "
                    f"Choose another {argument('--out')}."
                )

    def _require_same(self, request: Mapping[str, Any]) -> None:
        changes = list(_differences(read_versioned_json(self.path / REQUEST), request))
        if changes:
            raise ZslError(
                f"{self.path} holds another run: {'; '.join(changes[:3])}.\n"
                f"Resume with the same options and data, or choose another {argument('--out')}."
            )

    def _remove(self, *names: str) -> None:
        for path in (self.path / name for name in names):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)


def _differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> Iterator[str]:
    """An entry that only one side has belongs to another release, or to another method."""
    for name in (name for name in wanted if name in stored):
        old, new = stored[name], wanted[name]
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _differences(old, new)
        elif old != new and name.endswith("_sha256"):
            yield f"it was made with other {name.removesuffix('_sha256').replace('_', ' ')}"
        elif old != new:
            yield f"{name} was {old}, and is now {new}"
