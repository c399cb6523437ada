"""The best average reward, or gain, from each state of an MDP of any structure."""

import numpy as np

from nightmare_envs.exact.graphs import closed_classes
from nightmare_envs.exact.limits import Limit
from nightmare_envs.exact.linear import Unanswerable
from nightmare_envs.exact.solver import endings, plateaus
from nightmare_envs.exact.solver.methods import MAX_ROUNDS
from nightmare_envs.exact.solver.model import Answer, Model, chain_of, expected, restricted

_FAR_SIGHTED, _TIE, _MODEST = 0.9999, 1e-11, 1e-4


def optimize(model: Model) -> Answer:
    """A huge reward that is paid once does not count, yet can hide a small one that is paid for ever. So the loops
    that have only modest rewards are also solved on their own, and taken where they gain more."""
    answer = _iterate_policies(model, plateaus.optimize(model._replace(gamma=_FAR_SIGHTED), 1e-6).actions)
    sizes = np.abs(model.rewards)
    modest = sizes < _MODEST * sizes[sizes < np.inf].max()
    endings.bar_moves_into(model, modest, ~modest.any(axis=1))
    kept = modest.any(axis=1)
    if not (kept & ~model.terminal).any():
        return answer
    loops = restricted(model._replace(rewards=np.where(modest, model.rewards, -np.inf)), kept)
    part = optimize(loops)
    closed = closed_classes(chain_of(loops, part.actions)[0])[1][:-1]
    better = closed & (part.values[:-1] > answer.values[kept])
    if not better.any():
        return answer
    answer.actions[np.flatnonzero(kept)[better]] = part.actions[:-1][better]
    return _iterate_policies(model, answer.actions)


def _iterate_policies(model: Model, actions: np.ndarray) -> Answer:
    """Howard's method: actions are compared by the gain that they lead to, and then by the bias."""
    states, tried = np.arange(len(actions)), set()
    for _ in range(MAX_ROUNDS):
        tried.add(hash(actions.tobytes()))
        chain, rewards = chain_of(model, actions)
        limit = Limit(chain)
        gains, sizes = limit.gains(rewards), limit.gains(np.abs(rewards))
        gains[np.abs(gains) < 1e-14 * sizes] = 0  # rounding must not outweigh a small gain elsewhere
        biases = limit.biases(rewards - gains)
        onward = np.where(model.rewards > -np.inf, expected(model, gains), -np.inf)
        optimal = _best(onward, expected(model, sizes * (gains != 0)))
        if optimal[states, actions].all():
            onward = np.where(optimal, model.rewards + expected(model, biases), -np.inf)
            optimal = _best(onward, np.abs(model.rewards) + expected(model, np.abs(biases) + sizes))
        improved = np.where(optimal[states, actions], actions, onward.argmax(axis=1))
        if hash(improved.tobytes()) in tried:  # unchanged, or changed back and forth by rounding
            optimal[states, actions] = True
            residuals = np.abs(onward.max(axis=1) - gains - biases) + _TIE * (sizes + 1e-4 * np.abs(biases))
            return Answer(gains, optimal, actions, float(residuals.max()))
        actions = improved
    raise Unanswerable(f"Policy iteration did not settle in {MAX_ROUNDS:,} rounds.")


def _best(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Ties are judged by the smaller of the two actions' terms, so that a huge penalty makes nothing a tie."""
    top = np.arange(len(values)), values.argmax(axis=1)
    return values >= values[top][:, None] - _TIE * np.minimum(sizes, sizes[top][:, None])
