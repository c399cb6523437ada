"""The one-dimensional linear-quadratic regulator, and its exact answers."""

import math
from collections.abc import Mapping
from typing import Unpack

import numpy as np

from nightmare_base.arguments import real_number, whole_number
from nightmare_envs.continuous.box import BoxWorld, unit_box
from nightmare_envs.core.dynamics import Controller
from nightmare_envs.core.jit import kernel
from nightmare_envs.core.rng import RandomStreams
from nightmare_envs.core.world import WorldOptions

_WALL = 25.0


class LQREnv(BoxWorld):
    """s' = s + a, with reward -s^2 - a^2. The best policy is a = ks, with k = -0.618 undiscounted.

    Actions are clipped to [-1, 1], and the state to [-25, 25]. The start is uniform on [-1, 1], where the best
    policy is far from both limits; `restart="uniform"` covers [-1.5, 1.5]. It never ends. `riccati` and
    `linear_return` give the exact answers without clipping.
    """

    metadata = {**BoxWorld.metadata, "render_fps": 6}  # noqa: RUF012
    view_name = "nightmare_envs.rendering.lqr:LQRView"
    low, high = np.array([-_WALL]), np.array([_WALL])

    def __init__(self, **options: Unpack[WorldOptions]) -> None:
        super().__init__(unit_box(1), **options)

    @staticmethod
    def riccati(gamma: float = 1.0) -> tuple[float, float]:
        """The best gain k, and the P in its value -P s^2: the root of P = 1 + gamma P / (1 + gamma P)."""
        gamma = real_number("gamma", gamma, 0, 1)
        cost = 2 / (1 - 2 * gamma + math.sqrt(1 + 4 * gamma**2))
        return 1 - cost, cost

    @staticmethod
    def linear_return(gain: float, std: float = 0.0, *, horizon: int = 20, gamma: float = 1.0) -> float:
        """The expected return of a ~ N(gain s, std^2) from the nominal start."""
        square, total = 1 / 3, 0.0
        for t in range(whole_number("horizon", horizon, 0)):
            total -= gamma**t * ((1 + gain**2) * square + std**2)
            square = (1 + gain) ** 2 * square + std**2
        return total

    def step_kernel(self, *arrays: np.ndarray) -> None:
        _step(*arrays)

    def nominal(self, rng: RandomStreams) -> np.ndarray:
        return 2 * rng.random(1) - 1

    def uniform(self, rng: RandomStreams) -> np.ndarray:
        return 1.5 * self.nominal(rng)

    def controllers(self) -> Mapping[str, Controller]:
        return {"expert": lambda states: np.clip(self.riccati()[0] * states, -1, 1)}


@kernel
def _step(states: np.ndarray, actions: np.ndarray, rewards: np.ndarray, over: np.ndarray) -> None:
    for i in range(len(states)):
        state, action = states[i, 0], min(max(actions[i, 0], -1), 1)
        states[i, 0] = min(max(state + action, -_WALL), _WALL)
        rewards[i], over[i] = -(state**2) - action**2, False
