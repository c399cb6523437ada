"""Policies as arrays, and the Markov chain that one makes of an MDP."""

from typing import Any

import numpy as np
from scipy import sparse, special

from nightmare_envs.core.validation import probability_rows
from nightmare_envs.exact.mdp import FiniteMDP


class Softmax:
    """A table of logits of shape (observations, actions); or with `features` of shape (observations, actions, K),
    the K weights of logits that are linear in them."""

    def __init__(self, parameters: Any, features: Any = None) -> None:
        self.parameters = np.array(parameters, float)
        self.features = None if features is None else np.asarray(features, float)
        if self.features is not None and (self.features.ndim, self.features.shape[2:]) != (3, self.parameters.shape):
            raise ValueError(f"Features of shape {self.features.shape} do not fit {self.parameters.shape} weights.")
        logits = self.parameters if self.features is None else self.features @ self.parameters
        if logits.ndim != 2 or not np.isfinite(logits).all():
            raise ValueError("Logits must be finite, with a row for each observation.")
        self.probabilities: np.ndarray = special.softmax(logits, axis=1)


def uniform_policy(mdp: FiniteMDP) -> np.ndarray:
    return np.full((mdp.n_observations, mdp.n_actions), 1 / mdp.n_actions)


def as_table(mdp: FiniteMDP, policy: Any) -> tuple[np.ndarray, np.ndarray]:
    """The policy's probabilities, and which row of them each state uses."""
    table = policy.probabilities if isinstance(policy, Softmax) else np.asarray(policy, float)
    if table.shape not in ((mdp.n_observations, mdp.n_actions), (mdp.n_states, mdp.n_actions)):
        raise ValueError(f"The policy must have shape {(mdp.n_observations, mdp.n_actions)}, not {table.shape}.")
    return probability_rows(table), mdp.observations if len(table) == mdp.n_observations else np.arange(mdp.n_states)


def induced_chain(mdp: FiniteMDP, policy: Any) -> tuple[sparse.csr_array, np.ndarray]:
    """The transition matrix between states under the policy, and the expected reward in each state."""
    table, rows = as_table(mdp, policy)
    return chain_of(mdp, table[rows])


def chain_of(mdp: FiniteMDP, by_state: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    moves = np.arange(by_state.size + 1)
    choices = sparse.csr_array((by_state.ravel(), moves[:-1], moves[:: mdp.n_actions]))
    chain = choices @ mdp.transitions
    chain.eliminate_zeros()
    return chain, (by_state * mdp.rewards).sum(axis=1)
