"""The ring of fire in the plane."""

import math
from collections.abc import Mapping
from typing import Unpack

import numpy as np

from nightmare_envs.continuous.box import BoxWorld, unit_box
from nightmare_envs.core.dynamics import Controller
from nightmare_envs.core.jit import kernel
from nightmare_envs.core.rng import RandomStreams
from nightmare_envs.core.world import WorldOptions

STRIDE, REACH = 0.1, 0.1
FIRE_INSIDE, FIRE_OUTSIDE = 0.55, 0.65
START, COIN = (-0.9, -0.9), (-1.0, -0.7)


class ContinuousRingEnv(BoxWorld):
    """The ring of fire in the plane: a cell of the grid is 0.1 wide, and the treasure lies at the origin.

    The state is (x, y), from (-1.35, -0.95) to (0.75, 0.75). The action is clipped to the box, shortened to length
    1 if longer, and moves the agent by a tenth of itself. It starts at (-0.9, -0.9). Ending a step within 0.1 of
    the coin at (-1, -0.7) pays 1, and within 0.1 of the origin 100; both end the episode. Ending one from 0.55 to
    0.65 from the origin costs 10, and no step is long enough to jump that. The best return is 90.
    """

    metadata = {**BoxWorld.metadata, "render_fps": 10}  # noqa: RUF012
    view_name = "nightmare_envs.rendering.plane:PlaneView"
    low, high = np.array([-1.35, -0.95]), np.array([0.75, 0.75])

    def __init__(self, **options: Unpack[WorldOptions]) -> None:
        super().__init__(unit_box(2), **options)

    def step_kernel(self, *arrays: np.ndarray) -> None:
        _step(self.low, self.high, *arrays)

    def nominal(self, rng: RandomStreams) -> np.ndarray:
        return np.full((rng.count, 2), START)

    def playable(self, states: np.ndarray) -> np.ndarray:
        return (np.hypot(*states.T) > REACH) & (np.hypot(*(states - COIN).T) > REACH)

    def controllers(self) -> Mapping[str, Controller]:
        return {"expert": lambda states: -states / np.maximum(np.hypot(*states.T), STRIDE)[:, None]}


@kernel
def _step(
    low: np.ndarray, high: np.ndarray, states: np.ndarray, actions: np.ndarray, rewards: np.ndarray, over: np.ndarray
) -> None:
    for i in range(len(states)):
        right, up = min(max(actions[i, 0], -1), 1), min(max(actions[i, 1], -1), 1)
        stride = STRIDE / max(math.sqrt(right**2 + up**2), 1)
        states[i, 0] = x = min(max(states[i, 0] + stride * right, low[0]), high[0])
        states[i, 1] = y = min(max(states[i, 1] + stride * up, low[1]), high[1])
        radius = math.sqrt(x**2 + y**2)
        treasure, coin = radius <= REACH, (x - COIN[0]) ** 2 + (y - COIN[1]) ** 2 <= REACH**2
        rewards[i] = 100 * treasure + coin - 10 * (FIRE_INSIDE <= radius <= FIRE_OUTSIDE)
        over[i] = treasure or coin
