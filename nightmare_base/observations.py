"""Batches of observations, whatever their space, and the options that give them their meaning."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Literal, TypeAlias, TypeVar

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

Observations: TypeAlias = np.ndarray | dict[str, "Observations"] | tuple["Observations", ...]
Rows: TypeAlias = slice | np.ndarray
Statistics: TypeAlias = str | PathLike[str] | Literal[False] | None
"""A file from `VecNormalize.save`; False for no normalisation; or None for the model's own."""
Batched = TypeVar("Batched", bound=Observations)
Space = TypeVar("Space", bound=spaces.Space)

_OPTIONS = "env_options"


def stack(space: spaces.Space, each: Sequence[object]) -> Observations:
    """Single observations, copied into one batch."""
    return concatenate(space, each, create_empty_array(space, len(each)))


def take(observations: Batched, rows: Rows | int) -> Batched:
    if isinstance(observations, dict):
        return {key: take(part, rows) for key, part in observations.items()}  # type: ignore[return-value]
    if isinstance(observations, tuple):
        return tuple(take(part, rows) for part in observations)  # type: ignore[return-value]
    return observations[rows]  # type: ignore[index,return-value]


def put(observations: Observations, rows: Rows, values: Observations) -> None:
    if isinstance(observations, np.ndarray):
        observations[rows] = values
    else:
        for key in observations if isinstance(observations, dict) else range(len(observations)):
            put(observations[key], rows, values[key])  # type: ignore[call-overload,index]


def with_options(space: Space, **options: object) -> Space:
    """Note on a space the env options that say what its numbers mean.

    Every SB3 model saves its spaces, so the note goes into the file. A wrapper that makes a new space drops it.
    """
    vars(space)[_OPTIONS] = options
    return space


def options_of(space: spaces.Space | None) -> Mapping[str, object]:
    return getattr(space, _OPTIONS, {})
