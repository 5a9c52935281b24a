"""A type checker for jaxtyping's import hook, which checks shapes and kinds of number alone.

The same function meets NumPy arrays on the host and JAX arrays under `jit`. A general checker
also tests the class, and would refuse one of the two.
"""

import functools
import inspect
import types
import typing

from jaxtyping import AbstractArray


@functools.cache
def _of_any_class(hint):
    return hint.dtype[typing.Any, hint.dim_str]


def _fits(value, hint):
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if inspect.isclass(hint) and issubclass(hint, AbstractArray):
        return not hasattr(value, "shape") or isinstance(value, _of_any_class(hint))
    if origin in (typing.Union, types.UnionType):
        arrays = [p for p in parts if inspect.isclass(p) and issubclass(p, AbstractArray)]
        return not arrays or any(_fits(value, part) for part in arrays)
    if origin is tuple and isinstance(value, tuple) and len(value) == len(parts):
        return all(map(_fits, value, parts))
    return True


def check(function):
    hints, signature = function.__annotations__, inspect.signature(function)
    # A pytree is rebuilt with an axis of runs in front, which no annotation can show.
    if function.__name__ == "__init__" or "jaxtyping" not in repr(hints):
        return function

    @functools.wraps(function)
    def checked(*arguments, **keywords):
        result = function(*arguments, **keywords)
        values = signature.bind(*arguments, **keywords).arguments | {"return": result}
        for name, value in values.items():
            if not _fits(value, hints.get(name)):
                raise TypeError(f"{name} is not {hints[name]}")
        return result

    return checked
