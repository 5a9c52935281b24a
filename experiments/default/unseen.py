"""The generalized protocol, on each data set's own split: some classes have names and no label."""

from collections.abc import Iterator, Sequence
from typing import Any

import zsl_jax
from zsl_jax import Dataset
from zsl_jax.experiments.study import figures

TASKS = ("FLO-siglip", "CUB-siglip", "banking77")
_COLUMNS = ("zsl", "unseen", "seen", "h", "ece")
_RUNS: dict[str, dict[str, Any]] = {
    "`zero-shot`": {"method": "zero-shot"},
    "`fused`": {},
    "`--describe-by names`": {"describe_by": "names"},
    "`--labels-per-class 4`": {"labels_per_class": 4},
    "`--shots 1`": {"shots": 1},
    "`--shots 16`": {"shots": 16},
    "`fused-transductive`": {"method": "fused-transductive", "options": {"pool": "mixed"}},
}


def table(tasks: Sequence[Dataset], draws: int) -> Iterator[list[str]]:
    yield ["Data", "Model", *_COLUMNS]
    for data in tasks:
        for name, how in _RUNS.items():
            if data.has_traits or "describe_by" not in how:
                seeds = draws if how.keys() & {"labels_per_class", "shots"} else 1
                run = zsl_jax.train(data, **how, seeds=seeds)
                yield [f"`{data.name}`", name, *figures(run, _COLUMNS)]
