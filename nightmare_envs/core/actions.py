"""The gate in front of the kernels, which check nothing themselves."""

import operator
from typing import Any

import numpy as np
from gymnasium import spaces


def checked_index(action: Any, count: int) -> int:
    """One Discrete action as an int."""
    try:
        index = operator.index(action)
    except TypeError:
        index = -1
    if not 0 <= index < count:
        raise ValueError(f"The action must be a whole number from 0 to {count - 1}, not {action!r}.")
    return index


def checked_batch(actions: Any, space: spaces.Space, count: int) -> np.ndarray:
    """`count` actions as the int64 or float64 array that kernels take. Kernels clip Box actions."""
    actions = np.asarray(actions)
    shape = (count, *(space.shape or ()))
    if actions.shape != shape:
        raise ValueError(f"Actions for {count} envs must have shape {shape}, not {actions.shape}.")
    if isinstance(space, spaces.Discrete):
        if actions.dtype.kind not in "iu":
            raise ValueError(f"Actions must be whole numbers, not {actions.dtype}.")
        indices = np.ascontiguousarray(actions, np.int64)
        if indices.view(np.uint64).max() >= space.n:  # read as unsigned, a negative number is huge
            env = np.flatnonzero((indices < 0) | (indices >= space.n))[0]
            raise ValueError(f"Actions must lie from 0 to {space.n - 1}, but env {env} got {actions[env]}.")
        return indices
    if actions.dtype.kind not in "iuf" or not np.isfinite(actions).all():
        raise ValueError(f"Actions must be finite numbers, not {actions}.")
    return np.ascontiguousarray(actions, np.float64)


def checked_vector(action: Any, space: spaces.Space) -> np.ndarray:
    """One Box action as a batch of one."""
    action = np.asarray(action)
    if action.shape != space.shape:
        raise ValueError(f"The action must have shape {space.shape}, not {action.shape}.")
    return checked_batch(action[None], space, 1)
