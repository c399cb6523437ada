"""Calling a single env's methods for the envs of a batch, which share one world and differ only in their states."""

import copy
from collections.abc import Mapping, Sequence

import numpy as np

from nightmare_envs.core.attributes import changed_attributes, same, unshare
from nightmare_envs.core.world import World

_REMEDY = "Make the envs one by one, with vectorization_mode='sync' or SB3's make_vec_env."


def read_each(world: World, states: np.ndarray, rows: Sequence[int], name: str) -> list[object]:
    """An attribute, as each env would have it."""
    return [getattr(_as_env(world, states, row), name) for row in rows]


def call_each(
    world: World,
    states: np.ndarray,
    rows: Sequence[int],
    count: int,
    name: str,
    args: tuple,
    kwargs: Mapping[str, object],
) -> list[object]:
    """Call a method for some of `count` envs. A change that it makes to the world must be the same for all envs."""
    results, agreed = [], None
    for row in rows:
        env = _as_env(world, states, row)
        unshare(env)  # so that a change in place happens once, and not once for each env
        results.append(getattr(env, name)(*args, **kwargs))
        changes = changed_attributes(world, env)
        if (changes and len(set(rows)) < count) or not (agreed is None or same(changes, agreed)):
            differing = ", ".join({*changes, *(agreed or ())})
            raise ValueError(
                f"The envs of a native batch share their settings, so {differing} cannot differ. {_REMEDY}"
            )
        agreed = changes
        states[row : row + 1] = env.states
    if unknown := [
        key for key in agreed or () if key == "render_mode" or (name == "set_wrapper_attr" and not hasattr(world, key))
    ]:
        raise AttributeError(f"{unknown[0]} cannot be set on a native batch of {type(world).__name__}. {_REMEDY}")
    for key, value in (agreed or {}).items():
        setattr(world, key, value)
    return results


def _as_env(world: World, states: np.ndarray, row: int) -> World:
    env = copy.copy(world)
    env.states = states[row : row + 1]
    return env
