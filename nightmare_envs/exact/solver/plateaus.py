"""Choosing actions where float64 sees no slope in the values.

Far from any goal, values underflow to 0; or, if each step pays c, they round to c / (1 - gamma). The actions there
still differ. So the plateau's level is subtracted from the values, and what is left is magnified and solved again.
"""

from contextlib import suppress

import numpy as np

from nightmare_envs.exact.linear import Unanswerable
from nightmare_envs.exact.solver import methods
from nightmare_envs.exact.solver.model import Answer, Model, expected, restricted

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


@np.errstate(over="ignore")
def _magnify(model: Model, values: np.ndarray, wanted: np.ndarray, answer: Answer, tolerance: float) -> None:
    """Solve the states with faint values as an MDP of their own, again and again, until none of the `wanted` fades."""
    states, most = np.arange(len(values)), 1e300 * (1 - model.gamma)
    while ((faint := (np.abs(values) < _FAINT) & ~model.terminal) & (values != 0)).any():
        rewards = model.rewards + model.gamma * expected(model, values * ~faint)
        rewards = np.where(rewards > -np.inf, np.ldexp(rewards, _MAGNIFICATION).clip(-most, most), -np.inf)
        model, states = restricted(model._replace(rewards=rewards), faint), states[faint[: len(states)]]
        values, optimal, actions, _ = methods.optimize(model, tolerance)
        chosen = np.flatnonzero(wanted[states])
        answer.optimal[states[chosen]], answer.actions[states[chosen]] = optimal[chosen], actions[chosen]
