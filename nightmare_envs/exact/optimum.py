"""The best that can be done by a policy that sees the true state."""

from typing import Any, NamedTuple

import numpy as np

from nightmare_base.arguments import real_number
from nightmare_envs.exact.linear import MAX_STEPS, Resolvent, Unanswerable
from nightmare_envs.exact.mdp import FiniteMDP
from nightmare_envs.exact.policies import chain_of
from nightmare_envs.exact.policy_values import backup, checked_horizon, discounted_visits

_TIE, _MAX_SWEEPS, _MAX_ROUNDS, _SWEEPS_A_ROUND = 1e-11, 10**6, 200, 500


class Optimum(NamedTuple):
    """V*, and the policy that is uniform over each state's best actions. With a horizon, those of the first step."""

    values: np.ndarray
    policy: np.ndarray


def value_iteration(mdp: FiniteMDP, horizon: int | None = None, tolerance: float = 1e-10) -> Optimum:
    """Bellman backups until the values are within `tolerance`, relative to the largest, or for `horizon` steps.

    At gamma 1 without a horizon no number of backups bounds the error, so that case goes to `policy_iteration`.
    """
    if horizon is None and mdp.gamma == 1:
        return policy_iteration(mdp)
    allowed = max(real_number("tolerance", tolerance, 0) * (1 - mdp.gamma), 1e-15)
    state_values = np.zeros(mdp.n_states)
    for sweep in range(1, _MAX_SWEEPS + 1):
        last, state_values = state_values, _best(q := backup(mdp, state_values))
        if horizon is None:
            finished = np.abs(state_values - last).max() <= allowed * np.abs(state_values).max()
        else:
            finished = sweep == checked_horizon(horizon, 1)
        if finished:
            return Optimum(state_values, _over_ties(q, _slack(mdp, last, 0)))
    raise Unanswerable(f"Value iteration needs over {_MAX_SWEEPS:,} sweeps at this gamma: use policy_iteration.")


def policy_iteration(mdp: FiniteMDP) -> Optimum:
    """Evaluate and improve until no action is better. At gamma 1, the best among policies that end.

    Between evaluations it sweeps as value iteration does, since one improvement may reach only one step further.
    """
    policy = np.full(mdp.rewards.shape, 1 / mdp.n_actions)
    for round_ in range(_MAX_ROUNDS):
        chain, rewards = chain_of(mdp, policy)
        try:
            resolvent = Resolvent(chain, mdp.gamma, mdp.terminal)
        except Unanswerable as error:
            reason = "a loop earns without limit" if round_ else "even the uniform policy cannot be scored"
            raise Unanswerable(f"There is no optimum, since {reason}. {error}") from None
        state_values = resolvent.ahead(rewards)
        slack = _slack(mdp, state_values, resolvent.noise)
        if not _improve(mdp, policy, state_values, slack):
            if resolvent.longest > MAX_STEPS and np.ptp(state_values[~mdp.terminal]) > slack.max():
                raise Unanswerable(f"Episodes last {resolvent.longest:.3g} steps: the best action drowns in rounding.")
            return Optimum(state_values, _over_ties(backup(mdp, state_values), slack))
    raise Unanswerable(f"Policy iteration did not settle in {_MAX_ROUNDS} rounds.")


def optimal_occupancy(mdp: FiniteMDP) -> np.ndarray:
    """d*: the optimal policy's discounted occupancy, as a distribution over the states in which it acts."""
    counts = discounted_visits(mdp, chain_of(mdp, policy_iteration(mdp).policy)[0], mdp.gamma, None)
    return counts / counts.sum()


def mismatch(mdp: FiniteMDP, restart: Any = None) -> float:
    """max_s d*(s) / restart(s): 1 for restarts from d* itself, inf if they miss a state that the optimum visits."""
    chances = mdp.start if restart is None else mdp.distribution("restart", restart)
    wanted = optimal_occupancy(mdp)
    with np.errstate(divide="ignore"):
        return float((wanted[wanted > 0] / chances[wanted > 0]).max())


def _improve(mdp: FiniteMDP, policy: np.ndarray, state_values: np.ndarray, slack: np.ndarray) -> bool:
    """Switch, in place, to actions that are strictly better; return whether there were any."""
    for sweep in range(_SWEEPS_A_ROUND):
        best = _best(q := backup(mdp, state_values))
        better = np.flatnonzero(best > np.einsum("sa,sa->s", policy, q) + slack)
        if not len(better):
            return sweep > 0
        policy[better] = np.eye(mdp.n_actions)[q[better].argmax(axis=1)]
        state_values, slack = best, np.maximum(slack, _TIE * np.abs(best))
    return True


def _best(q: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(q.T).max(axis=0)  # many times as fast as a maximum along short rows


def _slack(mdp: FiniteMDP, state_values: np.ndarray, noise: float) -> np.ndarray:
    """Differences below this are rounding. It is relative to each state's own values, which may be tiny."""
    sizes = np.abs(mdp.rewards) + (mdp.transitions @ np.abs(state_values)).reshape(mdp.rewards.shape)
    return _TIE * _best(sizes) + noise * np.abs(state_values).max() + 1e-300


def _over_ties(q: np.ndarray, slack: np.ndarray) -> np.ndarray:
    ties = q >= (_best(q) - 2 * slack)[:, None]
    return ties / ties.sum(axis=1, keepdims=True)
