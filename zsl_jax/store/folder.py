"""Taking an output folder: one process at a time, and never over another run unasked."""

import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import filelock

from zsl_jax.errors import ZslError, argument
from zsl_jax.store.files import FORMAT, read_versioned_json, reading, write_json, writing
from zsl_jax.store.request import asks_for_more

REQUEST, RESULTS, WORK = "request.json", "results.json", "checkpoints"
MODELS, HISTORY, PREDICTIONS, SWEEP = "models", "history.json", "predictions.npz", "sweep.csv"
FINDINGS = "findings.json.gz"
# In the order of removal: a folder must never look finished, or unowned, while parts remain.
_CONTENTS = (RESULTS, WORK, MODELS, HISTORY, PREDICTIONS, SWEEP, FINDINGS, REQUEST)
# A whole run, whose files are on their way into the folder.
_NEXT = ".next-run"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = filelock.FileLock(path / ".lock", timeout=0)

    def claim(self, request: Mapping[str, Any], *, resume: bool, overwrite: bool) -> bool:
        """Takes the folder for this request. True if it already holds the finished run.

        A run that is to grow stays as it is, with its own request, until `finish`.
        """
        if resume and overwrite:
            raise ZslError(
                f"{argument('--resume')} keeps what is in {argument('--out')} and "
                f"{argument('--overwrite')} drops it. Give one."
            )
        with writing(self.path):
            # A finished run is only read, so its folder may well be read-only.
            if resume and not (self.path / _NEXT).exists() and self._has_finished(request):
                return True
            self._take_lock()
            self._move_in()
            if not (self.path / REQUEST).exists():
                self._require_unused()
            elif resume:
                if self._has_finished(request):
                    return True
                stored = read_versioned_json(self.path / REQUEST)
                if stored["format"] == FORMAT and "code" in stored:
                    return False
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

    def finish(self, request: Mapping[str, Any], save: Callable[[Path], None]) -> None:
        """The run is saved aside first, so that a kill leaves the old run whole, or the new."""
        aside = self.path / WORK / "run"
        with writing(self.path):
            shutil.rmtree(aside, ignore_errors=True)
            write_json(aside / REQUEST, {"format": FORMAT, **request})
            save(aside)
            aside.rename(self.path / _NEXT)
            self._move_in()

    def label(self) -> str | None:
        """That of the finished run, if there is one."""
        path = self.path / RESULTS
        return read_versioned_json(path).get("label") if path.exists() else None

    def relabel(self, label: str) -> None:
        if self.label() != label:
            with writing(self.path):
                self._take_lock()
            results = read_versioned_json(self.path / RESULTS)
            write_json(self.path / RESULTS, results | {"label": label})

    def release(self) -> None:
        self._lock.release(force=True)

    def _has_finished(self, request: Mapping[str, Any]) -> bool:
        """Refuses a request for another run than the folder's."""
        if not (self.path / REQUEST).exists():
            return False
        is_finished = (self.path / RESULTS).exists()
        stored = read_versioned_json(self.path / REQUEST)
        with reading(self.path / REQUEST):
            grows = asks_for_more(self.path, stored, request, is_finished=is_finished)
        return is_finished and not grows

    def _move_in(self) -> None:
        """It can be stopped anywhere, and done again."""
        source = self.path / _NEXT
        if (source / RESULTS).exists():
            self._remove(RESULTS, WORK)
            for name in reversed(_CONTENTS):
                if (source / name).is_dir():
                    self._remove(name)
                if (source / name).exists():
                    (source / name).replace(self.path / name)
        self._remove(_NEXT)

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

    def _remove(self, *names: str) -> None:
        for path in (self.path / name for name in names):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
