"""The small worlds whose states lie in a line."""

from typing import Unpack

import numpy as np

from nightmare_base.arguments import whole_number
from nightmare_envs.core.world import WorldOptions
from nightmare_envs.exact.mdp import FiniteMDP
from nightmare_envs.finite.env import FiniteMDPEnv


class ChainEnv(FiniteMDPEnv):
    """Exploration (Kakade and Langford 2002): two actions in three lead away from the only reward.

    There are `n=20` states, from the start on the left to the goal. Actions 0 and 1 go left, where the wall blocks,
    and 2 goes right. The goal pays 1 and ends the episode; gamma is 0.99. The uniform policy needs 3(2^n - n - 1)
    steps on average. `shuffle=True` gives each state its own order of the actions, fixed by `shuffle_seed`.
    """

    view_name = "nightmare_envs.rendering.graph:ChainView"

    def __init__(
        self, n: int = 20, shuffle: bool = False, shuffle_seed: int = 0, **options: Unpack[WorldOptions]
    ) -> None:
        states = np.arange(whole_number("n", n, 2, 10_000))
        arrivals = np.clip(states[:, None] + [-1, -1, 1], 0, n - 1)
        if shuffle:
            arrivals = np.random.default_rng(whole_number("shuffle_seed", shuffle_seed, 0)).permuted(arrivals, axis=1)
        super().__init__(FiniteMDP.from_outcomes(arrivals[:, :, None], 1, states == n - 1, terminal=n - 1), **options)


class TwoStateEnv(FiniteMDPEnv):
    """A plateau (Kakade 2001): the plain gradient first learns to stay in the poorer state, and then hardly moves.

    Action 0 stays, which pays 1 in state 0 and 2 in state 1; action 1 crosses, and pays nothing. It starts in
    state 0 and never ends; gamma is 0.99. The plateau needs a first policy that stays with probability 0.8 and 0.1.
    """

    view_name = "nightmare_envs.rendering.graph:TwoStateView"

    def __init__(self, **options: Unpack[WorldOptions]) -> None:
        super().__init__(FiniteMDP.from_outcomes([[[0], [1]], [[1], [0]]], 1, [[1, 0], [2, 0]]), **options)


class ShortCorridorEnv(FiniteMDPEnv):
    """A stochastic optimum (Sutton and Barto, example 13.1): three states that look alike, then the goal.

    Action 0 goes left and 1 goes right, but the other way round in the second state. Each step costs 1, and gamma
    is 1. The observation is always 0. Going right with probability p is worth (2p - 4)/(p(1 - p)): at best
    -11.657, at p = 2 - sqrt 2. The expert, which sees the true state, gets -3.
    """

    view_name = "nightmare_envs.rendering.graph:CorridorView"

    def __init__(self, **options: Unpack[WorldOptions]) -> None:
        arrivals = np.array([[0, 1], [2, 0], [1, 3], [3, 3]])[:, :, None]
        mdp = FiniteMDP.from_outcomes(arrivals, 1, -np.ones(4), terminal=3, gamma=1, observations=[0, 0, 0, 0])
        super().__init__(mdp, **options)
