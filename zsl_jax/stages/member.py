"""A whole method as an earlier stage of another."""

from typing import Any

from flax import struct
from jaxtyping import PRNGKeyArray

from zsl_jax.contracts import Batch, Method, Metrics, Stage, State, Task, Weights
from zsl_jax.options import option


class Member(Stage):
    """It is told no more than its own setting allows, whatever the later method's."""

    method: Method = struct.field(metadata={"prefix": "member_", "search": False})
    place: int = option(1, "Tells two members of one method apart.")

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"{self.method.name}.{self.place}"

    @property
    def min_steps_per_epoch(self) -> int:  # type: ignore[override]
        return self.method.min_steps_per_epoch

    @property
    def is_trained(self) -> bool:
        return self.method.is_trained

    @property
    def epochs(self) -> int:
        return self.method.epochs

    @property
    def batch_size(self) -> int:
        return self.method.batch_size

    def earlier(self) -> tuple[Stage, ...]:
        return self.method.earlier()

    def init(self, key: PRNGKeyArray, task: Task) -> State:
        return self.method.init(key, self._own(task))

    def step(
        self, state: State, key: PRNGKeyArray, batch: Batch, task: Task
    ) -> tuple[State, Metrics]:
        return self.method.step(state, key, batch, self._own(task))

    def end_epoch(self, state: State, key: PRNGKeyArray, task: Task) -> tuple[State, Metrics]:
        return self.method.end_epoch(state, key, self._own(task))

    def output(self, state: State, task: Task) -> Weights:
        return self.method.output(state, self._own(task))

    def _own(self, task: Any) -> Task:
        if self.method.setting != "transductive":
            task = task.replace(pool=task.pool[:0], pool_count=0 * task.pool_count)
        if self.method.setting == "inductive":
            task = task.replace(classes=task.classes._replace(unseen=task.classes.unseen[:0]))
        return task
