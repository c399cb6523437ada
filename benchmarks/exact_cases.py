"""The MDPs on which `exact.solve` is timed."""

from collections.abc import Callable
from functools import partial

import gymnasium as gym
import numpy as np

from nightmare_envs import FiniteMDP


def random_mdp(states: int, actions: int, outcomes: int, gamma: float) -> FiniteMDP:
    generator = np.random.default_rng(0)
    arrivals = generator.integers(states, size=(states, actions, outcomes))
    probabilities = generator.dirichlet(np.ones(outcomes), (states, actions))
    return FiniteMDP.from_outcomes(arrivals, probabilities, generator.random((states, actions)), gamma=gamma)


def grid(side: int, slip: float, gamma: float) -> FiniteMDP:
    """Open floor, from one corner to the other."""
    return _from_cells(np.full((side, side), "."), slip, gamma)


def burning(side: int, slip: float, gamma: float) -> FiniteMDP:
    """Fires, walls and a few coins strewn at random, so that the best way winds and slips are costly."""
    cells = np.random.default_rng(0).choice(list(".F#g"), (side, side), p=[0.8, 0.1, 0.0999, 0.0001])
    return _from_cells(cells, slip, gamma)


def maze(side: int, slip: float, gamma: float) -> FiniteMDP:
    """Corridors dug by a depth-first search, so there is one long way to the goal. `side` is odd."""
    generator, cells, path = np.random.default_rng(0), np.full((side, side), "#"), [(0, 0)]
    while path:
        row, column = path[-1]
        around = [(row - 2, column), (row + 2, column), (row, column - 2), (row, column + 2)]
        if fresh := [(r, c) for r, c in around if 0 <= r < side and 0 <= c < side and cells[r, c] == "#"]:
            path.append(there := fresh[int(generator.random() * len(fresh))])
            cells[there] = cells[(row + there[0]) // 2, (column + there[1]) // 2] = "."
        else:
            path.pop()
    return _from_cells(cells, slip, gamma)


def car(side: int, gamma: float) -> FiniteMDP:
    return gym.make("NightmareMountainCarGrid-v0", positions=side, velocities=side).unwrapped.mdp.replace(gamma=gamma)


def _from_cells(cells: np.ndarray, slip: float, gamma: float) -> FiniteMDP:
    cells[0, 0], cells[-1, -1] = "S", "G"
    layout = ["".join(row) for row in cells]
    return gym.make("NightmareRingOfFire-v0", layout=layout, slip=slip).unwrapped.mdp.replace(gamma=gamma)


SIZES = {1_000: 33, 10_000: 101, 100_000: 317, 1_000_000: 999}
"""The number of states of a random MDP, and the side of a square with about as many."""

FAMILIES: dict[str, Callable[[int], FiniteMDP]] = {
    "random, 5 actions, 10 outcomes, gamma 0.99": partial(random_mdp, actions=5, outcomes=10, gamma=0.99),
    "random, 5 actions, 3 outcomes, gamma 0.999": partial(random_mdp, actions=5, outcomes=3, gamma=0.999),
    "random, 2 actions, 5 outcomes, gamma 0.9": partial(random_mdp, actions=2, outcomes=5, gamma=0.9),
    "random, 50 actions, 5 outcomes, gamma 0.95": partial(random_mdp, actions=50, outcomes=5, gamma=0.95),
    "grid, slip 0.1, gamma 0.99": lambda states: grid(SIZES[states], 0.1, 0.99),
    "grid, slip 0.3, gamma 0.999": lambda states: grid(SIZES[states], 0.3, 0.999),
    "maze, gamma 0.99": lambda states: maze(SIZES[states], 0, 0.99),
    "maze, slip 0.1, gamma 0.99": lambda states: maze(SIZES[states], 0.1, 0.99),
    "car, gamma 0.999": lambda states: car(SIZES[states], 0.999),
}

HARDER: dict[str, Callable[[int], FiniteMDP]] = {
    "grid, slip 0.1, gamma 0.9": lambda states: grid(SIZES[states], 0.1, 0.9),
    "grid, slip 0.8, gamma 0.99": lambda states: grid(SIZES[states], 0.8, 0.99),
}
"""Timed on request. The peers gain where most values are below the tolerance, and where moves have little direction."""

LARGE: dict[str, Callable[[int], FiniteMDP]] = {
    "grid, gamma 0.9": partial(grid, slip=0, gamma=0.9),
    "grid, slip 0.1, gamma 0.99": partial(grid, slip=0.1, gamma=0.99),
    "grid, slip 0.1, gamma 1": partial(grid, slip=0.1, gamma=1),
    "grid, a tenth on fire, slip 0.2, gamma 0.99": partial(burning, slip=0.2, gamma=0.99),
    "maze, slip 0.1, gamma 0.99": partial(maze, slip=0.1, gamma=0.99),
}
"""By the side of the square."""
