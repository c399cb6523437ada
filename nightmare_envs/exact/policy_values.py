"""What a policy is worth, and where it goes."""

from collections import deque
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from nightmare_base.arguments import whole_number
from nightmare_envs.exact.arrays import States
from nightmare_envs.exact.graphs import closed_classes, reaching
from nightmare_envs.exact.linear import MAX_STEPS, Resolvent, Unanswerable
from nightmare_envs.exact.mdp import FiniteMDP, Source, as_mdp
from nightmare_envs.exact.policies import Policy, induced_chain

MAX_HORIZON = 10**6


def values(mdp: Source, policy: Policy, horizon: int | None = None) -> np.ndarray:
    """V(s): the expected discounted return from each state.

    At gamma 1 the episode from the start must end. A state from which rewards may go on for ever has the value inf
    or -inf, or nan if they have both signs.
    """
    mdp = as_mdp(mdp)
    chain, rewards = induced_chain(mdp, policy)
    if horizon is None:
        return evaluated(mdp, chain, rewards)[1]
    return deque(values_by_steps_left(chain, rewards, mdp.gamma, horizon), maxlen=1)[0]


def expected_return(mdp: Source, policy: Policy, horizon: int | None = None) -> float:
    """J: the value of the start distribution. `mdp.replace(gamma=1)` gives the undiscounted return."""
    start = as_mdp(mdp).start
    return float(start[start > 0] @ values(mdp, policy, horizon)[start > 0])


def q_values(mdp: Source, policy: Policy, horizon: int | None = None) -> np.ndarray:
    """Q(s, a), of shape (states, actions); -inf where the action is unavailable. With a horizon, for the first step."""
    return backup(as_mdp(mdp), values(mdp, policy, None if horizon is None else checked_horizon(horizon, 1) - 1))


def advantages(mdp: Source, policy: Policy, horizon: int | None = None) -> np.ndarray:
    """Q(s, a) - V(s)."""
    mdp = as_mdp(mdp)
    if horizon is not None:
        return q_values(mdp, policy, horizon) - values(mdp, policy, horizon)[:, None]
    return advantages_from(mdp, *evaluated(mdp, *induced_chain(mdp, policy)))


def occupancy(mdp: Source, policy: Policy, horizon: int | None = None) -> np.ndarray:
    """d(s) = (1 - gamma) sum_t gamma^t P(s_t = s), so that J = E_d[r] / (1 - gamma).

    A finished episode stays in its terminal state. It sums to 1, or to 1 - gamma^horizon.
    """
    mdp = as_mdp(mdp)
    if mdp.gamma == 1:
        raise Unanswerable("The discounted occupancy needs gamma below 1. `visits` counts without a discount.")
    chain, _ = induced_chain(mdp, policy)
    if horizon is not None:
        return (1 - mdp.gamma) * sum(distributions(chain, mdp.start, mdp.gamma, horizon), np.zeros(mdp.n_states))
    live = discounted_visits(mdp, chain, None)
    return np.where(mdp.terminal, mdp.gamma * (live @ chain), (1 - mdp.gamma) * live)


def visits(mdp: Source, policy: Policy, horizon: int | None = None) -> np.ndarray:
    """The episodic occupancy: how often an episode acts in each state. It sums to the expected length."""
    mdp = as_mdp(mdp)
    return discounted_visits(mdp.replace(gamma=1), induced_chain(mdp, policy)[0], horizon)


def first_passage_times(mdp: Source, policy: Policy, targets: States | None = None) -> np.ndarray:
    """The expected steps from each state to a target, by default a terminal state; inf if it may never arrive."""
    mdp = as_mdp(mdp)
    chain, _ = induced_chain(mdp, policy)
    goal = mdp.terminal if targets is None else mdp.state_mask("target", targets)
    chain = sparse.csr_array(sparse.diags_array(1.0 * ~goal) @ chain)
    chain.eliminate_zeros()
    doubtful = reaching(chain, ~reaching(chain, goal))
    return np.where(doubtful, np.inf, Resolvent(chain, 1.0, goal | doubtful).ahead(np.ones(mdp.n_states)))


def backup(mdp: FiniteMDP, next_values: np.ndarray) -> np.ndarray:
    """r(s, a) + gamma E[V(s')]."""
    onward = (mdp.transitions @ next_values).reshape(mdp.rewards.shape)
    return np.where(mdp.available, mdp.rewards + mdp.gamma * onward, -np.inf)


def evaluated(mdp: FiniteMDP, chain: sparse.csr_array, rewards: np.ndarray) -> tuple[Resolvent, np.ndarray]:
    """The chain's resolvent and its values. At gamma 1 the resolvent stops in pockets that the start cannot reach."""
    stop, endless = mdp.terminal, np.zeros(mdp.n_states)
    if mdp.gamma == 1 and (stuck := ~reaching(chain, stop)).any():
        if len(bad := np.flatnonzero(stuck & reaching(chain.T, mdp.start > 0))):
            raise Unanswerable(f"From state {bad[0]} the policy never ends: give a horizon, or gamma below 1.")
        closed = closed_classes(chain)[1]
        gains, losses = reaching(chain, closed & (rewards > 0)), reaching(chain, closed & (rewards < 0))
        stop, endless = closed | gains | losses, np.select([gains & losses, gains, losses], [np.nan, np.inf, -np.inf])
    resolvent = Resolvent(chain, mdp.gamma, stop)
    return resolvent, resolvent.ahead(rewards) + endless


@np.errstate(invalid="ignore")
def advantages_from(mdp: FiniteMDP, resolvent: Resolvent, state_values: np.ndarray) -> np.ndarray:
    if resolvent.longest > MAX_STEPS:
        raise Unanswerable(f"Episodes last {resolvent.longest:.3g} steps: differences of values drown in rounding.")
    return backup(mdp, state_values) - state_values[:, None]


def discounted_visits(mdp: FiniteMDP, chain: sparse.csr_array, horizon: int | None) -> np.ndarray:
    if horizon is None:
        return evaluated(mdp, chain, np.zeros(mdp.n_states))[0].onward(mdp.start)
    return ~mdp.terminal * sum(distributions(chain, mdp.start, mdp.gamma, horizon), np.zeros(mdp.n_states))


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
