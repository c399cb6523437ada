"""Calling a single env's methods for the envs of a batch, which share one world and differ only in their states."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from nightmare_envs.core.world import World

_MOST_COPIED_BYTES = 2**16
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
        own = {key: copy.copy(value) for key, value in vars(env).items() if key != "states" and _is_container(value)}
        vars(env).update(own)  # so that a change in place happens once, and not once for each env
        results.append(getattr(env, name)(*args, **kwargs))
        changes = _changes(world, env)
        if (changes and len(set(rows)) < count) or not (agreed is None or _same(changes, agreed)):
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


def _is_container(value: object) -> bool:
    return isinstance(value, list | dict | set) or (
        isinstance(value, np.ndarray) and value.nbytes <= _MOST_COPIED_BYTES
    )


def _changes(world: World, env: World) -> dict[str, object]:
    before = vars(world)
    return {
        key: value
        for key, value in vars(env).items()
        if key != "states"
        and not isinstance(getattr(type(world), key, None), cached_property)
        and not (key in before and _same(value, before[key]))
    }


def _same(one: object, other: object) -> bool:
    if isinstance(one, np.ndarray) and isinstance(other, np.ndarray) and one is not other:
        return one.shape == other.shape and one.tobytes() == other.tobytes()
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(value, other[key]) for key, value in one.items())
    return one is other or data_equivalence(one, other, exact=True)
