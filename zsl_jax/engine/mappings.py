"""Keeps a process that compiles many programs under Linux's limit on memory mappings.

XLA maps each CPU kernel on its own, thousands for one method, and JAX keeps every program. At
the limit, which a grid of a few dozen shapes reaches, XLA ends the process with no message.
Only /proc tells the count, and the number of programs says too little of it.
"""

import gc
from pathlib import Path

import jax

_MAPPINGS = Path("/proc/self/maps")
_LIMIT = Path("/proc/sys/vm/max_map_count")


def mapping_count() -> int:
    return _MAPPINGS.read_bytes().count(b"\n")


def make_room_for_programs() -> None:
    """Past half of the limit, drops the compiled programs. Those still needed are loaded again."""
    if _LIMIT.exists() and 2 * mapping_count() > int(_LIMIT.read_text()):
        jax.clear_caches()
        gc.collect()
