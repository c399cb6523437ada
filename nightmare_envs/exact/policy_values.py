"""What a policy is worth, and where it goes."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from nightmare_base.arguments import whole_number
from nightmare_envs.exact.linear import MAX_STEPS, Resolvent, Unanswerable, reaching
from nightmare_envs.exact.mdp import FiniteMDP
from nightmare_envs.exact.policies import induced_chain

MAX_HORIZON = 10**6


def values(mdp: FiniteMDP, policy: Any, horizon: int | None = None) -> np.ndarray:
    """V(s): the expected discounted return from each state."""
    chain, rewards = induced_chain(mdp, policy)
    if horizon is None:
        return Resolvent(chain, mdp.gamma, mdp.terminal).ahead(rewards)
    return deque(values_by_steps_left(chain, rewards, mdp.gamma, horizon), maxlen=1)[0]


def expected_return(mdp: FiniteMDP, policy: Any, horizon: int | None = None) -> float:
    """J: the value of the start distribution. `mdp.replace(gamma=1)` gives the undiscounted return."""
    return float(mdp.start @ values(mdp, policy, horizon))


def q_values(mdp: FiniteMDP, policy: Any, horizon: int | None = None) -> np.ndarray:
    """Q(s, a), of shape (states, actions). With a horizon, for the first step."""
    return backup(mdp, values(mdp, policy, None if horizon is None else checked_horizon(horizon, 1) - 1))


def advantages(mdp: FiniteMDP, policy: Any, horizon: int | None = None) -> np.ndarray:
    """Q(s, a) - V(s)."""
    if horizon is not None:
        return q_values(mdp, policy, horizon) - values(mdp, policy, horizon)[:, None]
    chain, rewards = induced_chain(mdp, policy)
    return advantages_from(mdp, Resolvent(chain, mdp.gamma, mdp.terminal), rewards)


def occupancy(mdp: FiniteMDP, policy: Any, horizon: int | None = None) -> np.ndarray:
    """d(s) = (1 - gamma) sum_t gamma^t P(s_t = s), so that J = E_d[r] / (1 - gamma).

    A finished episode stays in its terminal state. It sums to 1, or to 1 - gamma^horizon.
    """
    if mdp.gamma == 1:
        raise Unanswerable("The discounted occupancy needs gamma below 1. `visits` counts without a discount.")
    chain, _ = induced_chain(mdp, policy)
    if horizon is not None:
        return (1 - mdp.gamma) * sum(distributions(chain, mdp.start, mdp.gamma, horizon), np.zeros(mdp.n_states))
    live = discounted_visits(mdp, chain, mdp.gamma, None)
    return np.where(mdp.terminal, mdp.gamma * (live @ chain), (1 - mdp.gamma) * live)


def visits(mdp: FiniteMDP, policy: Any, horizon: int | None = None) -> np.ndarray:
    """The episodic occupancy: how often an episode acts in each state. It sums to the expected length."""
    return discounted_visits(mdp, induced_chain(mdp, policy)[0], 1.0, horizon)


def first_passage_times(mdp: FiniteMDP, policy: Any, targets: Any = None) -> np.ndarray:
    """The expected steps from each state to a target, by default a terminal state; inf if it may never arrive."""
    chain, _ = induced_chain(mdp, policy)
    goal = mdp.terminal if targets is None else mdp.state_mask("target", targets)
    chain = sparse.csr_array(sparse.diags_array(1.0 * ~goal) @ chain)
    chain.eliminate_zeros()
    doubtful = reaching(chain, ~reaching(chain, goal))
    times = np.zeros(mdp.n_states)
    if not (goal | doubtful).all():
        times = Resolvent(chain, 1.0, goal | doubtful).ahead(np.ones(mdp.n_states))
    return np.where(doubtful, np.inf, times)


def backup(mdp: FiniteMDP, next_values: np.ndarray) -> np.ndarray:
    """r(s, a) + gamma E[V(s')]."""
    return mdp.rewards + mdp.gamma * (mdp.transitions @ next_values).reshape(mdp.rewards.shape)


def advantages_from(mdp: FiniteMDP, resolvent: Resolvent, rewards: np.ndarray) -> np.ndarray:
    if resolvent.longest > MAX_STEPS:
        raise Unanswerable(f"Episodes last {resolvent.longest:.3g} steps: differences of values drown in rounding.")
    state_values = resolvent.ahead(rewards)
    return backup(mdp, state_values) - state_values[:, None]


def discounted_visits(mdp: FiniteMDP, chain: sparse.csr_array, gamma: float, horizon: int | None) -> np.ndarray:
    if horizon is None:
        return Resolvent(chain, gamma, mdp.terminal).onward(mdp.start)
    return ~mdp.terminal * sum(distributions(chain, mdp.start, gamma, horizon), np.zeros(mdp.n_states))


def distributions(chain: sparse.csr_array, start: np.ndarray, gamma: float, horizon: int) -> Iterator[np.ndarray]:
    """gamma^t P(s_t = s) for each t below the horizon."""
    forward = gamma * chain.T
    for _ in range(checked_horizon(horizon)):
        yield start
        start = forward @ start


def values_by_steps_left(chain: sparse.csr_array, rewards: np.ndarray, gamma: float, most: int) -> Iterator[np.ndarray]:
    """V with 0, 1, ..., `most` steps left."""
    yield (state_values := np.zeros(len(rewards)))
    for _ in range(checked_horizon(most)):
        yield (state_values := rewards + gamma * (chain @ state_values))


def checked_horizon(horizon: int, least: int = 0) -> int:
    return whole_number("horizon", horizon, least, MAX_HORIZON)
