"""What every method is given, and what it returns."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from nightmare_envs.core.jit import kernel
from nightmare_envs.exact.mdp import FiniteMDP


class Model(NamedTuple):
    """An MDP as the kernels read it. Indices are unsigned, which spares Numba's test for negative ones."""

    firsts: np.ndarray
    """Move `state * A + action` has the outcomes from `firsts[move]` to `firsts[move + 1]`."""
    arrivals: np.ndarray
    probabilities: np.ndarray
    rewards: np.ndarray
    """Of shape (S, A), and -inf where the action is unavailable."""
    terminal: np.ndarray
    gamma: float


class Answer(NamedTuple):
    values: np.ndarray
    optimal: np.ndarray
    """Which actions are best in each state."""
    actions: np.ndarray
    error_bound: float


def model_of(mdp: FiniteMDP) -> Model:
    rewards = mdp.rewards if mdp.available.all() else np.where(mdp.available, mdp.rewards, -np.inf)
    return model_from(mdp.transitions, rewards, mdp.terminal, mdp.gamma)


def model_from(matrix: sparse.csr_array, rewards: np.ndarray, terminal: np.ndarray, gamma: float) -> Model:
    firsts, arrivals = (np.asarray(indices, np.int32).view(np.uint32) for indices in (matrix.indptr, matrix.indices))
    return Model(firsts, arrivals, matrix.data, rewards, terminal, gamma)


def matrix_of(model: Model) -> sparse.csr_array:
    parts = model.probabilities, model.arrivals.view(np.int32), model.firsts.view(np.int32)
    return sparse.csr_array(parts, (model.rewards.size, len(model.terminal)))


def best_rewards(model: Model) -> np.ndarray:
    return np.ascontiguousarray(model.rewards.T).max(axis=0)  # many times as fast as a maximum along short rows


def expected(model: Model, values: np.ndarray) -> np.ndarray:
    """E[values of the next state] for each state and action."""
    return (matrix_of(model) @ values).reshape(model.rewards.shape)


def onward(model: Model, states: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The discounted next value of each action in these states."""
    n_actions = model.rewards.shape[1]
    return model.gamma * (matrix_of(model)[states.repeat(n_actions)] @ values).reshape(-1, n_actions)


def chain_of(model: Model, actions: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    """The transitions between states, and their rewards, under one action for each state."""
    moves = np.arange(len(actions)) * model.rewards.shape[1] + actions
    return matrix_of(model)[moves], model.rewards.ravel()[moves]


def restricted(model: Model, kept: np.ndarray) -> Model:
    """The `kept` states, listed or flagged, in their order; then one terminal state that stands for all the others."""
    states = np.flatnonzero(kept) if kept.dtype == bool else kept.astype(np.int64)
    size, n_actions = len(states), model.rewards.shape[1]
    numbers = np.full(len(model.terminal), size, np.uint32)
    numbers[states] = np.arange(size)
    room = int(np.diff(model.firsts[::n_actions])[states].sum()) + n_actions
    outcomes = np.empty((size + 1) * n_actions + 1, np.uint32), np.empty(room, np.uint32), np.empty(room)
    part = Model(*outcomes, np.zeros((size + 1, n_actions)), np.arange(size + 1) == size, model.gamma)
    part.firsts[-n_actions - 1 :] = np.arange(room - n_actions, room + 1)
    part.arrivals[-n_actions:], part.probabilities[-n_actions:] = size, 1
    _copy_rows(model, states, numbers, part)
    return part


@kernel
def _copy_rows(model: Model, states: np.ndarray, numbers: np.ndarray, part: Model) -> None:
    n_actions, end = model.rewards.shape[1], np.uint64(0)
    for place, state in enumerate(states):
        moves = model.firsts[state * n_actions : (state + 1) * n_actions + 1]
        for action in range(n_actions):
            part.firsts[place * n_actions + action] = end + np.uint64(moves[action] - moves[0])
            part.rewards[place, action] = model.rewards[state, action]
        for outcome in range(moves[0], moves[-1]):
            part.arrivals[end], part.probabilities[end] = numbers[model.arrivals[outcome]], model.probabilities[outcome]
            end += np.uint64(1)
