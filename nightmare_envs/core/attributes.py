"""Finding what a call did to a world, by making it on a shallow copy."""

import copy
from functools import cached_property

import numpy as np
from gymnasium.utils.env_checker import data_equivalence

_MOST_COPIED_BYTES = 2**16


def unshare(twin: object) -> None:
    """Give a shallow copy its own lists, dicts, sets and small arrays."""
    own = vars(twin)
    own.update({key: copy.copy(value) for key, value in own.items() if key != "states" and _is_container(value)})


def _is_container(value: object) -> bool:
    return isinstance(value, list | dict | set) or (
        isinstance(value, np.ndarray) and value.nbytes <= _MOST_COPIED_BYTES
    )


def changed_attributes(world: object, env: object) -> dict[str, object]:
    before = vars(world)
    return {
        key: value
        for key, value in vars(env).items()
        if key != "states"
        and not isinstance(getattr(type(world), key, None), cached_property)
        and not (key in before and same(value, before[key]))
    }


def same(one: object, other: object) -> bool:
    if isinstance(one, np.ndarray) and isinstance(other, np.ndarray) and one is not other:
        return one.shape == other.shape and one.tobytes() == other.tobytes()
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(value, other[key]) for key, value in one.items())
    return one is other or data_equivalence(one, other, exact=True)
