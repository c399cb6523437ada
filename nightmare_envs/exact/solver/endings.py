"""Policies that surely end, which are the only ones that count at gamma 1."""

import numpy as np

from nightmare_envs.core.jit import kernel
from nightmare_envs.exact.arrays import entry_rows
from nightmare_envs.exact.graphs import closed_classes, distances, mixture, reaching
from nightmare_envs.exact.limits import Limit
from nightmare_envs.exact.linear import Unanswerable
from nightmare_envs.exact.solver.model import Model, chain_of, matrix_of


class EndlessGain(Unanswerable):
    def __init__(self, states: np.ndarray) -> None:
        super().__init__(
            f"There is no optimum, since from state {states.argmax()} a loop earns without limit: give a horizon, "
            "gamma below 1, or average=True."
        )
        self.states = states


def safe_moves(model: Model) -> np.ndarray:
    """The actions after which some policy still surely ends. A state from which none does has none."""
    matrix, safe = matrix_of(model), model.rewards > -np.inf
    while (trapped := safe.any(axis=1) & ~reaching(mixture(matrix, safe), model.terminal)).any():
        bar_moves_into(model, safe, trapped)
    return safe


def bar_moves_into(model: Model, allowed: np.ndarray, barred: np.ndarray) -> None:
    """Disallow, in place, the moves of the `barred` states and every move after which those cannot be avoided."""
    allowed[barred] = False
    sources, queue = matrix_of(model).tocsc(), np.argsort(~barred, kind="stable")
    _bar(sources.indptr, sources.indices, allowed, allowed.sum(axis=1), queue, int(barred.sum()))


def improved(model: Model, best: np.ndarray, greedy: np.ndarray, present: np.ndarray | None) -> np.ndarray:
    """One action for each state such that episodes end, from among the `best` wherever that is possible.

    The others keep their `present` actions. Given the values of those, the best can fail to end only by rounding,
    or because the `greedy` ones have found a loop that gains.
    """
    matrix = matrix_of(model)
    steps = distances(mixture(matrix, best), model.terminal)
    if len(stuck := np.flatnonzero(np.isinf(steps))):
        if present is None:
            best[stuck] = model.rewards[stuck] > -np.inf
        else:
            _refuse_gain(model, greedy)
            best[stuck, present[stuck]] = True
        steps = distances(mixture(matrix, best), model.terminal)
    moves = entry_rows(matrix)
    nearer = steps[matrix.indices] < steps[moves // best.shape[1]]
    progress = np.bincount(moves, matrix.data * nearer, best.size).reshape(best.shape)
    return np.where(best, progress, -1).argmax(axis=1)


def _refuse_gain(model: Model, actions: np.ndarray) -> None:
    chain, rewards = chain_of(model, actions)
    closed = closed_classes(chain)[1]
    if (rewards[closed] > 0).any():
        limit = Limit(chain[closed][:, closed])
        closed[closed] = limit.gains(rewards[closed]) > 1e-12 * limit.gains(np.abs(rewards[closed]))
        if closed.any():
            raise EndlessGain(closed)


@kernel
def _bar(
    firsts: np.ndarray, moves: np.ndarray, safe: np.ndarray, left: np.ndarray, queue: np.ndarray, count: int
) -> None:
    """Bar every move that may lead to a state in the queue. A state with no action `left` joins it."""
    place = 0
    while place < count:
        for move in moves[firsts[queue[place]] : firsts[queue[place] + 1]]:
            state, action = divmod(move, safe.shape[1])
            if safe[state, action]:
                safe[state, action], left[state] = False, left[state] - 1
                if not left[state]:
                    queue[count], count = state, count + 1
        place += 1
