"""What an experiment is: a claim, the runs that test it, and a reading of their results."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

import numpy as np

from nightmare_envs.lab.reports.intervals import Interval
from nightmare_envs.lab.reports.page import Media, Table
from nightmare_envs.lab.reports.results import Group
from nightmare_envs.lab.runs.store import Data
from nightmare_envs.lab.runs.tasks import Task

T = TypeVar("T")
Plan: TypeAlias = dict[str, list[Task]]
"""The tasks of each condition."""


@dataclass(frozen=True)
class Scale:
    quick: bool
    given_seeds: int | None

    def pick(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def seeds(self, full: int) -> range:
        return range(self.given_seeds or self.pick(full, min(full, 2)))


@dataclass(frozen=True)
class Check:
    """One statement that the data bear out or do not. `holds` is None for a figure given only for comparison."""

    statement: str
    measured: object
    reference: str = ""
    holds: bool | np.bool_ | None = None

    @classmethod
    def near(cls, statement: str, measured: Interval[float], value: float, tolerance: float, reference: str) -> "Check":
        """The whole interval must be that near, so that noise makes the check harder to pass, and never easier."""
        return cls(
            statement, measured, reference, value - tolerance < measured.low and measured.high < value + tolerance
        )

    @property
    def row(self) -> Data:
        holds = None if self.holds is None else bool(self.holds)
        return {
            "statement": self.statement,
            "measured": str(self.measured),
            "reference": self.reference,
            "holds": holds,
        }


@dataclass
class Findings:
    """`setup` follows the experiment's method. It is written from the runs' settings, so it holds at any scale."""

    setup: str
    media: list[Media]
    checks: list[Check]
    tables: list[Table] = field(default_factory=list)


@dataclass(frozen=True)
class Experiment:
    """`plan` gives each condition's tasks, and `read` gets each condition's results."""

    title: str
    claim: str
    method: str
    plan: Callable[[Scale], Plan]
    read: Callable[[dict[str, Group]], Findings]


def for_seeds(seeds: range, function: Callable[..., Mapping[str, object]], **arguments: object) -> list[Task]:
    return [Task.of(f"{function.__name__}-seed{seed}", function, seed=seed, **arguments) for seed in seeds]
