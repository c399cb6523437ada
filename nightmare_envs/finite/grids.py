"""The worlds on a grid, where a state is row x width + column."""

from typing import Unpack

import numpy as np

from nightmare_base.arguments import one_of, real_number, whole_number
from nightmare_envs.core.scenes import Scene
from nightmare_envs.core.validation import Grid
from nightmare_envs.core.world import WorldOptions
from nightmare_envs.exact.arrays import ByOutcome
from nightmare_envs.exact.mdp import FiniteMDP
from nightmare_envs.finite.env import STATE, FiniteMDPEnv
from nightmare_envs.finite.maps import Legend, Map

RING = """
    .....................
    ...........FFFFF.....
    .........FF.....FF...
    ........FF.......FF..
    ........F.........F..
    .......F...........F.
    .......F...........F.
    .......F.....G.....F.
    .......F...........F.
    .......F...........F.
    ........F.........F..
    ........FF.......FF..
    .........FF.....FF...
    ...........FFFFF.....
    ...g.................
    .....................
    ....S................
"""
_SLIPS = {"any": np.full((4, 4), 1 / 4), "sides": np.indices((4, 4)).sum(axis=0) % 2 / 2}
"""For each chosen move, the probability of each move that may replace it."""


class GridEnv(FiniteMDPEnv):
    cells: np.ndarray
    """A letter for each cell."""
    moves: tuple[tuple[int, int], ...]
    """The change of row and column that each action intends."""

    def text(self, scene: Scene) -> str:
        cells = self.cells.copy()
        cells.flat[scene.states[-1, STATE]] = "@"
        return "\n".join([*map("".join, cells), f"return {scene.score:g}"])

    def _arrivals(self, walls: np.ndarray | None = None) -> np.ndarray:
        """Where each move leads from each state, of shape (states, moves). Edges and walls block."""
        here = np.arange(self.cells.size)[:, None]
        (height, width), (down, right) = self.cells.shape, np.transpose(self.moves)
        there = (here // width + down).clip(0, height - 1) * width + (here % width + right).clip(0, width - 1)
        return there if walls is None else np.where(walls[there], here, there)


class RingOfFireEnv(GridEnv):
    """A local optimum: a coin lies next to the start, and the treasure inside a ring of fire.

    The actions are up, right, down and left; the edge blocks. A move onto `g` pays 1 and onto `G` 100, and both
    end the episode. A move onto `F` costs 10, and the episode goes on. Gamma is 0.99. The best return is 90.

    `layout=` takes your own map of up to a million cells, where `S` is a start, `.` floor and `#` a wall.
    `legend=`, `step_reward=` and `gamma=` give it your own letters and rewards: see [maps](maps.md). `slip=` is the
    probability that a random move replaces the chosen one: any of the four, or with `slip_to="sides"` one of the two
    at right angles.
    """

    view_name = "nightmare_envs.rendering.grids:MapView"
    moves = (-1, 0), (0, 1), (1, 0), (0, -1)

    def __init__(
        self,
        layout: Grid = RING,
        slip: float = 0.0,
        *,
        legend: Legend | None = None,
        step_reward: float = 0.0,
        gamma: float = 0.99,
        slip_to: str = "any",
        **options: Unpack[WorldOptions],
    ) -> None:
        self.map = chart = Map(layout, legend, step_reward)
        self.is_ring = chart.is_default and list(map("".join, chart.cells)) == RING.split()
        self.cells, slip = chart.cells, real_number("slip", slip, 0, 1)
        slips = _SLIPS[one_of("slip_to", slip_to, _SLIPS)]
        starts, arrivals = chart.where("start"), self._arrivals(chart.where("wall"))[:, None].repeat(4, axis=1)
        rewards: np.ndarray | ByOutcome = chart.rewards
        if (cliffs := chart.where("cliff")).any():
            rewards, arrivals = (
                ByOutcome(chart.rewards[arrivals]),
                np.where(cliffs[arrivals], starts.argmax(), arrivals),
            )
        mdp = FiniteMDP.from_outcomes(
            arrivals,
            (1 - slip) * np.eye(4) + slip * slips,
            rewards,
            start=starts / starts.sum(),
            terminal=chart.where("end", "wall", "cliff"),  # nothing stands on the last two, and so no restart does
            gamma=gamma,
        )
        super().__init__(mdp, **options)


class TwoHalvesEnv(GridEnv):
    """Distribution shift: a corridor of layers whose lower half is good and whose upper half is bad.

    Each step goes one layer to the right: the actions are up a row, level, and down a row. Arriving in the upper
    half costs 1. In the lower half it pays 1 on the top row and falls evenly to 0.5 on the bottom row, so values
    fitted there promise yet more above. The start is in the bottom row, the last layer ends the episode, and
    gamma is 1. `rows=12` and `layers=12` give the size.
    """

    view_name = "nightmare_envs.rendering.grids:HalvesView"
    moves = (-1, 1), (0, 1), (1, 1)

    def __init__(self, rows: int = 12, layers: int = 12, **options: Unpack[WorldOptions]) -> None:
        good = whole_number("rows", rows, 4, 1000) // 2
        pay = np.append(np.full(rows - good, -1.0), np.linspace(1, 0.5, good))
        self.pay = pay[:, None].repeat(whole_number("layers", layers, 2, 1000), axis=1)
        self.cells = np.where(self.pay > 0, "+", "-")
        last = np.arange(self.cells.size) % layers == layers - 1
        mdp = FiniteMDP.from_outcomes(
            self._arrivals()[:, :, None], 1, self.pay.ravel(), start=(rows - 1) * layers, terminal=last, gamma=1
        )
        super().__init__(mdp, **options)
