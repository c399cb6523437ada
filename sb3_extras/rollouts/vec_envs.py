"""Questions to a `VecEnv` that PPO never asks, and that a hand-written one may therefore leave as stubs."""

from contextlib import suppress

import gymnasium as gym
from stable_baselines3.common.vec_env import VecEnv


def envs_have(env: VecEnv, name: str) -> bool:
    """Whether the envs inside have this attribute. A stub that says yes to every name does not count."""
    with suppress(AttributeError, NotImplementedError):
        return env.has_attr(name) and not env.has_attr("an attribute that no env has")
    return False


def envs_are_wrapped(env: VecEnv, wrapper_class: type[gym.Wrapper]) -> bool:
    with suppress(AttributeError, NotImplementedError):
        return any(env.env_is_wrapped(wrapper_class) or ())
    return False
