"""What the wrappers around a world allow: playing the world directly, and playing its controllers."""

import copy
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import cast

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import ClipAction, OrderEnforcing, PassiveEnvChecker, RescaleAction, TimeLimit

from nightmare_base.overrides import overridden
from nightmare_envs.core.world import World

_PROBES = 8


def bare_world(env: gym.Env) -> World | None:
    """The world inside, if nothing but a time limit stands between its methods on arrays and the user."""
    for wrapper in _wrappers(env):
        kind = type(wrapper)
        if kind not in (OrderEnforcing, PassiveEnvChecker, TimeLimit) or overridden(wrapper, kind, ["step", "reset"]):
            return None
    world = env.unwrapped
    return world if isinstance(world, World) and world.is_batchable else None


def time_limit(env: gym.Env) -> int | None:
    return min((one._max_episode_steps for one in _wrappers(env) if isinstance(one, TimeLimit)), default=None)


def outer_actions(env: gym.Env) -> Callable[[np.ndarray], np.ndarray]:
    """From the actions that a world should get, to those that its wrappers must be given for that."""
    inverses = []
    for wrapper in _wrappers(env):
        if type(wrapper) is RescaleAction:
            inner, outer = (cast(spaces.Box, one.action_space) for one in (wrapper.env, wrapper))
            inverses.append(partial(_rescaled, inner, outer))
        elif type(wrapper) is not ClipAction and _renames_actions(wrapper):
            raise ValueError(
                f"A controller gives the world's own actions, and {type(wrapper).__name__} changes what they mean. "
                "Score it without that wrapper, or pass a function that gives the wrapper's actions."
            )
    return lambda actions: reduce(lambda inner, inverse: inverse(inner), reversed(inverses), actions)


def _wrappers(env: gym.Env) -> Iterator[gym.Wrapper]:
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def _rescaled(inner: spaces.Box, outer: spaces.Box, actions: np.ndarray) -> np.ndarray:
    return outer.low + (actions - inner.low) * (outer.high - outer.low) / (inner.high - inner.low)


def _renames_actions(wrapper: gym.Wrapper) -> bool:
    """Noise and delay disturb a controller, which may be the point. A fixed map onto other actions misreads it."""
    if wrapper.action_space != wrapper.env.action_space:
        return True
    if not isinstance(wrapper, gym.ActionWrapper):
        return False
    space = copy.deepcopy(wrapper.action_space)
    space.seed(0)
    probes = [space.sample() for _ in range(_PROBES)]
    first, second = ([wrapper.action(probe) for probe in order] for order in (probes, probes[::-1]))
    return np.array_equal(first, second[::-1]) and not np.allclose(first, probes)
