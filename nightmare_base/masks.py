"""Action masks: where an env offers them, and what a sound one looks like.

Everywhere, `use_masks=None` obeys an env's `action_masks()` if it has one. `True` insists on masks, and also reads
`info["action_mask"]`. `False` ignores both.
"""

from collections.abc import Mapping

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

METHOD, INFO_KEY = "action_masks", "action_mask"


def choice_counts(space: spaces.Space) -> list[int]:
    """How many choices each part of an action has. A mask has one entry for each choice, as in sb3-contrib."""
    if isinstance(space, spaces.Discrete):
        return [int(space.n)]
    if isinstance(space, spaces.MultiDiscrete):
        return space.nvec.ravel().tolist()
    return [2] * spaces.flatdim(space) if isinstance(space, spaces.MultiBinary) else []


def checked_masks(masks: ArrayLike, space: spaces.Space, count: int) -> np.ndarray:
    """A mask for each of `count` observations, as bools of shape (count, choices)."""
    given, counts = np.asarray(masks), choice_counts(space)
    if not counts:
        raise ValueError(f"Action masks need Discrete, MultiDiscrete or MultiBinary actions, not {space}.")
    if given.size != count * sum(counts) or (given.ndim > 1 and count > 1 and len(given) != count):
        raise ValueError(
            f"An action mask for {space} has {sum(counts)} entries, but the masks for {count} observations have "
            f"shape {given.shape}. If a wrapper changes the actions, give it action_masks(), or pass use_masks=False."
        )
    allowed = given.astype(bool, copy=False).reshape(count, -1)
    if given.dtype != bool and not np.array_equal(allowed.ravel(), given.ravel()):
        raise ValueError(f"An action mask holds only 0 and 1, or bools, with 1 for a legal action. Not: {given!r:.80}")
    legal = (
        allowed.any(axis=1) if len(counts) == 1 else np.logical_or.reduceat(allowed, np.cumsum([0, *counts[:-1]]), 1)
    )
    if not legal.all():
        raise ValueError("An action mask allows no action. End the episode in such a state, or leave one action legal.")
    return allowed


def reads_method(has_method: bool, space: spaces.Space, use_masks: bool | None) -> bool:
    """Whether masks come from the env's `action_masks()`."""
    return has_method and (bool(choice_counts(space)) if use_masks is None else use_masks)


def mask_in(info: Mapping[str, object]) -> np.ndarray:
    if INFO_KEY not in info:
        raise ValueError(
            f"Action masks are needed, but the env has no {METHOD}(), and its reset or step gave no "
            f'info["{INFO_KEY}"]. Give it one of them, or pass use_masks=False.'
        )
    return _flat(info[INFO_KEY])


def env_mask(env: gym.Env, info: Mapping[str, object], use_masks: bool | None) -> np.ndarray | None:
    """The mask for an env's next action, given the info of its latest reset or step."""
    if use_masks is not False and reads_method(env.has_wrapper_attr(METHOD), env.action_space, use_masks):
        return _flat(env.get_wrapper_attr(METHOD)())
    return mask_in(info) if use_masks else None


def _flat(mask: object) -> np.ndarray:
    """Gymnasium writes a MultiDiscrete mask as a tuple, with an array for each part."""
    return np.hstack(mask) if isinstance(mask, tuple) else np.ravel(np.array(mask))
