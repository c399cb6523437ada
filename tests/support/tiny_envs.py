"""Tiny envs for testing algorithms."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from nightmare_base.masks import choice_counts


class Scripted(gym.Env):
    """Pays `rewards` in turn, whatever is done, and then raises the `flags`."""

    def __init__(self, rewards, flags=(True, False)):
        self.observation_space, self.action_space = spaces.Discrete(len(rewards) + 1), spaces.Discrete(2)
        self.rewards, self.flags = rewards, flags

    def reset(self, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return (
            self.time,
            self.rewards[self.time - 1],
            *(self.flags if self.time == len(self.rewards) else (False, False)),
            {},
        )


class Constant(gym.Env):
    """One state that pays 1, and raises the `flags` at every fifth step."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, flags):
        self.flags = flags

    def reset(self, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return 0, 1.0, *(self.flags if self.time == 5 else (False, False)), {}


class PreferHigh(gym.Env):
    """Any spaces. Observations are noise, each of four steps pays the mean of the action, and then it is truncated."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(seed)
        self.time = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(np.asarray(action, self.action_space.dtype))
        self.time += 1
        return self.observation_space.sample(), float(np.mean(action)), False, self.time == 4, {}


class WithFeatures(gym.ObservationWrapper):
    """Shows a finite world's state as a row of features, and a set flag, for each action."""

    def __init__(self, env, features):
        super().__init__(env)
        self.rows = np.pad(features, ((0, 0), (0, 0), (0, 1)), constant_values=1).astype(np.float32)
        self.observation_space = spaces.Box(-np.inf, np.inf, (self.rows[0].size,))

    def observation(self, state):
        return self.rows[state].ravel()


class RandomMasks(gym.Wrapper):
    """Allows a random half of the actions, drawn anew at each step or fixed for each observation. Others raise."""

    def __init__(self, env, by_observation=False, in_info=False):
        super().__init__(env)
        self.by_observation, self.generator = by_observation, np.random.default_rng(0)
        self.counts = choice_counts(env.action_space)
        if not in_info:
            self.action_masks = lambda: self.mask

    def reset(self, **options):
        observation, info = self.env.reset(**options)
        return observation, self._with_mask(observation, info)

    def step(self, action):
        chosen = (
            np.cumsum([0, *self.counts[:-1]]) + np.ravel(action).astype(int) - getattr(self.action_space, "start", 0)
        )
        assert self.mask[chosen].all(), "an illegal action"
        *results, info = self.env.step(action)
        return *results, self._with_mask(results[0], info)

    def _with_mask(self, observation, info):
        generator = np.random.default_rng(observation) if self.by_observation else self.generator
        self.mask = np.concatenate([generator.permutation(count) < max(count // 2, 1) for count in self.counts])
        if (own := info.get("action_mask")) is not None:  # keep one action that the env itself allows
            self.mask[own.argmax()] = True
        return {**info, "action_mask": self.mask.astype(np.int8)}
