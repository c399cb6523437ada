"""The base of worlds whose state lies in a box."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from nightmare_base.arguments import one_of
from nightmare_envs.core.rng import RandomStreams
from nightmare_envs.core.world import Controller, World


class BoxWorld(World):
    """The observation is the state in float32. `restart="uniform"` covers the box from `low` to `high`."""

    low: np.ndarray
    high: np.ndarray

    def __init__(self, action_space: spaces.Space, **options: Any) -> None:
        super().__init__(spaces.Box(self.low.astype(np.float32), self.high.astype(np.float32)), action_space, **options)

    @abstractmethod
    def step_kernel(self, *arrays: np.ndarray) -> None:
        """Step the states under the actions; fill in the rewards and terminations."""

    @abstractmethod
    def controllers(self) -> Mapping[str, Controller]: ...

    @property
    def state(self) -> np.ndarray:
        self._require_reset()
        return self.states[0].copy()

    def advance(self, states: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rewards, terminated = np.empty(len(states)), np.empty(len(states), bool)
        self.step_kernel(states, actions, rewards, terminated)
        return self.observe(states), rewards, terminated

    def observe(self, states: np.ndarray) -> np.ndarray:
        return states.astype(np.float32)

    def uniform(self, rng: RandomStreams) -> np.ndarray:
        return self.low + (self.high - self.low) * rng.random(len(self.low))

    def parse_state(self, state: Any) -> np.ndarray:
        return within("state", state, self.low, self.high)

    def controller(self, name: Any) -> Controller:
        return self.controllers()[one_of("controller", name, self.controllers())]


def within(what: str, given: Any, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The numbers, if they lie in the box. An observation on its edge, rounded to float32, does."""
    numbers = np.atleast_1d(given)
    if numbers.shape == low.shape and numbers.dtype.kind in "iuf":
        clipped = np.clip(numbers.astype(float), low, high)
        if np.allclose(clipped, numbers, rtol=1e-6, atol=0):
            return clipped
    raise ValueError(f"The {what} must be {len(low)} numbers from {low.tolist()} to {high.tolist()}, not {given!r}.")


def unit_box(size: int) -> spaces.Box:
    return spaces.Box(-1, 1, (size,), np.float32)
