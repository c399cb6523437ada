"""A trial of a world's own methods, so that a slip in them gives a message and not a wrong result."""

import copy
from collections.abc import Iterable
from functools import cached_property

import numpy as np
from gymnasium import spaces

from nightmare_envs.core.attributes import changed_attributes, unshare
from nightmare_envs.core.dynamics import Dynamics
from nightmare_envs.core.rng import SharedStream

_ROWS, _TRIAL_ROWS, _TRIAL_STEPS = 3, 6, 60
_UNUSED = np.random.default_rng(0).bit_generator.state
_RNG_HELP = "rng.random(k) and rng.normal(k) are all that rng has. Each gives k numbers for each of rng.count episodes."


def check_spaces(observation_space: spaces.Space, action_space: spaces.Space) -> None:
    if observation_space.shape is None:
        raise ValueError(f"A World's observation is one array, not {observation_space}. Use gym.Env for that.")
    from_zero = isinstance(action_space, spaces.Discrete) and not action_space.start
    if not (from_zero or isinstance(action_space, spaces.Box)):
        raise ValueError(f"A World's actions are a Box or Discrete from 0, not {action_space}. Use gym.Env for that.")


def check_names(world: object, base: type, attributes: Iterable[str]) -> None:
    """Refuse an attribute of the user's that would hide a method of `base`, or that `base` would write over."""
    for name, value in vars(world).items():
        theirs = getattr(base, name, None)
        is_method = callable(theirs) or isinstance(theirs, property | cached_property)
        if (
            name in attributes
            or (is_method and not callable(value))
            or (type(theirs) is int and type(value) is not int)
        ):
            raise ValueError(f"A World uses the name {name!r} itself. Give your attribute another.")


def check_dynamics(world: Dynamics) -> None:
    """Begin and step a few episodes, and check what comes back. It may draw from the world's `np_random`."""
    name, space = type(world).__name__, world.observation_space
    try:
        states, again = _starts(world, _ROWS), _starts(world, _ROWS)
    except (AttributeError, TypeError) as error:
        raise ValueError(f"{name}.nominal failed: {error}. Note that {_RNG_HELP}") from error
    if not isinstance(states, np.ndarray) or states.ndim != 2 or len(states) != _ROWS:
        raise ValueError(f"{name}.nominal must return an array of shape (rng.count, numbers), not {np.shape(states)}.")
    if np.shares_memory(states, again):
        raise ValueError(f"{name}.nominal must return a new array each time, since states are stepped in place.")
    shape = (_ROWS, *(space.shape or ()))
    _check_array(f"{name}.observe's observations", world.observe(states), shape, space.dtype, states)
    if world.has_masks:
        masks = world.masks(states)
        _check_array(f"{name}.masks", masks, (_ROWS, spaces.flatdim(world.action_space)), np.dtype(bool), states)
    actions = _some_actions(world, states, np.random.default_rng(0))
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


def why_rows_depend(world: Dynamics) -> str | None:
    """Play a few episodes together and one by one. Says how they differ, if a batch would not be the same world."""
    generator = np.random.default_rng(0)
    states = _starts(world, _TRIAL_ROWS)
    _stepped(world, states, _some_actions(world, states, generator))  # whatever it builds on first use is now built
    before = copy.copy(world)
    unshare(world)
    states = _starts(world, _TRIAL_ROWS, seed=1)
    for _ in range(_TRIAL_STEPS):
        actions = _some_actions(world, states, generator)
        given = actions.copy()
        together, noise = _stepped(world, states, given)
        if not np.array_equal(given, actions):
            return "advance writes to `actions`"
        alone = [_stepped(world, states[[row]], actions[[row]]) for row in range(len(states))]
        if changed := changed_attributes(before, world).keys() - {"_np_random", "_np_random_seed"}:
            return f"it changes self.{min(changed)}, which the episodes of a batch would share"
        if noise != _UNUSED and all(noise == own for _, own in alone):
            return "it draws no more noise for several episodes than for one, so they would share it"
        joined = [np.concatenate(parts) for parts in zip(*(results for results, _ in alone), strict=True)]
        if noise == _UNUSED and not _agree(together, joined) and _agree(together, _stepped(world, states, actions)[0]):
            return "advance gives an episode other results among others than alone (look for a missing `axis=`)"
        states = np.where(
            together[-1][:, None], _starts(world, _TRIAL_ROWS, int(generator.integers(2**31))), together[0]
        )
    return None


def _stepped(world: Dynamics, states: np.ndarray, actions: np.ndarray) -> tuple[list[np.ndarray], object]:
    """The next states and the transition; and where that left a generator that always starts alike."""
    vars(world)["_np_random"] = generator = np.random.default_rng(0)
    states = states.copy()
    return [states, *world.advance(states, actions)], generator.bit_generator.state


def _agree(ours: list[np.ndarray], theirs: list[np.ndarray]) -> bool:
    return all(np.allclose(a, b, rtol=1e-4, atol=1e-6, equal_nan=True) for a, b in zip(ours, theirs, strict=True))


def _starts(world: Dynamics, count: int, seed: int = 0) -> np.ndarray:
    return world.begin(world.nominal, SharedStream(np.random.default_rng(seed), count))


def _some_actions(world: Dynamics, states: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    space = world.action_space
    if isinstance(space, spaces.Box):
        return generator.uniform(space.low.clip(-1e3, 1e3), space.high.clip(-1e3, 1e3), (len(states), *space.shape))
    luck = generator.random((len(states), spaces.flatdim(space)))
    return (luck * world.masks(states) if world.has_masks else luck).argmax(axis=1)


def _check_array(what: str, given: object, shape: tuple[int, ...], dtype: np.dtype | None, states: np.ndarray) -> None:
    if not isinstance(given, np.ndarray) or given.shape != shape or not (dtype is None or given.dtype == dtype):
        found = f"{given.dtype} of shape {given.shape}" if isinstance(given, np.ndarray) else type(given).__name__
        raise ValueError(f"For {_ROWS} states, {what} must be {dtype or 'numbers'} of shape {shape}, not {found}.")
    if np.shares_memory(given, states):
        raise ValueError(f"{what} must be a new array, not a view of the states, which the next step changes.")
