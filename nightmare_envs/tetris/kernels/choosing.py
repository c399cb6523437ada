"""The kernels that choose placements and play games. `LinearController.workbench` makes what they work on."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from nightmare_envs.core.jit import kernel
from nightmare_envs.tetris.kernels.lanes import LANES, equal_lanes, largest, load, maximum, spread, store, to_float
from nightmare_envs.tetris.kernels.measuring import ERODED_CELLS, measure
from nightmare_envs.tetris.kernels.rules import FITS, drop, settle, stack_height, width_of
from nightmare_envs.tetris.kernels.shapes import COUNT
from nightmare_envs.tetris.state import OVER, PIECE

_OVERFLOW_COST = 2.0**100  # so large that adding any weighted sum leaves it as it is
_DEATH_COST = 1e6  # above any weighted sum, yet small enough to leave the sums of other pieces visible


class Workbench(NamedTuple):
    """A controller's tables, and scratch space for each placement's outcome, features and score."""

    shapes: np.ndarray
    height: int
    rows: np.ndarray
    groups: int
    weights: np.ndarray
    outcomes: np.ndarray
    measured: np.ndarray
    scores: np.ndarray


class Search(NamedTuple):
    """What looking ahead needs besides: how many placements to try, and room to try the next piece in."""

    breadth: int
    workbench: Workbench
    imagined: np.ndarray


@kernel
def _choose(workbench: Workbench, state: np.ndarray) -> int:
    """The best action, or -1 if none fits. Leaves every action's outcome and score on the workbench."""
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
def _score(workbench: Workbench, action: int) -> float:
    return np.float64(workbench.scores[action // LANES, action % LANES])


@kernel
def _move_score(workbench: Workbench, piece: int, action: int) -> float:
    """The part of an action's score that is about the move, and not about the board that it leaves."""
    shapes, _, rows, _, weights, outcomes, measured, _ = workbench
    measure(shapes[piece, action // LANES], outcomes[action // LANES], 0, measured)
    total = 0.0
    for k in range(len(rows)):
        total += weights[k] * measured[rows[k], action % LANES] if rows[k] <= ERODED_CELLS else 0
    return total


@kernel
def _look_ahead(workbench: Workbench, search: Search, piece: int) -> int:
    """Of the best few placements on the workbench, the one that does best with the next piece, on average."""
    breadth, second_bench, imagined = search
    pieces, chosen, best = len(workbench.shapes), 0, -np.inf
    for _ in range(breadth):
        action, total = -1, -_OVERFLOW_COST
        for other in range(workbench.shapes[piece, 0, COUNT, 0]):
            if _score(workbench, other) > total:
                action, total = other, _score(workbench, other)
        if action < 0:
            break
        workbench.scores[action // LANES, action % LANES] = -_OVERFLOW_COST
        settle(imagined, workbench.outcomes[action // LANES], action % LANES)
        total = _move_score(workbench, piece, action)
        for coming in range(pieces):
            imagined[PIECE] = coming
            reply = _choose(second_bench, imagined)
            total += max(_score(second_bench, max(reply, 0)), -_DEATH_COST) / pieces
        if total > best:
            chosen, best = action, total
    return chosen


@kernel
def choose_all(workbench: Workbench, states: np.ndarray, actions: np.ndarray) -> None:
    for i in range(len(states)):
        actions[i] = max(_choose(workbench, states[i]), 0)


@kernel
def play_on(
    workbench: Workbench,
    search: Search | None,
    states: np.ndarray,
    lines: np.ndarray,
    pieces: np.ndarray,
    stops: tuple[int, int, int],
    budget: int,
) -> bool:
    """Go on with the games for at most `budget` moves in all; return whether every one has stopped.

    A game stops when it is over, at `stops[0]` pieces, or when its stack is no longer between the other two heights.
    """
    outcomes, (max_pieces, low, high) = workbench.outcomes, stops
    for i in range(len(states)):
        state, cleared, placed = states[i], lines[i], pieces[i]
        while not state[OVER] and budget and low < stack_height(state, width_of(outcomes)) < high:
            action = _choose(workbench, state)
            if action < 0:
                state[OVER] = 1
            elif placed == max_pieces:
                break
            else:
                if search is not None:
                    action = _look_ahead(workbench, search, state[PIECE])
                cleared += settle(state, outcomes[action // LANES], action % LANES)
                placed += 1
                budget -= 1
        lines[i], pieces[i] = cleared, placed
    return budget > 0
