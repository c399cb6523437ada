"""The one rollout loop."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback

from sb3_extras.rollouts.storage import Batch, Observations, Recorder

if TYPE_CHECKING:
    from sb3_extras.algorithms.policy_gradient import PolicyGradient

_MEMORY_CAP = 2**29
_STEPS_PER_ENV_CAP, _STEPS_CAP = 100_000, 2**22


class Collector:
    """Collects `n_steps` from each env, or `n_episodes` whole episodes in all.

    Each env's quota of episodes is fixed beforehand: taking the first to finish would favour short ones. A
    `VecEnv` cannot pause, so an env that has met its quota plays on, and those steps are counted and discarded.
    """

    def __init__(self, model: "PolicyGradient") -> None:
        self.model = model
        self.discarded_steps = self.cut_episodes = 0
        self._times = np.zeros(model.n_envs, np.int32)
        self._recorder = self._new_recorder()

    def collect(self, sample: Callable[[Any], np.ndarray], callback: BaseCallback) -> Batch | None:
        """One batch, or None if the callback stops the training."""
        model, env = self.model, self.model.env
        assert env is not None
        recorder, quota = self._prepare()
        envs = quota.nonzero()[0]
        rows: Any = slice(None) if len(envs) == env.num_envs else envs
        n_steps, times = 0, self._times
        callback.on_rollout_start()
        while len(envs) and recorder.size + len(envs) <= recorder.capacity:
            if model.use_sde and (n_steps == 0 or (model.sde_sample_freq > 0 and n_steps % model.sde_sample_freq == 0)):
                model.actor.reset_noise(env.num_envs, model.generator)
            actions = sample(model._last_obs)
            recorder.add(envs, rows, model._last_obs, actions, times)
            clipped_actions = self._within_bounds(actions)
            new_obs, rewards, dones, infos = env.step(clipped_actions)
            recorder.pay(rewards[rows])
            model.num_timesteps += env.num_envs
            self.discarded_steps += env.num_envs - len(envs)
            callback.update_locals(locals())
            going_on = callback.on_step()
            model._last_obs, model._last_episode_starts = new_obs, dones  # type: ignore[assignment]
            n_steps += 1
            times += 1
            stepped = envs
            if len(ended := dones.nonzero()[0]):
                times[ended] = 0
                self._end_episodes(envs, dones, infos)
                quota[ended] -= 1
                if not quota[envs].all():
                    envs = rows = envs[quota[envs] > 0]
            if not going_on:
                return None
        self._cut_unfinished(stepped, dones, new_obs)
        batch = recorder.batch(model.device)
        callback.update_locals(locals())
        callback.on_rollout_end()
        return batch

    def _new_recorder(self) -> Recorder:
        return Recorder(self.model.observation_space, self.model.action_space, self._capacity(), self.model.n_steps)

    def _capacity(self) -> int:
        model = self.model
        if model.n_steps:
            return model.n_steps * model.n_envs
        fitting = _MEMORY_CAP // Observations(model.observation_space, 1).bytes_each
        return max(model.max_batch_steps or min(fitting, _STEPS_PER_ENV_CAP * model.n_envs, _STEPS_CAP), model.n_envs)

    def _prepare(self) -> tuple[Recorder, np.ndarray]:
        """An empty recorder, and how many episodes each env may finish."""
        model: Any = self.model
        if (self._recorder.capacity, self._recorder.steps_per_env) != (self._capacity(), model.n_steps):
            self._recorder = self._new_recorder()
        self._recorder.rewind()
        if model.n_episodes and not model._last_episode_starts.all():
            model._last_obs, model._last_episode_starts = model.env.reset(), np.ones(model.n_envs, bool)
        self._times[model._last_episode_starts] = 0
        episodes = model.n_episodes or model.n_envs * (model.n_steps + 1)
        return self._recorder, episodes // model.n_envs + (np.arange(model.n_envs) < episodes % model.n_envs)

    def _within_bounds(self, actions: np.ndarray) -> np.ndarray:
        space, policy = self.model.action_space, self.model.policy
        if not isinstance(space, spaces.Box):
            return actions
        return policy.unscale_action(actions) if policy.squash_output else actions.clip(space.low, space.high)

    def _end_episodes(self, envs: np.ndarray, dones: np.ndarray, infos: list[dict[str, Any]]) -> None:
        offsets = dones[envs].nonzero()[0]
        ended = [infos[env] for env in envs[offsets].tolist()]
        for offset, info in zip(offsets.tolist(), ended, strict=True):
            truncated = info.get("TimeLimit.truncated")
            self._recorder.end(offset, info.get("terminal_observation") if truncated else None)
        self.model._update_info_buffer(ended, np.ones(len(ended), bool))

    def _cut_unfinished(self, envs: np.ndarray, dones: np.ndarray, observations: Any) -> None:
        offsets = (~dones[envs]).nonzero()[0]
        for offset, env in zip(offsets.tolist(), envs[offsets].tolist(), strict=True):
            following = (
                {key: part[env] for key, part in observations.items()}
                if isinstance(observations, dict)
                else observations[env]
            )
            self._recorder.end(offset, following)
        if self.model.n_episodes and len(offsets):
            self.cut_episodes += len(offsets)
            warnings.warn(
                f"The batch reached its cap of {self._recorder.capacity:,} steps, so unfinished episodes count as "
                "truncated. Give the env a time limit, lower n_episodes, or raise max_batch_steps.",
                stacklevel=1,
            )
