"""Controllers that play the placement with the highest weighted sum of features."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from nightmare_envs.arguments import one_of, real_number
from nightmare_envs.jit import kernel
from nightmare_envs.tetris.features import feature_names, feature_rows, measure, measurement_scratch
from nightmare_envs.tetris.lanes import LANES, equal_lanes, largest, load, maximum, spread, store, to_float
from nightmare_envs.tetris.pieces import COUNT, shape_table
from nightmare_envs.tetris.rules import FITS, drop, outcome_scratch, settle
from nightmare_envs.tetris.state import OVER, PIECE

_PUBLISHED = {
    "dellacherie": (-1, 1, -1, -1, -4, -1),
    "bcts": (-12.63, 6.60, -9.22, -19.77, -13.08, -10.49, -1.61, -24.04),
    "dt10": (-2.18, 2.42, -2.17, -3.31, 0.95, -2.22, -0.81, -9.65, 1.27),
    "dt20": (-2.68, 1.38, -2.41, -6.32, 2.03, -2.71, -0.43, -9.48, 0.89),
}
CONTROLLERS: dict[str, dict[str, float]] = {
    name: dict(zip(feature_names("dt", 10), weights, strict=False)) for name, weights in _PUBLISHED.items()
}
"""The published weights by feature name."""

_OVERFLOW_COST = 2.0**100  # so large that adding any weighted sum leaves it as it is


class LinearController:
    """Plays the best placement that fits; among equals, the lowest action."""

    def __init__(self, controller: str | Mapping[str, float], width: int, height: int) -> None:
        if not isinstance(controller, Mapping):
            controller = CONTROLLERS[one_of("controller", controller, CONTROLLERS)]
        names = sorted(feature_names(list(controller), width))
        weights = np.array([real_number(f"The weight of {name}", controller[name]) for name in names])
        # Scaling by a power of two changes no choice, and keeps any weights within float32.
        self.weights = np.ldexp(weights, -np.frexp(np.abs(weights).max())[1]).astype(np.float32)
        self.rows, self.groups = feature_rows(names, width)
        self.width, self.height = width, height

    def __call__(self, states: np.ndarray) -> np.ndarray:
        actions = np.empty(len(states), np.int64)
        _choose_all(self.workbench(), states, actions)
        return actions

    def workbench(self) -> tuple[Any, ...]:
        """What the kernels need, with scratch space of its own, so that each thread can have one."""
        shapes = shape_table(self.width)
        scores = np.zeros((shapes.shape[1], LANES), np.float32)
        scratch = outcome_scratch(shapes, self.width), measurement_scratch(self.width), scores
        return shapes, self.height, self.rows, self.groups, self.weights, *scratch


@kernel
def _choose(workbench: tuple[Any, ...], state: np.ndarray) -> int:
    """The best action, or -1 if none fits. Leaves every block's outcome on the workbench."""
    shapes, height, rows, groups, weights, outcomes, measured, scores = workbench
    blocks = shapes[state[PIECE]]
    count, best = (blocks[0, COUNT, 0] + LANES - 1) // LANES, to_float(spread(-1)) * _OVERFLOW_COST
    for block in range(count):
        outcome = outcomes[block]
        drop(blocks[block], state, height, outcome)
        measure(blocks[block], outcome, groups, measured)
        score = to_float(~load(outcome, FITS)) * _OVERFLOW_COST
        for k in range(len(rows)):
            score += load(measured, rows[k]) * weights[k]
        store(scores, block, score)
        best = maximum(best, score)
    best_score = largest(best)
    if best_score == -_OVERFLOW_COST:
        return -1
    action = 0
    for block in range(count - 1, -1, -1):  # backwards, so that the first of equals stays
        winners = equal_lanes(load(scores, block), best_score)
        action = block * LANES + trailing_zeros(winners) if winners else action
    return action


@kernel
def _choose_all(workbench: tuple[Any, ...], states: np.ndarray, actions: np.ndarray) -> None:
    for i in range(len(states)):
        actions[i] = max(_choose(workbench, states[i]), 0)


@kernel
def play_on(
    workbench: tuple[Any, ...], states: np.ndarray, lines: np.ndarray, pieces: np.ndarray, max_pieces: int, budget: int
) -> bool:
    """Go on with the games for at most `budget` moves in all; return whether every one has ended."""
    outcomes = workbench[5]
    for i in range(len(states)):
        state, cleared, placed = states[i], lines[i], pieces[i]
        while not state[OVER] and budget:
            action = _choose(workbench, state)
            if action < 0:
                state[OVER] = 1
            elif placed == max_pieces:
                break
            else:
                cleared += settle(state, outcomes[action // LANES], action % LANES)
                placed += 1
                budget -= 1
        lines[i], pieces[i] = cleared, placed
    return budget > 0
