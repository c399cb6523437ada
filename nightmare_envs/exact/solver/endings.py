"""Policies that surely end, which are the only ones that count at gamma 1."""

import numpy as np

from nightmare_envs.core.jit import kernel
from nightmare_envs.exact.arrays import entry_rows
from nightmare_envs.exact.graphs import closed_classes, distances, mixture, reaching
from nightmare_envs.exact.solver.model import Model, chain_of, matrix_of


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


def keep_to_components(model: Model, allowed: np.ndarray) -> np.ndarray:
    """Disallow, in place, the moves that cannot be made for ever. Returns a number for each state's end component:
    the states between which the moves that are left lead to and fro."""
    matrix = matrix_of(model)
    moves = entry_rows(matrix)
    while True:
        bar_moves_into(model, allowed, np.asarray(~allowed.any(axis=1)))
        components = closed_classes(mixture(matrix, allowed))[0]
        leaving = allowed.ravel()[moves] & (components[matrix.indices] != components[moves // allowed.shape[1]])
        if not leaving.any():
            return components
        allowed.flat[moves[leaving]] = False


def ending(model: Model, best: np.ndarray) -> np.ndarray:
    """One action for each state such that episodes end, from among the `best` wherever that is possible."""
    matrix = matrix_of(model)
    steps = distances(mixture(matrix, best), model.terminal)
    if (stuck := np.isinf(steps)).any():
        best = np.where(stuck[:, None], model.rewards > -np.inf, best)
        steps = distances(mixture(matrix, best), model.terminal)
    moves = entry_rows(matrix)
    nearer = steps[matrix.indices] < steps[moves // best.shape[1]]
    progress = np.bincount(moves, matrix.data * nearer, best.size).reshape(best.shape)
    return np.where(best, progress, -1).argmax(axis=1)


def completed(model: Model, actions: np.ndarray) -> np.ndarray:
    """The actions, changed in the states from which they cannot end."""
    return ending(model, actions[:, None] == np.arange(model.rewards.shape[1]))


def without_loops(model: Model, actions: np.ndarray, present: np.ndarray) -> np.ndarray:
    """The actions, except in the loops that they would close. There the `present` ones, which end, are kept."""
    while (actions != present).any():
        looping = closed_classes(chain_of(model, actions)[0])[1] & ~model.terminal
        if not looping.any():
            break
        actions = np.where(looping, present, actions)
    return actions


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
