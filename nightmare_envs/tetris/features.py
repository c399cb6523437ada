"""The named features of a placement: what they are called, their sets and their ranges."""

from collections.abc import Iterable

import numpy as np

from nightmare_base.arguments import one_of
from nightmare_envs.tetris.kernels.lanes import LANES
from nightmare_envs.tetris.kernels.measuring import HEIGHTS, MAX_HEIGHT, SURFACE, TERRAIN
from nightmare_envs.tetris.kernels.terrain import terrain_bounds

FEATURE_SETS = ("dt", "bcts", "dellacherie", "bertsekas", "terrain")

_MORE_IS_BETTER = ("eroded_cells", "diversity")


def upper_bounds(width: int, height: int) -> dict[str, float]:
    """Every feature, in the order of the kernel's rows, with a value that it never exceeds."""
    return {
        "landing_height": height,
        "eroded_cells": 16,
        "row_transitions": height * (width + 1),
        "column_transitions": width * (height + 1),
        "holes": width * (height - 1),
        "wells": width * height * (height + 1) // 2,
        "hole_depth": width * (height - 1),
        "rows_with_holes": height - 1,
        "diversity": 5,
        "max_height": height,
        **{f"height_{x}": height for x in range(width)},
        **{f"height_difference_{x}": height for x in range(width - 1)},
        **terrain_bounds(width, height),
    }


def worst_values(width: int, height: int) -> dict[str, float]:
    """What a placement that overflows shows."""
    return upper_bounds(width, height) | dict.fromkeys(_MORE_IS_BETTER, 0)


def feature_names(features: str | Iterable[str], width: int) -> tuple[str, ...]:
    """The names in a set, or a checked list of names."""
    known = tuple(upper_bounds(width, 0))
    if isinstance(features, str):
        surface, terrain = known[HEIGHTS : HEIGHTS + 2 * width - 1], known[HEIGHTS + 2 * width - 1 :]
        sets = known[:9], known[:8], known[:6], (*surface, "max_height", "holes"), (*known[:9], *terrain)
        return sets[FEATURE_SETS.index(one_of("feature set", features, FEATURE_SETS))]
    names = tuple(one_of("feature", name, known) for name in features)
    if not names:
        raise ValueError("Name at least one feature.")
    return names


def feature_rows(names: Iterable[str], width: int) -> tuple[np.ndarray, int]:
    """Each name's row of the measurements, and the groups that `measure` needs for them."""
    known = list(upper_bounds(width, 0))
    rows = np.array([known.index(name) for name in names], np.int64)
    terrain = rows >= HEIGHTS + 2 * width - 1
    return rows, int(TERRAIN * terrain.any() + SURFACE * (rows[~terrain] >= MAX_HEIGHT).any())


def measurement_scratch(width: int) -> np.ndarray:
    return np.zeros((len(upper_bounds(width, 0)), LANES), np.float32)
