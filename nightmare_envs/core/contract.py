"""A trial of a world's own methods, so that a slip in them gives a message and not a wrong result."""

import copy

import numpy as np
from gymnasium import spaces

from nightmare_envs.core.dynamics import Dynamics
from nightmare_envs.core.rng import SharedStream

_ROWS = 3


def check_spaces(observation_space: spaces.Space, action_space: spaces.Space) -> None:
    if observation_space.shape is None:
        raise ValueError(f"A World's observation is one array, not {observation_space}. Use gym.Env for that.")
    from_zero = isinstance(action_space, spaces.Discrete) and not action_space.start
    if not (from_zero or isinstance(action_space, spaces.Box)):
        raise ValueError(f"A World's actions are a Box or Discrete from 0, not {action_space}. Use gym.Env for that.")


def check_dynamics(world: Dynamics) -> None:
    """Begin and step a few episodes, and check what comes back. It may draw from the world's `np_random`."""
    name, space = type(world).__name__, world.observation_space
    states, again = (world.begin(world.nominal, SharedStream(np.random.default_rng(0), _ROWS)) for _ in range(2))
    if not isinstance(states, np.ndarray) or states.ndim != 2 or len(states) != _ROWS:
        raise ValueError(f"{name}.nominal must return an array of shape (rng.count, numbers), not {np.shape(states)}.")
    if np.shares_memory(states, again):
        raise ValueError(f"{name}.nominal must return a new array each time, since states are stepped in place.")
    shape = (_ROWS, *(space.shape or ()))
    _check_array(f"{name}.observe's observations", world.observe(states), shape, space.dtype, states)
    if world.has_masks:
        masks = world.masks(states)
        _check_array(f"{name}.masks", masks, (_ROWS, spaces.flatdim(world.action_space)), np.dtype(bool), states)
    actions = masks.argmax(axis=1) if world.has_masks else _some_actions(world.action_space)
    before = states.copy()
    transition = world.advance(states, actions)
    if not isinstance(transition, tuple) or len(transition) != 3:
        raise ValueError(f"{name}.advance must return three arrays: observations, rewards and terminations.")
    observations, rewards, terminated = transition
    _check_array(f"{name}.advance's observations", observations, shape, space.dtype, states)
    _check_array(f"{name}.advance's rewards", rewards, (_ROWS,), None, states)
    _check_array(f"{name}.advance's terminations", terminated, (_ROWS,), np.dtype(bool), states)
    if states.dtype.kind == "f" and np.array_equal(states, before):
        seen = world.observe(states)
        if np.array_equal(seen, world.observe(states)) and not np.array_equal(seen, observations):
            raise ValueError(f"{name}.advance must change `states` in place, as in `states[:] = new_states`.")


def _some_actions(space: spaces.Space) -> np.ndarray:
    space = copy.deepcopy(space)
    space.seed(0)
    return np.array([space.sample() for _ in range(_ROWS)], np.int64 if isinstance(space, spaces.Discrete) else float)


def _check_array(what: str, given: object, shape: tuple[int, ...], dtype: np.dtype | None, states: np.ndarray) -> None:
    if not isinstance(given, np.ndarray) or given.shape != shape or not (dtype is None or given.dtype == dtype):
        found = f"{given.dtype} of shape {given.shape}" if isinstance(given, np.ndarray) else type(given).__name__
        raise ValueError(f"For {_ROWS} states, {what} must be {dtype or 'numbers'} of shape {shape}, not {found}.")
    if np.shares_memory(given, states):
        raise ValueError(f"{what} must be a new array, not a view of the states, which the next step changes.")
