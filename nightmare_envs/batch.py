"""The native batch behind `gym.make_vec`: time limits, autoreset and seeding, once for all worlds."""

import copy
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import load_env_creator
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from nightmare_base.arguments import whole_number
from nightmare_envs.core.actions import checked_batch
from nightmare_envs.core.restarts import Sampler
from nightmare_envs.core.rng import SeparateStreams, seed_streams
from nightmare_envs.core.scenes import History
from nightmare_envs.core.world import World
from nightmare_envs.registry import WORLDS

MAX_ENVS = 2**20


class NativeBatch(VectorEnv):
    """Many episodes of one world, equal step for step to `SyncVectorEnv` on the same seeds."""

    def __init__(
        self,
        world: World,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        self.world, self.render_mode = world, world.render_mode
        self.num_envs = whole_number("num_envs", num_envs, 1, MAX_ENVS)
        if self.render_mode == "human" and num_envs > 1:
            raise ValueError("A batch has no window: use render_mode='rgb_array', which gives one frame per env.")
        unlimited = max_episode_steps in (None, -1)
        self.max_episode_steps = None if unlimited else whole_number("max_episode_steps", max_episode_steps, 1)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {**world.metadata, "autoreset_mode": self.autoreset_mode}
        self.single_observation_space, self.single_action_space = world.observation_space, world.action_space
        self.observation_space = batch_space(world.observation_space, num_envs)
        self.action_space = batch_space(world.action_space, num_envs)
        self.states: np.ndarray = np.empty((0, 0))
        self._streams = np.zeros((num_envs, 4), np.uint64)
        self._elapsed = np.zeros(num_envs, np.int64)
        self._finished = np.empty(0, np.intp)
        self._history = History(num_envs, world.trail)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        options = dict(options or {})
        rows = self._rows_to_reset(options.pop("reset_mask", None))
        start = self.world.restarts.choose(options)
        self._seed(rows, seed)
        self._begin(rows, start)
        self._finished = np.setdiff1d(self._finished, rows, assume_unique=True)
        self._show_if_human()
        return self.world.observe(self.states), {}

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        self._require_reset()
        waiting = self._finished
        if len(waiting) and self.autoreset_mode is AutoresetMode.DISABLED:
            raise gym.error.ResetNeeded(f"Env {waiting[0]} has finished: reset it with options={{'reset_mask': ...}}.")
        actions = checked_batch(actions, self.single_action_space, self.num_envs)
        observations, rewards, terminated = self.world.advance(self.states, actions)
        self._elapsed += 1
        if self.render_mode:
            self._history.add(self.states, actions, rewards, terminated)
        if len(waiting):
            observations[waiting], rewards[waiting], terminated[waiting] = self._restart(waiting), 0, False
        truncated = self._elapsed >= (self.max_episode_steps or sys.maxsize)
        done = terminated | truncated
        finished, infos = done.nonzero()[0], {}
        if self.autoreset_mode is not AutoresetMode.SAME_STEP:
            self._finished = finished
        elif len(finished):
            final = np.full(self.num_envs, None)
            final[finished] = np.fromiter(observations[finished], object, len(finished))
            infos = {"final_obs": final, "_final_obs": done, "final_info": {}, "_final_info": done.copy()}
            observations[finished] = self._restart(finished)
        self._show_if_human()
        return observations, rewards, terminated, truncated, infos

    def render(self) -> tuple[Any, ...]:
        if self.render_mode is None:
            return (self.world.render(),) * self.num_envs
        self._require_reset()
        return tuple(self.world.draw(self._history.scene(row)) for row in range(self.num_envs))

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Read an attribute of each env, or call a method that only reads, such as `action_masks`."""
        if name == "render":
            return self.render()
        if name in ("reset", "step"):
            raise ValueError(f"A native batch cannot call {name}() env by env: call it on the batch.")
        one = copy.copy(self.world)
        results = []
        for row in range(self.num_envs):
            one.states = self.states[row : row + 1]
            value = getattr(one, name)
            results.append(value(*args, **kwargs) if callable(value) else value)
        return tuple(results)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def close_extras(self, **kwargs: Any) -> None:
        self.world.close()

    def _rows_to_reset(self, mask: Any) -> np.ndarray:
        if mask is None:
            return np.arange(self.num_envs)
        mask = np.asarray(mask)
        if mask.dtype != bool or mask.shape != (self.num_envs,) or not mask.any():
            raise ValueError(f"reset_mask must be {self.num_envs} bools, at least one of them true, not {mask!r}.")
        if not mask.all():
            self._require_reset()
        return mask.nonzero()[0]

    def _seed(self, rows: np.ndarray, seed: Any) -> None:
        if seed is None:
            seeds: list[int | None] = [None] * len(rows)
        elif np.ndim(seed) == 0:
            first = whole_number("seed", seed, 0)
            seeds = [first + row for row in rows.tolist()]
            super().reset(seed=first)
        elif len(seed) == self.num_envs:
            seeds = [None if seed[row] is None else whole_number("seed", seed[row], 0) for row in rows]
        else:
            raise ValueError(f"A list of seeds needs one for each of the {self.num_envs} envs, not {len(seed)}.")
        fresh = [i for i, one in enumerate(seeds) if one is not None or not len(self.states)]
        self._streams[rows[fresh]] = seed_streams(seeds[i] for i in fresh)

    def _begin(self, rows: np.ndarray, start: Sampler) -> np.ndarray:
        states = start(SeparateStreams(self._streams, rows))
        if len(self.states):
            self.states[rows] = states
        else:
            self.states = states
        self._elapsed[rows] = 0
        if self.render_mode:
            self._history.begin(rows, self.states)
        return states

    def _restart(self, rows: np.ndarray) -> np.ndarray:
        return self.world.observe(self._begin(rows, self.world.restarts.choose(None)))

    def _show_if_human(self) -> None:
        if self.render_mode == "human":
            self.render()

    def _require_reset(self) -> None:
        if not len(self.states):
            raise gym.error.ResetNeeded("The batch has no state yet: call reset() on all its envs first.")


def _make(
    env_id: str,
    num_envs: int = 1,
    max_episode_steps: int | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    **options: Any,
) -> NativeBatch:
    spec = gym.spec(env_id)
    world: Any = load_env_creator(str(spec.entry_point))(**options)
    limit = spec.max_episode_steps if max_episode_steps is None else max_episode_steps
    return NativeBatch(world, num_envs, limit, autoreset_mode)


def __getattr__(name: str) -> Callable[..., NativeBatch]:
    """Resolve the vector entry point `nightmare_envs.batch:<id>`. Specs with strings, unlike callables, go to JSON."""
    if name in WORLDS:
        return partial(_make, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
