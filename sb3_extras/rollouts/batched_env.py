"""Gymnasium's native batches as SB3 `VecEnv`s."""

import inspect
import time
from importlib import import_module
from itertools import repeat
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import load_env_creator
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from nightmare_base.arguments import whole_number


def make_batched_env(id: str, n_envs: int, seed: int | None = None, **env_kwargs: Any) -> VecEnv:
    """A monitored `VecEnv` of any registered env. Env `i` is seeded with `seed + i`.

    An env whose native batch takes `autoreset_mode` runs as that batch. SB3 needs resets in the same step, which
    other native batches cannot do, so those envs run one by one.
    """
    whole_number("n_envs", n_envs, 1)
    module, _, name = id.rpartition(":")
    if module:
        import_module(module)
    env: VecEnv
    if _resets_in_the_same_step(gym.spec(name).vector_entry_point):
        env = BatchedVecEnv(gym.make_vec(name, n_envs, autoreset_mode=AutoresetMode.SAME_STEP, **env_kwargs))
    else:
        env = DummyVecEnv([lambda: Monitor(gym.make(name, **env_kwargs))] * n_envs)
    if seed is not None:
        env.seed(seed)
    return env


def _resets_in_the_same_step(entry_point: Any) -> bool:
    creator = load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
    return creator is not None and "autoreset_mode" in inspect.signature(creator).parameters


class BatchedVecEnv(VecEnv):
    """Adapts a Gymnasium vector env with same-step resets, and sums returns in float64 for `info["episode"]`."""

    def __init__(self, envs: Any) -> None:
        self.batch = envs
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)
        self.metadata = envs.metadata
        self._returns, self._lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, np.int64)
        self._started = time.time()

    def reset(self) -> np.ndarray:
        if any(options != self._options[0] for options in self._options):
            raise ValueError("A native batch takes the same reset options for all its envs.")
        seeds = None if self._seeds[0] is None else self._seeds
        observations, _ = self.batch.reset(seed=seeds, options=self._options[0] or None)
        self._reset_seeds()
        self._reset_options()
        self._returns[:], self._lengths[:] = 0, 0
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, batched = self.batch.step(self._actions)
        self._returns += rewards
        self._lengths += 1
        dones = terminated | truncated
        # Wrappers write into these, so each env has its own; `map` makes them without a Python loop.
        infos: list[dict[str, Any]] = list(map(dict.copy, repeat({"TimeLimit.truncated": False}, self.num_envs)))
        if batched:
            _unbatch(batched, infos)
            self._close_episodes(dones.nonzero()[0], terminated, batched.get("final_obs"), infos)
        return observations, rewards.astype(np.float32), dones, infos

    def _close_episodes(self, rows: np.ndarray, terminated: np.ndarray, finals: Any, infos: list[dict]) -> None:
        now = round(time.time() - self._started, 6)
        ended = rows.tolist(), self._returns[rows].tolist(), self._lengths[rows].tolist(), terminated[rows].tolist()
        for row, total, length, terminal in zip(*ended, strict=True):
            info = infos[row]
            info["terminal_observation"], info["TimeLimit.truncated"] = finals[row], not terminal
            info["episode"] = {"r": total, "l": length, "t": now}
        self._returns[rows], self._lengths[rows] = 0, 0

    def close(self) -> None:
        self.batch.close()

    def get_images(self) -> list[np.ndarray | None]:
        return list(self.batch.render())

    def has_attr(self, attr_name: str) -> bool:
        try:
            self.batch.call("__getattribute__", attr_name)
        except AttributeError:
            return False
        return True

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        if attr_name in ("render_mode", "spec"):
            return [getattr(self.batch, attr_name) for _ in self._get_indices(indices)]
        return self.env_method("__getattribute__", attr_name, indices=indices)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise AttributeError(f"The envs of a native batch share their settings: pass {attr_name} when making it.")

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        results = self.batch.call(method_name, *args, **kwargs)
        return [results[i] for i in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]


def _unbatch(batched: dict[str, Any], infos: list[dict[str, Any]]) -> None:
    """Hand each env its own entries of a Gymnasium vector info, and those of its final step."""
    for key, values in batched.items():
        if key == "final_info":
            _unbatch(values, infos)
        elif key != "final_obs" and f"_{key}" in batched:
            rows = np.flatnonzero(batched[f"_{key}"])
            if isinstance(values, dict):
                inner: list[dict[str, Any]] = [{} for _ in infos]
                _unbatch(values, inner)
                values = inner
            for row in rows:
                infos[row][key] = values[row]
