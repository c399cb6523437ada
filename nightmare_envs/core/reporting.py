"""What a world can tell scores and reports, which therefore never ask what kind of world it is."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nightmare_envs.core.dynamics import Controller


class PolicyForms:
    """The simple forms that a policy may have. Each is None unless the policy is exactly that."""

    def as_controller(self) -> Controller | None:
        return None

    def as_table(self, masks: np.ndarray | None = None) -> np.ndarray | None:
        """Each action's probability at each observation. `masks` has the same shape, and says which are legal."""
        return None

    def as_feature_weights(self) -> np.ndarray | None:
        """For greedy play by a linear score of each action's features, the weight on each feature."""
        return None


class Episodes(NamedTuple):
    """For each episode, its return, its length, and whether a limit cut it short."""

    returns: np.ndarray
    lengths: np.ndarray
    capped: np.ndarray


class Level(NamedTuple):
    """A score to draw learning curves against."""

    score: float
    label: str


@dataclass(frozen=True)
class ReportFacts:
    """What a world adds to a report.

    :param reference: By default a report shows the score of the controller `"expert"`, if there is one.
    :param columns: A heading for each result of `World.measure` that belongs in the table of scores.
    :param note: Text for under that table.
    :param known_weights: Controllers to show beside the `"weights"` that `World.measure` gives.
    """

    score_name: str = "Return"
    reference: Level | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    note: str = ""
    known_weights: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
