"""The Bellman backup, and the test that values are right.

The residual of a state is how far one backup moves its value. If no residual exceeds r, no value is further than
r H from the optimum, where H bounds the discounted length of an episode. The test asks this of each state in
proportion to its own value too, so that a state worth 1e-200 is solved as well as one worth 1.
"""

import math
from typing import NamedTuple

import numpy as np

from nightmare_envs.core.jit import kernel
from nightmare_envs.exact.solver import ranking
from nightmare_envs.exact.solver.model import Answer, Model
from nightmare_envs.exact.solver.ranking import TIE, action_value

ROUNDING = 2.0**-50
"""A residual below this share of the terms that make it up is rounding."""
TINY = 1e-305
_TIE_RESIDUALS = 4


class Accuracy(NamedTuple):
    """The residual allowed in any state, and as a share of the state's value."""

    absolute: float
    relative: float


def accuracy_for(tolerance: float, steps: float, values: np.ndarray) -> Accuracy:
    """Residuals at which values, and the value of a policy over the tied actions, are within the tolerance.

    Two residuals and one tie may be lost at each of the `steps`. Residuals in proportion to the values add up over
    more steps: while gamma^t times the largest value exceeds the state's own, which takes their log ratio times longer.
    """
    absolute = tolerance / ((2 + _TIE_RESIDUALS) * steps)
    return Accuracy(absolute, absolute / (1 + _log_range(values)))


class Greedy:
    """Backs up one guess at the values after another, and keeps the best actions and the residuals of the last."""

    def __init__(self, model: Model) -> None:
        self.model, size = model, len(model.terminal)
        self._ranking, self._rivals = ranking.by_reward(model), ranking.room_for_rivals(model)
        self.values, self.backed_up, self.actions = np.zeros(size), self._ranking.best, self._ranking.actions
        self.residual, self.excess = math.inf, math.inf
        self._rise, self._moved, self._accuracy = 0.0, 0.0, Accuracy(0.0, 0.0)

    def accepts(self, values: np.ndarray, accuracy: Accuracy, primed: bool = False) -> bool:
        """Back up the values. `excess` becomes the greatest ratio of a residual to what is allowed in its state.

        `primed` says that the caller has already put the value of each state's present action in `backed_up`.
        """
        model, results = self.model, (self.actions, self.backed_up)
        rise, moved = _follow(self.values, values)
        self._rise, self._moved, self._accuracy = self._rise + model.gamma * rise, self._moved + moved, accuracy
        if not primed:
            ranking.prime(model, self.values, *results)
        # Ceilings lose digits in proportion to how far the values have moved in all.
        margin = _TIE_RESIDUALS * accuracy.absolute + TIE * self._moved
        ranking.improve(model, self.values, self._ranking, self._rivals, self._rise, margin)
        self.residual, self.excess = _residuals(model, self.values, accuracy, *results)
        return self.excess <= 1

    @property
    def rounding(self) -> float:
        """The most that rounding has added to any value in the last backup."""
        terms = np.abs(self.values).max() + np.abs(self.backed_up).max()
        return float(ROUNDING * terms)

    def optimal(self) -> np.ndarray:
        """Which actions the last backup could not tell from the best."""
        optimal = np.zeros(self.model.rewards.shape, bool)
        _mark_ties(
            self.model,
            self.values,
            self._accuracy,
            self._ranking.runners_up + self._rise + TIE * self._moved,
            self.actions,
            self.backed_up,
            optimal,
        )
        return optimal

    def answer(self, steps: float) -> Answer:
        return Answer(self.values, self.optimal(), self.actions, (self.residual + self.rounding) * steps)


@kernel
def allowed_residual(accuracy: Accuracy, value: float, size: float) -> float:
    """`size` is the sum of the magnitudes of the terms that make up the value."""
    return max(min(accuracy.absolute, accuracy.relative * abs(value)), ROUNDING * size, TINY)


@kernel
def _size(model: Model, values: np.ndarray, state: int, action: int) -> float:
    """The magnitudes in an action's value, weighted for how rounding grows with the number of outcomes."""
    move, total = state * model.rewards.shape[1] + action, 0.0
    for outcome in range(model.firsts[move], model.firsts[move + 1]):
        total += model.probabilities[outcome] * abs(values[model.arrivals[outcome]])
    return abs(model.rewards[state, action]) + total * math.sqrt(1 + (model.firsts[move + 1] - model.firsts[move]) / 4)


@kernel
def _residuals(
    model: Model, values: np.ndarray, accuracy: Accuracy, actions: np.ndarray, best: np.ndarray
) -> tuple[float, float]:
    """The greatest residual, and the greatest ratio of one to what is allowed, if above 1."""
    greatest, excess = 0.0, 1.0
    for state, value in enumerate(best):
        residual = abs(value - values[state])
        if not residual < np.inf:
            return np.inf, np.inf
        if residual > excess * allowed_residual(accuracy, value, abs(value)):
            size = _size(model, values, state, actions[state])
            excess = max(excess, residual / allowed_residual(accuracy, value, size))
        greatest = max(greatest, residual)
    return greatest, excess


@kernel
def _mark_ties(
    model: Model,
    values: np.ndarray,
    accuracy: Accuracy,
    runners_up: np.ndarray,
    actions: np.ndarray,
    best: np.ndarray,
    optimal: np.ndarray,
) -> None:
    for state, value in enumerate(best):
        bar = value - max(_TIE_RESIDUALS * allowed_residual(accuracy, value, 0.0), TIE * abs(value))
        if runners_up[state] >= bar:
            for action in range(optimal.shape[1]):
                optimal[state, action] = action_value(model, values, state, action) >= bar
        optimal[state, actions[state]] = True


@kernel
def _follow(old: np.ndarray, new: np.ndarray) -> tuple[float, float]:
    """Copy the new values over the old. Returns the greatest rise, and the greatest change either way."""
    rise, fall = -np.inf, -np.inf
    for state in range(len(old)):
        rise, fall = max(rise, new[state] - old[state]), max(fall, old[state] - new[state])
        old[state] = new[state]
    return rise, max(rise, fall)


@kernel
def _log_range(values: np.ndarray) -> float:
    """The log of the ratio of the greatest magnitude to the least that is not 0."""
    least, greatest = np.inf, 0.0
    for value in values:
        least, greatest = min(least, abs(value) if value else np.inf), max(greatest, abs(value))
    return math.log(greatest) - math.log(least) if 0 < greatest < np.inf else 0.0
