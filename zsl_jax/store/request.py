"""Whether what is asked of a folder is the run that it holds, more of that run, or another."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from zsl_jax.errors import ZslError, argument, warn

# What says how to repeat a run, or is compared by a rule of its own.
_APART = ("origin", "val_classes", "configurations", "code")
# The first release's defaults and today's, where they differ.
_DEFAULTS_THEN_AND_NOW: dict[str, dict[str, tuple[float, float]]] = {
    "prototypical": {"hidden": (2048, 512), "dropout": (0.7, 0.5), "learning_rate": (1e-3, 1.5e-3)},
    "class-norm": {"epochs": (40, 60)},
    "relation-net": {"epochs": (30, 45)},
}


def asks_for_more(
    folder: Path, stored: Mapping[str, Any], wanted: Mapping[str, Any], *, is_finished: bool
) -> bool:
    """True for more seeds or configurations, and False for the same. Refuses any other run."""
    if "code" not in stored and "options" in stored:
        stored = {**stored, "options": _without_old_defaults(stored, wanted)}
    grown = [name for name in ("seeds", "configurations") if _has_grown(name, stored, wanted)]
    skipped = [*_APART, *grown]
    if "configurations" in grown:  # those two stand for the same list
        skipped += ["options", "configurations_sha256"]
    changes = list(_differences(stored, {k: v for k, v in wanted.items() if k not in skipped}))
    code, now = stored.get("code"), wanted["code"]
    if code and code["own"] != now["own"]:
        changes.append("the method's code has changed, or the version of Python")
    afresh = f"choose another {argument('--out')}, or replace it with {argument('--overwrite')}"
    if changes:
        raise ZslError(
            f"{folder} holds another run: {'; '.join(changes[:3])}.\n"
            "A run can gain seeds and configurations, and no more. Resume with the same code, "
            f"options and data, {afresh}."
        )
    if code == now or not (code or is_finished):  # the first release's half-done work is dropped
        return bool(grown)
    if grown or not is_finished:
        raise ZslError(
            f"{folder} holds the work of another version of zsl_jax, which can't be mixed with "
            f"this one's. Go on with that version, {afresh}."
        )
    if code:  # an upgrade must not make a finished job fail
        warn(
            f"{folder} was finished by another version of zsl_jax, and these are its figures. "
            f"For this one's, {afresh}."
        )
    return False


def _without_old_defaults(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> dict[str, Any]:
    """The command that made a run in the first release still asks for that run."""
    changed, now = _DEFAULTS_THEN_AND_NOW.get(stored["method"], {}), wanted.get("options", {})
    return {k: v for k, v in stored["options"].items() if (v, now.get(k)) != changed.get(k)}


def _has_grown(name: str, stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    old, new = stored.get(name), wanted[name]
    return old is not None and old != new and set(old) <= set(new)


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
