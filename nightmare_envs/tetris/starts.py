"""Boards to restart from."""

import numpy as np

from nightmare_envs.core.dynamics import Dynamics
from nightmare_envs.core.rng import RandomStreams, SharedStream
from nightmare_envs.tetris.pieces import action_count
from nightmare_envs.tetris.state import stack_heights, to_boards, to_states

_FILL = 0.7
_DANGEROUS_GAMES = 8192


def random_boards(rng: RandomStreams, width: int, height: int) -> np.ndarray:
    """Stacks of 0 to `height - 1` rows, each row with at least one filled and one empty cell."""
    stack = (rng.random(1) * height).astype(int)
    chance = rng.random(height * width).reshape(-1, height, width)
    lowest, highest = chance.min(axis=2, keepdims=True), chance.max(axis=2, keepdims=True)
    cells = ((chance < _FILL) | (chance == lowest)) & (chance < highest)
    return cells & (np.arange(height)[::-1] < stack)[:, :, None]


def dangerous_states(world: Dynamics, width: int, height: int) -> np.ndarray:
    """Boards from fixed games in which half of the expert's moves are replaced by random ones.

    Each game stops when its stack first comes within 2 to 5 rows of the top, and has reached half the height.
    """
    generator, expert = np.random.default_rng(0), world.controller("expert")
    states = world.begin(world.nominal, SharedStream(generator, _DANGEROUS_GAMES))
    goals = np.maximum(height - generator.integers(2, 6, len(states)), height // 2)
    found = []
    while len(states):
        slips = generator.integers(action_count(width), size=len(states))
        _, _, over = world.advance(states, np.where(generator.random(len(states)) < 0.5, slips, expert(states)))
        high = stack_heights(states, width) >= goals
        found.append(states[high & ~over])
        states, goals = states[~(high | over)], goals[~(high | over)]
    return to_states(to_boards(np.concatenate(found), width, height))
