"""The best return at gamma 1, among policies that end."""

import numpy as np

from nightmare_envs.exact.graphs import mixture, reaching
from nightmare_envs.exact.linear import Unanswerable
from nightmare_envs.exact.solver import endings, loops, methods
from nightmare_envs.exact.solver.model import Answer, Model, expected, matrix_of, restricted


def optimize(model: Model, tolerance: float, starts: np.ndarray) -> Answer:
    """States that have no optimum are set aside, unless they are `starts`."""
    safe, available = endings.safe_moves(model), model.rewards > -np.inf
    solvable = np.asarray(safe.any(axis=1))
    if len(bad := np.flatnonzero(starts & ~solvable)):
        raise Unanswerable(
            f"There is no optimum, since from state {bad[0]} every policy may be one that never ends: mark the "
            "terminal states, or give a horizon, gamma below 1, or average=True."
        )
    values, model = _trapped_values(model, ~solvable), model._replace(rewards=np.where(safe, model.rewards, -np.inf))
    unbounded = _unbounded(model, starts)
    values[unbounded], kept = np.inf, solvable & ~unbounded & ~model.terminal
    part = _quickest(restricted(model, kept), tolerance)
    optimal, actions = available, available.argmax(axis=1)
    values[kept], optimal[kept], actions[kept] = part.values[:-1], part.optimal[:-1], part.actions[:-1]
    return Answer(values, optimal, actions, part.error_bound)


def _unbounded(model: Model, starts: np.ndarray) -> np.ndarray:
    """The states that can reach a loop that gains. Values cannot tell, since its gain may be lost in their rounding."""
    if expected(model, 1.0 * model.terminal)[model.rewards > 0].all():
        return np.zeros(len(starts), bool)
    gaining = loops.best(model, model.rewards.argmax(axis=1)).gains > 0
    unbounded = reaching(mixture(matrix_of(model), model.rewards > -np.inf), gaining)
    if (unbounded & starts).any():
        raise Unanswerable(
            f"There is no optimum, since from state {(unbounded & starts).argmax()} a loop earns without limit: give a "
            "horizon, gamma below 1, or average=True."
        )
    return unbounded


def _quickest(model: Model, tolerance: float) -> Answer:
    """Where waiting is free it is optimal too, so of the optimal actions those that end soonest are chosen."""
    answer = methods.optimize(model, tolerance)
    optimal, rewards = answer.optimal[~model.terminal], model.rewards[~model.terminal]
    if np.count_nonzero(optimal) == len(optimal) or (rewards[optimal] < 0).all():
        return answer
    steps = np.where(model.terminal[:, None], 0, np.where(answer.optimal, -1.0, -np.inf))
    return answer._replace(actions=methods.optimize(model._replace(rewards=steps), 1e-6).actions)


def _trapped_values(model: Model, trapped: np.ndarray) -> np.ndarray:
    """0 where no reward is left, -inf where every step to come costs, and otherwise nan: no policy that ends counts."""
    if not trapped.any():
        return np.zeros(len(trapped))
    available = model.rewards > -np.inf
    graph = mixture(matrix_of(model), available)
    eventful = reaching(graph, (available & (model.rewards != 0)).any(axis=1))
    hopeful = reaching(graph, trapped & (model.rewards >= 0).any(axis=1))
    return np.select([~trapped | ~eventful, ~hopeful], [0, -np.inf], np.nan)
