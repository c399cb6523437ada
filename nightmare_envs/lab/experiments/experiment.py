"""What an experiment is: a claim, the runs that test it, and a reading of their results."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from nightmare_envs.lab.reports.page import Media, Table
from nightmare_envs.lab.runs.runner import Task
from nightmare_envs.lab.runs.store import Record

T = TypeVar("T")


@dataclass(frozen=True)
class Scale:
    quick: bool
    given_seeds: int | None

    def pick(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def seeds(self, full: int) -> range:
        return range(self.given_seeds or self.pick(full, min(full, 2)))


class Check(NamedTuple):
    """One statement that the data bear out or do not. `holds` is None for a figure given only for comparison."""

    statement: str
    measured: Any
    reference: str = ""
    holds: Any = None


@dataclass
class Findings:
    media: list[Media]
    checks: list[Check]
    tables: list[Table] = field(default_factory=list)


class Group(list[Record]):
    """The runs of one condition. `group["name"]` has that result for each of them."""

    def __getitem__(self, name: Any) -> Any:
        return (
            np.array([record.result[name] for record in self]) if isinstance(name, str) else super().__getitem__(name)
        )

    def films(self) -> list[bytes]:
        return [record.files["video.mp4"] for record in self if "video.mp4" in record.files]

    def curve(self, name: str) -> np.ndarray:
        return np.array([record.result["curve"][name] for record in self])


@dataclass(frozen=True)
class Experiment:
    """`plan` gives each condition's tasks, and `read` gets each condition's results."""

    title: str
    claim: str
    method: str
    plan: Callable[[Scale], dict[str, list[Task]]]
    read: Callable[[dict[str, Group]], Findings]


def for_seeds(seeds: range, function: Callable[..., dict[str, Any]], **arguments: Any) -> list[Task]:
    return [Task.of(f"{function.__name__}-seed{seed}", function, seed=seed, **arguments) for seed in seeds]
