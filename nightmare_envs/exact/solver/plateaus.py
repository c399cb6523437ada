"""Choosing actions where float64 sees no slope in the values.

Far from any goal, values underflow to 0; or, if each step pays c, they round to c / (1 - gamma). The actions there
still differ. So the plateau's level is subtracted from the values, and what is left is magnified and solved again.
"""

import math
from contextlib import suppress

import numpy as np

from nightmare_envs.exact.graphs import distances, mixture
from nightmare_envs.exact.linear import Unanswerable
from nightmare_envs.exact.solver import methods
from nightmare_envs.exact.solver.bellman import TINY
from nightmare_envs.exact.solver.model import Answer, Model, matrix_of, onward, restricted

_FLAT, _SLOPES, _MAX_PLATEAUS = 1e-6, 1e-3, 8
"""A plateau is solved again with its slopes, at whose foot the heights are known to many digits."""
_FAINT, _MAGNIFICATION = 1e-280, 1600  # 2^1600 times the faintest is 1e201


def optimize(model: Model, tolerance: float) -> Answer:
    """The discounted optimum, with no ties that a plateau made."""
    answer = methods.optimize(model, tolerance)
    size, n_actions = model.rewards.shape
    if np.count_nonzero(answer.optimal) > size + (n_actions - 1) * np.count_nonzero(model.terminal):
        with suppress(Unanswerable):  # the answer is within the tolerance as it is
            _sharpen(model, answer, tolerance)
    return answer


def _sharpen(model: Model, answer: Answer, tolerance: float) -> None:
    size = len(answer.values)
    _magnify(model, answer.values, answer, tolerance)
    paid = model.rewards[np.arange(size), answer.actions]
    flat = (np.abs(answer.values * (1 - model.gamma) - paid) < _FLAT * np.abs(paid)) & (answer.optimal.sum(axis=1) > 1)
    for _ in range(_MAX_PLATEAUS):
        if not flat.any():
            return
        rewards, counts = np.unique(paid[flat], return_counts=True)
        reward = rewards[counts.argmax()]
        flat &= ~_lower(model, reward, answer, tolerance) & (paid != reward)


def _lower(model: Model, reward: float, answer: Answer, tolerance: float) -> np.ndarray:
    """Solve again the states worth about this reward for ever, for their values less that. Returns which they are."""
    heights = answer.values - (level := reward / (1 - model.gamma))
    plateau = (np.abs(heights) < _SLOPES * abs(level)) & ~model.terminal
    part = restricted(model, plateau)
    part.rewards[:-1] -= reward
    part.rewards[:-1] += onward(model, plateau, heights * ~plateau)
    found = methods.optimize(part, tolerance)
    _magnify(part, found.values, found, tolerance)
    answer.optimal[plateau], answer.actions[plateau] = found.optimal[:-1], found.actions[:-1]
    return plateau


def _magnify(model: Model, values: np.ndarray, answer: Answer, tolerance: float) -> None:
    """Solve the states with faint values as an MDP of their own, again and again, until no value fades away.

    Each time, only those states are taken that are near enough to a known value to get one.
    """
    faint, most = (np.abs(values) < _FAINT) & ~model.terminal, 1e300 * (1 - model.gamma)
    if not values[faint].any():
        return
    steps = distances(mixture(matrix_of(model), model.rewards > -np.inf), values != 0)
    reach, exponent = 1.1 * _MAGNIFICATION / -math.log2(model.gamma or TINY) + 1, 0
    while values[faint].any():
        near, exponent = faint & (steps <= steps[values != 0].max() + reach), exponent + _MAGNIFICATION
        values, part = _scaled(values * ~faint, _MAGNIFICATION, most), restricted(model, near)
        part.rewards[:-1] = _scaled(part.rewards[:-1], exponent, most) + onward(model, near, values)
        found = methods.optimize(part, tolerance)
        values[near], answer.optimal[near], answer.actions[near] = (array[:-1] for array in found[:3])
        faint &= np.abs(values) < _FAINT


@np.errstate(over="ignore")
def _scaled(numbers: np.ndarray, exponent: int, most: float) -> np.ndarray:
    return np.where(numbers > -np.inf, np.ldexp(numbers, exponent).clip(-most, most), -np.inf)
