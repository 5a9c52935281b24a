"""Digests of the code that makes a run: the user's own, and this library's."""

import contextlib
import dataclasses
import functools
import hashlib
import inspect
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from more_itertools import flatten

from zsl_jax.contracts import Method
from zsl_jax.protocol.epochs import with_earlier
from zsl_jax.runs.own_code import OwnCode

# Of `methods`, only the files in use count, so that work on one leaves the others' runs alone.
_TRAINING = ("core", "nets", "training", "stages", "engine", "model", "protocol")
# Training may fill a cache or a log that the code refers to, which does not make it other code.
_BEFORE_TRAINING: dict[str, str] = {}


@contextlib.contextmanager
def digesting(configurations: Sequence[Method]) -> Iterator[dict[str, str | None]]:
    """Around a run. `own` is None for a built-in method."""
    stages = flatten(map(with_earlier, configurations))
    classes = list(dict.fromkeys(flatten(map(_classes_in, stages))))
    code = OwnCode(classes)
    own = code.digest and _BEFORE_TRAINING.get(code.digest, code.digest)
    try:
        yield {"own": own, "zsl_jax": _library_digest(frozenset(code.library_modules))}
    finally:
        if own and (after := OwnCode(classes).digest):
            _BEFORE_TRAINING[after] = own


def _classes_in(options: Any) -> Iterator[type]:
    yield type(options)
    for field in dataclasses.fields(options):
        if "prefix" in field.metadata:
            yield from _classes_in(getattr(options, field.name))


@functools.cache
def _library_digest(modules: frozenset[str]) -> str:
    """By the files' text, which is the same under every version of Python."""
    root = Path(__file__).parents[1]
    waiting = [root / "contracts.py", root / "inference.py"]
    waiting += flatten((root / part).glob("[!.]*.py") for part in _TRAINING)
    waiting += [Path(inspect.getfile(sys.modules[name])) for name in modules]
    texts: dict[Path, bytes] = {}
    for path in waiting:
        if path not in texts and path.exists():
            texts[path] = path.read_bytes().replace(b"\r\n", b"\n")
            imported = re.findall(rb"zsl_jax\.methods\.(?!registry)([\w.]+)", texts[path])
            waiting += [root / f"methods/{name.decode().replace('.', '/')}.py" for name in imported]
    return hashlib.sha256(b"".join(sorted(texts.values()))).hexdigest()[:16]
