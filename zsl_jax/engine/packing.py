"""Cutting jobs into waves of one size, so that one compiled program serves them all."""

import math
from collections.abc import Hashable, Iterator, Sequence

import jax
import numpy as np
from more_itertools import chunked, flatten, map_reduce

from zsl_jax.engine.jobs import Job

JobGroup = list[Job]
"""Jobs that stop together: the folds of one seed and configuration, or else a single job."""

# Idle places are worth this much more work, where they save a compilation and a replay.
_MOST_PADDING = 1.5


def groups_at_once(groups: Sequence[JobGroup], most_runs: int, before: int | None) -> int:
    """As few as need no more waves; or as many as `before`, if that leaves few places idle."""
    most = max(most_runs // len(groups[0]), 1)
    if before and before <= most:
        places = math.ceil(len(groups) / before) * before
        if places <= _MOST_PADDING * len(groups):
            return before
    return _even_share(len(groups), most)


def cohorts(
    groups: Sequence[JobGroup], at_once: int, most_runs: int, devices: int
) -> Iterator[list[tuple[list[Job], int]]]:
    """The waves that take turns, an epoch each, with their sizes. No group spans two cohorts."""
    groups = sorted(
        groups, key=lambda group: (group[0].epochs, group[0].split.seed, group[0].split.fold)
    )
    for some in chunked(groups, at_once):
        waves = []
        for alike in map_reduce(flatten(some), program_of).values():
            runs = _even_share(at_once * len(alike) // len(some), most_runs)
            size = math.ceil(runs / devices) * devices
            waves += [(jobs, size) for jobs in chunked(alike, size)]
        yield waves


def program_of(job: Job) -> Hashable:
    """Equal for jobs whose static options and shapes agree, which can share a wave."""
    leaves, structure = jax.tree.flatten((job.stage, job.split.task, job.split.holdout))
    return structure, tuple(np.shape(leaf) for leaf in leaves)


def _even_share(count: int, most: int) -> int:
    return math.ceil(count / math.ceil(count / most))
