"""How much of a run's time goes to the compiler."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import jax.monitoring


@dataclasses.dataclass
class Compilation:
    """`seconds` is the compiler's time, or the cache's. `programs` counts those really compiled."""

    seconds: float = 0.0
    programs: int = 0


@contextlib.contextmanager
def measuring_compilation() -> Iterator[Compilation]:
    tally = Compilation()

    def note(event: str, duration_secs: float, **details: Any) -> None:
        if event == "/jax/core/compile/backend_compile_duration":
            tally.seconds += duration_secs
            tally.programs += 1
        elif event == "/jax/compilation_cache/cache_retrieval_time_sec":
            tally.programs -= 1

    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        yield tally
    finally:
        jax.monitoring.unregister_event_duration_listener(note)
