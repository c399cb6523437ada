"""An env and an algorithm that are not ours. Tests copy this file to their folder, and edit it there."""

import os

import gymnasium as gym
import numpy as np
from stable_baselines3 import A2C

PAY = 1.0


class Guess(gym.Env):
    """One step, on which the action that matches the sign of the observation pays. Observations are far from 1."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}  # noqa: RUF012
    observation_space, action_space = gym.spaces.Box(0, 100, (1,)), gym.spaces.Discrete(2)

    def __init__(self, render_mode=None, base=0.0, screen="works", flipped=False, max_steps=1):
        self.render_mode, self.base, self.screen, self.flipped = render_mode, base, screen, flipped

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return np.float32([50 + self.side]), {}

    def step(self, action):
        return np.float32([50]), self.base + PAY * ((action == self.side) != self.flipped), True, False, {}

    def action_masks(self):
        return np.ones(2, bool)

    def render(self):
        if self.screen == "aborts":
            os._exit(1)
        if self.screen == "raises":
            raise OSError("no display")
        return np.full((16, 16, 3), 200 * self.side, np.uint8)


class Push(Guess):
    action_space, action_masks = gym.spaces.Box(-1, 1, (1,)), property()

    def step(self, action):
        return super().step(int(action[0] > 0))


class Mine(A2C):
    def __init__(self, policy, env, boost=1, **options):
        super().__init__(policy, env, **{"learning_rate": 0.002 * boost, **options})


gym.register("Guess-v0", Guess)
gym.register("Push-v0", "mine:Push")
