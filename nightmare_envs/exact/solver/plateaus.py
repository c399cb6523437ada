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
from nightmare_envs.exact.solver.model import Answer, Model, expected, matrix_of, restricted

_FLAT, _FAINT, _MAGNIFICATION = 1e-6, 1e-280, 1600  # 2^1600 times the faintest is 1e201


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
    _magnify(model, answer.values, np.ones(size, bool), answer, tolerance)
    paid = model.rewards[np.arange(size), answer.actions]
    flat = (np.abs(answer.values * (1 - model.gamma) - paid) < _FLAT * np.abs(paid)) & (answer.optimal.sum(axis=1) > 1)
    while flat.any():
        levels, counts = np.unique(paid[flat], return_counts=True)
        level = levels[counts.argmax()]
        plateau = flat & (np.abs(paid - level) <= 2 * _FLAT * abs(level))
        _lower(model, level, plateau, answer, tolerance)
        # Each plateau costs a solve, so only those that are a fair part of the MDP are followed by another.
        flat &= ~plateau & (16 * np.count_nonzero(plateau) >= size)


def _lower(model: Model, level: float, plateau: np.ndarray, answer: Answer, tolerance: float) -> None:
    """Every step pays `level` less, and ending forgoes it for ever: so all live values fall by the same amount."""
    forgone = level * model.gamma / (1 - model.gamma) * expected(model, 1.0 * model.terminal)
    lowered = model._replace(rewards=np.where(model.terminal[:, None], 0, model.rewards - level - forgone))
    again = methods.optimize(lowered, tolerance)
    answer.optimal[plateau], answer.actions[plateau] = again.optimal[plateau], again.actions[plateau]
    _magnify(lowered, again.values, plateau, answer, tolerance)


def _magnify(model: Model, values: np.ndarray, wanted: np.ndarray, answer: Answer, tolerance: float) -> None:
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
        onward = matrix_of(model)[near.repeat(part.rewards.shape[1])] @ values
        part.rewards[:-1] = _scaled(part.rewards[:-1], exponent, most) + model.gamma * onward.reshape(near.sum(), -1)
        found, chosen = methods.optimize(part, tolerance), np.append(wanted[near], False)
        answer.optimal[near & wanted], answer.actions[near & wanted] = found.optimal[chosen], found.actions[chosen]
        values[near] = found.values[:-1]
        faint &= np.abs(values) < _FAINT


@np.errstate(over="ignore")
def _scaled(numbers: np.ndarray, exponent: int, most: float) -> np.ndarray:
    return np.where(numbers > -np.inf, np.ldexp(numbers, exponent).clip(-most, most), -np.inf)
