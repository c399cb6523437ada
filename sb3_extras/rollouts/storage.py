"""The steps that one update learns from, and the recorder on which they are recorded."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.vec_env.util import obs_space_info

_CHUNK_BYTES = 2**21  # a pass over the batch stays in the cache, and within bounds on a GPU
Rows = slice | np.ndarray


class Observations:
    """Observations of one space as an array, or one for each key of a Dict."""

    def __init__(self, space: spaces.Space, capacity: int) -> None:
        keys, shapes, dtypes = obs_space_info(space)
        self._arrays = {key: np.empty((capacity, *shapes[key]), dtypes[key]) for key in keys}

    @classmethod
    def of(cls, space: spaces.Space, each: list[Any]) -> "Observations":
        """From a list of single observations."""
        stacked = cls(space, len(each))
        for key, array in stacked._arrays.items():
            for row, one in enumerate(each):
                array[row] = one if key is None else one[key]
        return stacked

    @cached_property
    def bytes_each(self) -> int:
        return sum(array.strides[0] for array in self._arrays.values())

    def put(self, place: slice, observations: Any, envs: Rows) -> None:
        for key, array in self._arrays.items():
            array[place] = (observations if key is None else observations[key])[envs]

    def tensor(self, rows: Rows, device: th.device) -> Any:
        tensors: Any = {
            key: th.as_tensor(np.ascontiguousarray(array[rows]), device=device) for key, array in self._arrays.items()
        }
        return tensors.get(None, tensors)


@dataclass
class Batch:
    """Steps in the order of their episodes. An episode that a rollout cuts counts as one here.

    `ends` marks each episode's last step. After the steps listed in `cut`, the process would have gone on from
    `cut_observations`. `times` counts from the true start of the episode.
    """

    actions: th.Tensor
    rewards: np.ndarray
    ends: np.ndarray
    times: np.ndarray
    cut: np.ndarray
    cut_observations: Observations
    stored: Observations
    places: np.ndarray | None

    def __len__(self) -> int:
        return len(self.rewards)

    def observations(self, rows: Rows) -> Any:
        return self.stored.tensor(rows if self.places is None else self.places[rows], self.actions.device)

    def tensor(self, values: np.ndarray) -> th.Tensor:
        return th.as_tensor(values, dtype=th.float32, device=self.actions.device)

    @cached_property
    def bounds(self) -> np.ndarray:
        """Episode `e` is the steps from `bounds[e]` up to `bounds[e + 1]`."""
        return np.append(0, np.flatnonzero(self.ends) + 1)

    @property
    def n_episodes(self) -> int:
        return len(self.bounds) - 1

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.bounds)

    def chunks(self, start: int = 0, stop: int | None = None, step: int = 1) -> Iterator[slice]:
        """Slices of a size that is good to work on."""
        stop = len(self) if stop is None else stop
        size = step * min(max(_CHUNK_BYTES // self.stored.bytes_each, 128), 8192)
        return (slice(first, min(first + size, stop), step) for first in range(start, stop, size))


class Recorder:
    """Records steps as they happen. It is reused, so a batch is good only until the next is recorded.

    With `steps_per_env` known, each env writes to a stretch of its own, and the batch needs no reordering.
    """

    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.Space, capacity: int, steps_per_env: int | None
    ) -> None:
        self.space, self.capacity, self.steps_per_env = observation_space, capacity, steps_per_env
        self._observations = Observations(observation_space, capacity)
        kind = np.int64 if isinstance(action_space, spaces.Discrete | spaces.MultiDiscrete) else np.float32
        self._actions = np.empty((capacity, *(action_space.shape or ())), kind)
        self._rewards = np.empty(capacity)
        self._envs, self._times = np.empty((2, capacity), np.int32)
        self.rewind()

    def rewind(self) -> None:
        self.size = 0
        self._ends: list[int] = []
        self._cut: dict[int, Any] = {}

    def add(self, envs: np.ndarray, rows: Rows, observations: Any, actions: np.ndarray, times: np.ndarray) -> None:
        """Record the start of one step of `envs`, which `rows` picks from the arrays."""
        if self.steps_per_env:
            self._place = place = slice(self.size // len(envs), None, self.steps_per_env)
        else:
            self._place = place = slice(self.size, self.size + len(envs), 1)
        self._observations.put(place, observations, rows)
        self._actions[place], self._envs[place], self._times[place] = actions[rows], envs, times[rows]
        self.size += len(envs)

    def pay(self, rewards: np.ndarray) -> None:
        self._rewards[self._place] = rewards

    def end(self, offset: int, next_observation: Any = None) -> None:
        """The latest step ends the episode of `envs[offset]`. With an observation, it was cut short, not over."""
        self._ends.append(self._place.start + offset * self._place.step)
        if next_observation is not None:
            self._cut[self._ends[-1]] = next_observation

    def batch(self, device: th.device) -> Batch:
        places = np.argsort(self._envs[: self.size], kind="stable")
        row_of = np.empty_like(places)
        row_of[places] = np.arange(self.size)
        ends = np.zeros(self.size, bool)
        ends[row_of[self._ends]] = True
        rewards = self._rewards[places]
        if not np.isfinite(rewards).all():
            raise ValueError(f"The env gave a reward of {rewards[~np.isfinite(rewards)][0]}.")
        actions = th.as_tensor(self._actions[places], device=device)
        cut = row_of[list(self._cut)], Observations.of(self.space, list(self._cut.values()))
        stored = self._observations, None if self.steps_per_env else places
        return Batch(actions, rewards, ends, self._times[places], *cut, *stored)
