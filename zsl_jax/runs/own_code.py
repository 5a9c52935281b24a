"""A digest of a user's classes, and of all that their code refers to.

It is read from the live objects and not from files. A notebook has no file, and a file may have
been edited since it was imported. Comments and docstrings count for nothing.
"""

import argparse
import contextlib
import dataclasses
import dis
import enum
import hashlib
import inspect
import numbers
import os
import re
import sys
import types
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any

import jax
import numpy as np

_LIBRARIES = {"zsl_jax", "jax", "jaxlib", "flax", "optax", "numpy", *sys.stdlib_module_names}
_PLAIN = (types.NoneType, numbers.Number, str, bytes, range, slice, enum.Enum, PurePath, np.dtype)
# Where methods, properties, partials and JAX's and Flax's wrappers keep what they call.
_OF_PYTHON = ("__wrapped__", "__func__", "__self__", "fget", "func", "args", "keywords")
_HELD = (*_OF_PYTHON, "fwd", "bwd", "jvp", "wrapped")

Reading = tuple[str, list[Any]]
"""What a value is in itself, and the values that it is made of."""


class OwnCode:
    """It stops at installed libraries. `digest` is None where all the classes are built in."""

    def __init__(self, classes: Sequence[type]) -> None:
        own = [kind for kind in classes if _package(kind) != "zsl_jax"]
        self.library_modules = {kind.__module__ for kind in classes if kind not in own}
        # The package that a method comes from is the user's, even if it is installed.
        self._packages = set(map(_package, own))
        self._met: dict[int, tuple[int, Any]] = {}
        self._words: set[str] = set()
        self._namespaces: list[dict[str, Any]] = []
        digest = hashlib.sha256()
        for kind in own:
            waiting: list[Any] = [] if id(kind) in self._met else [kind]
            while waiting:
                try:
                    text, parts = self._read(waiting.pop())
                except Exception:  # a user's object may fail in any way, and must not stop a run
                    text, parts = "unreadable", []
                digest.update(ascii((text, len(parts))).encode())
                waiting += parts
                waiting = waiting or self._named_parts()
        self.digest = digest.hexdigest()[:16] if own else None

    def _read(self, value: Any) -> Reading:
        if isinstance(value, _PLAIN):
            return repr(value), []
        if isinstance(value, tuple):
            return "tuple", [type(value), *value]
        if isinstance(value, set | frozenset):
            return "set", sorted(value, key=repr)
        if isinstance(value, types.CodeType):
            return self._code(value)
        if id(value) in self._met:
            return f"as {self._met[id(value)][0]}", []
        self._met[id(value)] = len(self._met), value  # held, so that no other gets its id
        if isinstance(value, type | types.FunctionType) and _package(value) == "zsl_jax":
            self.library_modules.add(value.__module__)
            return value.__name__, []
        if isinstance(value, type):
            return ("", _members(value)) if self._is_own(value.__module__) else (value.__name__, [])
        if isinstance(value, types.FunctionType):
            return self._function(value)
        if isinstance(value, types.ModuleType) and not self._is_own(value.__name__):
            return value.__name__, []
        if isinstance(value, types.ModuleType | types.SimpleNamespace | argparse.Namespace):
            self._namespaces.append(dict(vars(value)))
            return "namespace", []
        return self._object(value)

    def _named_parts(self) -> list[Any]:
        """Of a module, or of a script's flags, only what the code names counts."""
        return [
            (name, names.pop(name))
            for names in self._namespaces
            for name in sorted(self._words & names.keys())
        ]

    def _code(self, code: types.CodeType) -> Reading:
        steps = [step for step in dis.get_instructions(code) if step.opname != "NOP"]
        # A constant goes by its value, since a docstring moves its place.
        values = [
            code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval
            for step in steps
        ]
        self._words.update(code.co_names, (c for c in code.co_consts if isinstance(c, str)))
        return " ".join([*code.co_varnames, *(step.opname for step in steps)]), values

    def _function(self, function: types.FunctionType) -> Reading:
        cells = []
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # a variable that has no value yet
                cells.append(cell.cell_contents)
        if not self._is_own(function.__globals__.get("__name__", "")):
            if hasattr(function, "__wrapped__"):
                return "wrapper", [function.__wrapped__]
            return function.__name__, cells  # which hold an optimiser's settings, for one
        names = sorted(set(_global_names(function.__code__)) & function.__globals__.keys())
        defaults = function.__defaults__, function.__kwdefaults__
        return "", [function.__code__, *defaults, *cells, *map(function.__globals__.get, names)]

    def _object(self, value: Any) -> Reading:
        if isinstance(value, list | Mapping) and value is not os.environ:
            return "items", list(value.items() if isinstance(value, Mapping) else value)
        if isinstance(value, jax.Array) or _has(value, "__array__"):
            return _array_text(value), []
        parts = [type(value), *(getattr(value, name) for name in _HELD if _has(value, name))]
        if dataclasses.is_dataclass(value):
            parts += [getattr(value, field.name, None) for field in dataclasses.fields(value)]
        elif self._is_own(type(value).__module__):
            parts += sorted(getattr(value, "__dict__", {}).items())
        return getattr(value, "__name__", "") if callable(value) else "", parts

    def _is_own(self, module: str) -> bool:
        package, file = module.partition(".")[0], getattr(sys.modules.get(module), "__file__", "")
        is_installed = package in _LIBRARIES or re.search(r"(site|dist)-packages", file or "")
        return package in self._packages or not is_installed


def _package(value: Any) -> str:
    return (value.__module__ or "").partition(".")[0]


def _has(value: Any, name: str) -> bool:
    """Without asking the value, since a proxy or a mock has every attribute."""
    return inspect.getattr_static(value, name, None) is not None


def _global_names(code: types.CodeType) -> Iterator[str]:
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield step.argval
        elif isinstance(step.argval, types.CodeType):
            yield from _global_names(step.argval)


def _members(kind: type) -> list[Any]:
    """Its bases, what its body defines, and the candidates of its options."""
    members = [
        (name, member)
        for name, member in sorted(vars(kind).items())
        if not name.startswith("__") or inspect.isfunction(member)
    ]
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    rules = [field.metadata["option"] for field in fields if "option" in field.metadata]
    return [kind.__bases__, *members, *((r.candidates, r.chosen_in_fit) for r in rules)]


def _array_text(value: Any) -> str:
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    array = np.ascontiguousarray(value)
    if array.dtype.hasobject:
        return repr(array.tolist())
    digest = hashlib.sha256(array.reshape(-1).view(np.uint8).data).hexdigest()
    return f"{array.dtype} {array.shape} {digest}"
