"""A finite Markov decision process as checked, sparse data."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy import sparse

from nightmare_base.arguments import real_number, whole_number

_TOLERANCE = 1e-6  # float32 probabilities pass


class FiniteMDP:
    """States and actions are numbered from 0. A terminal state ends the episode; its own rows are ignored.

    :param transitions: P(s' | s, a), of shape (S, A, S), or sparse of shape (S * A, S) with row `s * A + a`.
    :param rewards: Of shape (S, A); or (S, A, S), by next state too; or (S,), paid for each move that ends there.
    :param start: A state, a probability for each state, or `{state: probability}`.
    :param terminal: The terminal states, or a bool for each state.
    :param observations: What the agent sees in each state, where states look alike.

    As attributes, `transitions` is a CSR array, in which terminal states lead to themselves; `outcome_rewards` has
    the reward of each of its entries; and `rewards` is the expected reward, of shape (S, A).
    """

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        start: Any = 0,
        terminal: Any = (),
        gamma: float = 0.99,
        observations: Any = None,
    ) -> None:
        given = _as_matrix(transitions)
        self.n_states, self.n_actions = given.shape[1], given.shape[0] // given.shape[1]
        self.terminal = self.state_mask("terminal", terminal)
        self.transitions = self._checked_transitions(given)
        rows = np.repeat(np.arange(given.shape[0]), np.diff(self.transitions.indptr))
        self.outcome_rewards = self._checked_rewards(rewards, rows)
        self.rewards = np.bincount(rows, self.transitions.data * self.outcome_rewards).reshape(self.n_states, -1)
        self.start = self.distribution("start", start)
        self.gamma = real_number("gamma", gamma, 0, 1)
        self.observations = self._checked_observations(observations)
        self.n_observations = int(self.observations.max()) + 1

    @classmethod
    def from_outcomes(cls, next_states: Any, probabilities: Any, rewards: Any, **options: Any) -> Self:
        """From the K outcomes of each move: `next_states` has shape (S, A, K), and `probabilities` broadcasts to it."""
        next_states = np.asarray(next_states)
        if next_states.ndim != 3 or next_states.dtype.kind not in "iu":
            raise ValueError(f"next_states must be whole numbers of shape (S, A, K), not of shape {next_states.shape}.")
        states, actions, outcomes = next_states.shape
        if len(bad := np.argwhere((next_states < 0) | (next_states >= states))):
            raise ValueError(f"State {bad[0, 0]}, action {bad[0, 1]} leads outside the {states} states.")
        places = np.arange(states * actions).repeat(outcomes), next_states.ravel()
        chances = np.broadcast_to(probabilities, next_states.shape).ravel()
        return cls(sparse.coo_array((chances, places), (states * actions, states)), rewards, **options)

    def replace(self, *, gamma: float | None = None, start: Any = None) -> Self:
        """The same process under another discount, or from another start."""
        twin = copy.copy(self)
        twin.gamma = self.gamma if gamma is None else real_number("gamma", gamma, 0, 1)
        twin.start = self.start if start is None else self.distribution("start", start)
        return twin

    def distribution(self, what: str, given: Any) -> np.ndarray:
        """A state, a probability for each state or `{state: probability}`, as a distribution over live states."""
        chances = np.zeros(self.n_states)
        if isinstance(given, Mapping) or np.ndim(given) == 0:
            for state, chance in (given if isinstance(given, Mapping) else {given: 1.0}).items():
                chances[whole_number(f"A {what} state", state, 0, self.n_states - 1)] = chance
        elif np.shape(given) == chances.shape:
            chances[:] = given
        else:
            raise ValueError(f"{what} needs a probability for each of {self.n_states} states, not {np.shape(given)}.")
        if len(bad := np.flatnonzero(~(chances >= 0))):
            raise ValueError(f"The {what} probability of state {bad[0]} is {chances[bad[0]]}.")
        if not abs(chances.sum() - 1) <= _TOLERANCE:
            raise ValueError(f"The {what} probabilities sum to {chances.sum():.9g}, not 1.")
        if len(bad := np.flatnonzero(self.terminal & (chances > 0))):
            raise ValueError(f"State {bad[0]} is terminal, so it cannot be a {what} state.")
        return chances / chances.sum()

    def state_mask(self, what: str, given: Any) -> np.ndarray:
        """Some states, or a bool for each, as a bool for each."""
        states = np.atleast_1d(list(given) if isinstance(given, set | frozenset) else given)
        if states.dtype == bool:
            if states.shape != (self.n_states,):
                raise ValueError(f"{what} needs a bool for each of {self.n_states} states, not shape {states.shape}.")
            return states.copy()
        mask = np.zeros(self.n_states, bool)
        mask[[whole_number(f"A {what} state", state, 0, self.n_states - 1) for state in states.tolist()]] = True
        return mask

    def __repr__(self) -> str:
        return f"FiniteMDP({self.n_states:,} states, {self.n_actions} actions, gamma={self.gamma:g})"

    def _name(self, row: int) -> str:
        return "state {}, action {}".format(*divmod(row, self.n_actions))

    def _checked_transitions(self, given: sparse.coo_array) -> sparse.csr_array:
        ended = self.terminal.repeat(self.n_actions)
        live, loops = ~ended[given.row], np.flatnonzero(ended)
        rows, chances = np.append(given.row[live], loops), np.append(given.data[live], np.ones(len(loops)))
        if len(bad := np.flatnonzero(~(chances >= 0))):
            raise ValueError(f"A probability of {self._name(rows[bad[0]])} is {chances[bad[0]]}.")
        sums = np.bincount(rows, chances, given.shape[0])
        if len(bad := np.flatnonzero(np.abs(sums - 1) > _TOLERANCE)):
            raise ValueError(f"The probabilities of {self._name(bad[0])} sum to {sums[bad[0]]:.9g}, not 1.")
        columns = np.append(given.col[live], loops // self.n_actions)
        matrix = sparse.csr_array((chances / sums[rows], (rows, columns)), given.shape)
        matrix.eliminate_zeros()
        return matrix

    def _checked_rewards(self, given: Any, rows: np.ndarray) -> np.ndarray:
        table, arrivals = _as_floats("rewards", given), self.transitions.indices
        states, actions = np.divmod(rows, self.n_actions)
        shape = self.n_states, self.n_actions, self.n_states
        if table.ndim == 0 or table.shape != shape[: table.ndim]:
            raise ValueError(f"rewards must have shape {shape[:2]}, {shape} or {shape[:1]}, not {table.shape}.")
        paid = table[arrivals] if table.ndim == 1 else table[(states, actions, arrivals)[: table.ndim]]
        paid[self.terminal[states]] = 0
        if len(bad := np.flatnonzero(~np.isfinite(paid))):
            raise ValueError(f"The reward of {self._name(rows[bad[0]])} is {paid[bad[0]]}.")
        return paid

    def _checked_observations(self, given: Any) -> np.ndarray:
        seen = np.arange(self.n_states) if given is None else np.asarray(given)
        if seen.shape != (self.n_states,) or seen.dtype.kind not in "iu":
            raise ValueError(f"observations needs a whole number for each of the {self.n_states} states.")
        if len(bad := np.flatnonzero((seen < 0) | (seen >= self.n_states))):
            raise ValueError(f"The observation of state {bad[0]} is {seen[bad[0]]}, outside 0 to {self.n_states - 1}.")
        return seen.astype(np.int64)


def _as_floats(what: str, given: Any) -> np.ndarray:
    try:
        return np.asarray(given, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must be an array of numbers, with rows of equal length: {error}") from None


def _as_matrix(transitions: Any) -> sparse.coo_array:
    matrix = transitions if sparse.issparse(transitions) else _as_floats("transitions", transitions)
    shape = matrix.shape
    cube = len(shape) == 3 and shape[0] == shape[2]
    if 0 in shape or not (cube or (len(shape) == 2 and shape[0] % shape[1] == 0)):
        raise ValueError(f"transitions must have shape (S, A, S) or (S * A, S), not {shape}.")
    return sparse.coo_array(matrix.reshape(-1, shape[-1]), dtype=float)
