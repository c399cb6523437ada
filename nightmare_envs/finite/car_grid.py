"""The mountain car as a finite MDP."""

from typing import Unpack

import numpy as np

from nightmare_base.arguments import whole_number
from nightmare_envs.continuous.car import MountainCarEnv
from nightmare_envs.core.world import WorldOptions
from nightmare_envs.exact.mdp import FiniteMDP
from nightmare_envs.finite.env import FiniteMDPEnv


class MountainCarGridEnv(FiniteMDPEnv):
    """The car on a grid of `velocities=57` rows by `positions=73` columns, so that its exact values are known.

    A move takes one step of the true car from a grid point, and lands on one of the four points around the result,
    with the bilinear weights as probabilities. Each step costs 1, and gamma is 1. It starts at rest, on a point from
    -0.6 to -0.4. `coordinates` has each state's position and velocity.
    """

    metadata = {**FiniteMDPEnv.metadata, "render_fps": 30}  # noqa: RUF012
    view_name = "nightmare_envs.rendering.car:CarView"

    def __init__(self, positions: int = 73, velocities: int = 57, **options: Unpack[WorldOptions]) -> None:
        car = MountainCarEnv()
        sizes = np.array(
            [whole_number("positions", positions, 10, 1001), whole_number("velocities", velocities, 5, 1001)]
        )
        spacing = (car.high - car.low) / (sizes - 1)
        self._sizes, self._spacing = sizes, spacing
        rows, columns = np.divmod(np.arange(sizes.prod()), positions)
        self.coordinates = (car.low + np.column_stack([columns, rows]) * spacing).round(12)

        moved = self.coordinates.repeat(3, axis=0)
        car.advance(moved, np.tile(np.arange(3), len(rows)))
        places = ((moved - car.low) / spacing).round(9).clip(0, sizes - 1)
        corner = np.minimum(places.astype(int), sizes - 2)
        offsets, beyond = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]), (places - corner)[:, None]
        arrivals = (corner[:, None] + offsets) @ [1, positions]
        probabilities = np.where(offsets, beyond, 1 - beyond).prod(axis=2)

        x, speed = self.coordinates[:, 0], np.abs(self.coordinates[:, 1])
        start = (x >= -0.6) & (x <= -0.4) & (speed == speed.min())
        mdp = FiniteMDP.from_outcomes(
            arrivals.reshape(-1, 3, 4),
            probabilities.reshape(-1, 3, 4),
            -np.ones(len(rows)),
            start=start / start.sum(),
            terminal=~car.playable(self.coordinates),
            gamma=1,
        )
        super().__init__(mdp, **options)

    def nearest(self, points: np.ndarray) -> np.ndarray:
        """The state nearest to each row of position and velocity."""
        places = np.rint((points - MountainCarEnv.low) / self._spacing).astype(int).clip(0, self._sizes - 1)
        return places @ [1, self._sizes[0]]
