"""Small worlds that each expose one fault, judged by the actions that an algorithm learns.

Each is a `FiniteMDP`, so the best that a policy can do, and what a given one does, are known exactly. Any skew that
a probe needs is in its world, since a stranger's first policy cannot be set.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nightmare_envs.exact.mdp import FiniteMDP
from nightmare_envs.finite.grids import RingOfFireEnv
from nightmare_envs.finite.lines import ChainEnv, ShortCorridorEnv

GAMMA = 0.9


@dataclass(frozen=True)
class Probe:
    """A policy scores 0 at the value of the constant action `lure`, or of the uniform policy, and 1 at the best."""

    asks: str
    advice: str
    mdp: Callable[[], FiniteMDP]
    lure: int | None = None
    limit: int | None = None
    features: Callable[[], np.ndarray] | None = None
    """What the agent sees in each state, in place of its number."""


def _moves(
    arrivals: list[list[int]], rewards: list[list[float]], idle_step: bool = True, start: dict[int, float] | int = 0
) -> FiniteMDP:
    """Sure moves. After the last state listed, one idle step ends the episode, so that no other probe fails for a
    fault of reward timing."""
    extra = 1 + idle_step
    end = len(arrivals) + extra - 1
    padded: list[list[float]] = [*rewards, *[[0.0, 0.0]] * extra]
    table = np.array(arrivals + [[end, end]] * extra)[:, :, None]
    return FiniteMDP.from_outcomes(table, 1, padded, terminal=end, gamma=GAMMA, start=start)


def _value(offset: float = 0) -> FiniteMDP:
    return _moves([[2, 2], [2, 2]], [[offset + 1, offset], [offset, offset + 1]], start={0: 0.5, 1: 0.5})


def _credit() -> FiniteMDP:
    """0.5 now, or 1 two steps later."""
    return _moves([[3, 1], [2, 2], [3, 3]], [[0.5, 0], [0, 0], [1, 1]])


def _discount() -> FiniteMDP:
    """1 now, or 1.5 nine steps later, which is worth 0.58."""
    return _moves([[10, 1], *([state + 1] * 2 for state in range(1, 10))], [[1, 0], *[[0.0, 0.0]] * 8, [1.5, 1.5]])


def _truncation() -> FiniteMDP:
    """2.3 and the end; or 1 at each step, worth 10, of which the time limit shows 1.9.

    One round of bootstrapping makes that 2.71, so a sound algorithm passes within a few updates.
    """
    return _moves([[2, 1], [1, 1]], [[2.3, 1], [1, 1]])


def _timing() -> FiniteMDP:
    """Action 1 pays at the last step. Rewards that arrive one step late never do."""
    return _moves([[1, 2], [3, 3], [3, 3]], [[0.4, 0], [0, 0], [1, 1]], idle_step=False)


def _plateau() -> FiniteMDP:
    """Kakade's two states. Repeated actions make the uniform policy stay with probability 0.8 and 0.1."""
    stays = np.array([np.arange(10) < 8, np.arange(10) < 1])
    arrivals = np.where(stays, [[0], [1]], [[1], [0]])
    return FiniteMDP.from_outcomes(arrivals[:, :, None], 1, stays * [[1], [2]], gamma=GAMMA)


def _corridor() -> FiniteMDP:
    """Nine of ten actions go left, so the uniform policy is far from the best."""
    plain = ShortCorridorEnv().mdp
    moves = plain.transitions.toarray().reshape(4, 2, 4)[:, [0] * 9 + [1]]
    return FiniteMDP(moves, -np.ones(4), terminal=3, gamma=GAMMA, observations=plain.observations)


PROBES = {
    "value": Probe(
        "Does it take the action that pays, by what it sees?",
        "Check the sign of the loss, that the optimiser steps, and that actions are stored with their observations.",
        _value,
    ),
    "credit": Probe(
        "Does it wait two steps for twice the reward?",
        "Later rewards do not reach earlier actions. Check the returns, the bootstrap and the done flags, and that "
        "a target network is updated many times within these steps.",
        _credit,
        lure=0,
    ),
    "discount": Probe(
        "Does it take 1 now over 1.5 in nine steps?",
        "The discount seems to be ignored. Check that gamma multiplies each later reward and value.",
        _discount,
        lure=1,
    ),
    "truncation": Probe(
        "Does it value what lies beyond a time limit?",
        "Truncation is taken as termination. Bootstrap from the final observation's value; that needs a critic.",
        _truncation,
        lure=0,
        limit=2,
    ),
    "reward-timing": Probe(
        "Does an episode's last reward count?",
        "Rewards seem to be stored one step late, or the last is dropped. Check the indices in the buffer.",
        _timing,
        lure=0,
    ),
    "local-optima": Probe(
        "Does it pass a coin, and a fire, for the treasure?",
        "It settles for the nearest reward. Try restarts that cover the better path, or an entropy bonus.",
        lambda: RingOfFireEnv("gS...FF..G").mdp.replace(gamma=GAMMA),
        lure=3,
        limit=40,
    ),
    "exploration": Probe(
        "Does it find the end of a chain of 14?",
        "Random actions rarely get that far. Try exploring starts, an exploration bonus, or demonstrations.",
        lambda: ChainEnv(14, shuffle=True).mdp.replace(gamma=GAMMA),
        limit=50,
    ),
    "plateau": Probe(
        "Does it leave the poorer of two states?",
        "It commits to the state that it sees most. Try a natural gradient, a trust region, or an entropy bonus.",
        _plateau,
        lure=1,
        limit=50,
    ),
    "feature-scaling": Probe(
        "Does it use a feature of size 0.001 beside one of size 1?",
        "Its steps depend on units. Normalise the observations, or use a natural gradient with little damping.",
        _value,
        features=lambda: np.array([[0.001, 1], [-0.001, 1], [0, 0], [0, 0]], np.float32),
    ),
    "reward-offset": Probe(
        "Does it tell 1,001 from 1,000?",
        "The offset drowns the signal. Subtract a baseline, or normalise the advantages or the rewards.",
        lambda: _value(1000),
    ),
    "stochastic-optimum": Probe(
        "Does it mix its actions where states look alike?",
        "Greedy values cannot express the best policy here. Use a stochastic policy and whole returns, or memory.",
        _corridor,
        lure=0,
        limit=200,
    ),
}
