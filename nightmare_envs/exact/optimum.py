"""The best that can be done by a policy that sees the true state."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nightmare_base.arguments import real_number
from nightmare_envs.exact.arrays import Distribution
from nightmare_envs.exact.linear import Unanswerable
from nightmare_envs.exact.mdp import FiniteMDP, Source, as_mdp
from nightmare_envs.exact.policies import by_state, induced_chain, is_ambiguous
from nightmare_envs.exact.policy_values import checked_horizon, discounted_visits
from nightmare_envs.exact.solver import gain, methods, plateaus, undiscounted
from nightmare_envs.exact.solver.model import Answer, model_of

_MAX_PLANNED_MOVES, _LOOSEST = 10**8, 0.1


@dataclass(frozen=True, eq=False)
class Solution:
    """The optimum. With a horizon, each array has a first axis for the step, from 0."""

    values: np.ndarray
    """V* of each state; for the average reward, that reward from each state."""
    actions: np.ndarray
    """One optimal action for each state. At gamma 1 they reach the end."""
    optimal: np.ndarray
    """Which actions are optimal in each state, of shape (S, A)."""
    error_bound: float
    """No value is further than this from the truth."""

    @cached_property
    def policy(self) -> np.ndarray:
        """The table of probabilities that is uniform over each state's optimal actions."""
        return self.optimal / self.optimal.sum(axis=-1, keepdims=True)


class Optimum(NamedTuple):
    """V*, and the policy that is uniform over each state's best actions. With a horizon, those of the first step."""

    values: np.ndarray
    policy: np.ndarray


def solve(mdp: Source, tolerance: float = 1e-8, *, horizon: int | None = None, average: bool = False) -> Solution:
    """The optimum, by the best method for this MDP. At gamma 1 it is the best among policies that end.

    In every state, `values` and the value of `policy` are within `tolerance` of the optimum, and within that share
    of it where it is below 1. A tolerance finer than float64's rounding gives the rounding.

    :param horizon: Plan for this many steps, with an answer for each.
    :param average: Maximise the average reward. Gamma then plays no part.
    """
    mdp = as_mdp(mdp)
    model, tolerance = model_of(mdp), min(real_number("tolerance", tolerance, 0), _LOOSEST)
    if average and horizon is not None:
        raise ValueError("The average reward has no horizon.")
    if average:
        return _solution(mdp, gain.optimize(model))
    if horizon is not None:
        if checked_horizon(horizon, 1) * mdp.rewards.size > _MAX_PLANNED_MOVES:
            raise Unanswerable(
                f"A plan's horizon times its states and actions is {_MAX_PLANNED_MOVES:,} at most. "
                "value_iteration(mdp, horizon) gives its first step at any size."
            )
        return _solution(mdp, _stacked(methods.by_steps_left(model, horizon)))
    if mdp.gamma == 1:
        return _solution(mdp, undiscounted.optimize(model, tolerance, mdp.start > 0))
    return _solution(mdp, plateaus.optimize(model, tolerance))


def value_iteration(mdp: Source, horizon: int | None = None, tolerance: float = 1e-10) -> Optimum:
    """The values and policy of `solve`; or those with `horizon` steps left, after that many Bellman backups."""
    mdp = as_mdp(mdp)
    if horizon is None:
        best = solve(mdp, tolerance)
    else:
        best = _solution(mdp, deque(methods.by_steps_left(model_of(mdp), checked_horizon(horizon, 1)), maxlen=1)[0])
    return Optimum(best.values, best.policy)


def policy_iteration(mdp: Source) -> Optimum:
    """The values and policy of `solve`, improved until what is left is rounding."""
    return value_iteration(mdp, tolerance=0)


def optimal_occupancy(mdp: Source) -> np.ndarray:
    """d*: the optimal policy's discounted occupancy, as a distribution over the states in which it acts."""
    mdp = as_mdp(mdp)
    counts = discounted_visits(mdp, induced_chain(mdp, policy_iteration(mdp).policy)[0], None)
    return counts / counts.sum()


def mismatch(mdp: Source, restart: Distribution | None = None) -> float:
    """max_s d*(s) / restart(s): 1 for restarts from d* itself, inf if they miss a state that the optimum visits."""
    mdp = as_mdp(mdp)
    probabilities = mdp.start if restart is None else mdp.distribution("restart", restart)
    wanted = optimal_occupancy(mdp)
    with np.errstate(divide="ignore"):
        return float((wanted[wanted > 0] / probabilities[wanted > 0]).max())


def _stacked(by_steps_left: Iterable[Answer]) -> Answer:
    values, optimal, actions, bounds = zip(*reversed(list(by_steps_left)), strict=True)
    return Answer(np.array(values), np.array(optimal), np.array(actions), bounds[0])


def _solution(mdp: FiniteMDP, answer: Answer) -> Solution:
    if is_ambiguous(mdp):
        answer = answer._replace(actions=by_state(answer.actions), optimal=by_state(answer.optimal))
    return Solution(**answer._asdict())
