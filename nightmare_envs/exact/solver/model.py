"""What every method is given, and what it returns."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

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
    matrix = mdp.transitions
    rewards = mdp.rewards if mdp.available.all() else np.where(mdp.available, mdp.rewards, -np.inf)
    firsts, arrivals = (np.asarray(indices, np.int32).view(np.uint32) for indices in (matrix.indptr, matrix.indices))
    return Model(firsts, arrivals, matrix.data, rewards, mdp.terminal, mdp.gamma)


def matrix_of(model: Model) -> sparse.csr_array:
    parts = model.probabilities, model.arrivals.view(np.int32), model.firsts.view(np.int32)
    return sparse.csr_array(parts, (model.rewards.size, len(model.terminal)))


def best_rewards(model: Model) -> np.ndarray:
    return np.ascontiguousarray(model.rewards.T).max(axis=0)  # many times as fast as a maximum along short rows


def expected(model: Model, values: np.ndarray) -> np.ndarray:
    """E[values of the next state] for each state and action."""
    return (matrix_of(model) @ values).reshape(model.rewards.shape)


def chain_of(model: Model, actions: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    """The transitions between states, and their rewards, under one action for each state."""
    moves = np.arange(len(actions)) * model.rewards.shape[1] + actions
    return matrix_of(model)[moves], model.rewards.ravel()[moves]


def restricted(model: Model, kept: np.ndarray) -> Model:
    """The `kept` states in their order, and then one terminal state that stands for all the others."""
    size, n_actions = np.count_nonzero(kept), model.rewards.shape[1]
    rows, numbers = matrix_of(model)[kept.repeat(n_actions)], np.where(kept, kept.cumsum() - 1, size).astype(np.uint32)
    return Model(
        np.append(rows.indptr, rows.nnz + 1 + np.arange(n_actions)).astype(np.uint32),
        np.append(numbers[rows.indices], np.full(n_actions, size, np.uint32)),
        np.append(rows.data, np.ones(n_actions)),
        np.vstack([model.rewards[kept], np.zeros(n_actions)]),
        np.arange(size + 1) == size,
        model.gamma,
    )
