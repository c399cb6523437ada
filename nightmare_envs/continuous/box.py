"""The base of worlds whose state lies in a box."""

from abc import abstractmethod
from typing import Unpack

import numpy as np
from gymnasium import spaces

from nightmare_envs.core.dynamics import Transition
from nightmare_envs.core.rng import RandomStreams
from nightmare_envs.core.validation import within
from nightmare_envs.core.world import World, WorldOptions


class BoxWorld(World):
    """The observation is the state in float32. `restart="uniform"` covers the box from `low` to `high`."""

    low: np.ndarray
    high: np.ndarray

    def __init__(self, action_space: spaces.Space, **options: Unpack[WorldOptions]) -> None:
        super().__init__(spaces.Box(self.low.astype(np.float32), self.high.astype(np.float32)), action_space, **options)

    @abstractmethod
    def step_kernel(self, *arrays: np.ndarray) -> None:
        """Step the states under the actions; fill in the rewards and terminations."""

    @property
    def state(self) -> np.ndarray:
        self._require_reset()
        return self.states[0].copy()

    def advance(self, states: np.ndarray, actions: np.ndarray) -> Transition:
        rewards, terminated = np.empty(len(states)), np.empty(len(states), bool)
        self.step_kernel(states, actions, rewards, terminated)
        return self.observe(states), rewards, terminated

    def observe(self, states: np.ndarray) -> np.ndarray:
        return states.astype(np.float32)

    def uniform(self, rng: RandomStreams) -> np.ndarray:
        return self.low + (self.high - self.low) * rng.random(len(self.low))

    def parse_state(self, state: object) -> np.ndarray:
        return within("state", state, self.low, self.high)


def unit_box(size: int) -> spaces.Box:
    return spaces.Box(-1, 1, (size,), np.float32)
