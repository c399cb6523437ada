"""A rectangle of a two-dimensional state space on the screen, with the overlays that can be drawn in it."""

import numpy as np
import pygame
from numpy.typing import ArrayLike
from pygame import Rect, Surface

from nightmare_envs.rendering import paint


class Field:
    def __init__(self, area: Rect, low: ArrayLike, high: ArrayLike) -> None:
        self.area, self.low, self.high = area, np.asarray(low), np.asarray(high)

    def to_screen(self, points: ArrayLike) -> np.ndarray:
        shares = (np.asarray(points) - self.low) / (self.high - self.low)
        return self.area.bottomleft + shares * (self.area.width, -self.area.height)

    def lattice(self, columns: int, rows: int) -> np.ndarray:
        """The centres of equal cells, row by row from the bottom."""
        shares = np.meshgrid((np.arange(columns) + 0.5) / columns, (np.arange(rows) + 0.5) / rows)
        return self.low + np.stack(shares, axis=-1).reshape(-1, 2) * (self.high - self.low)

    def fill(self, surface: Surface, colours: np.ndarray, columns: int) -> None:
        """Colour the rectangle, from one colour for each point of a lattice."""
        image = pygame.surfarray.make_surface(colours.reshape(-1, columns, 3)[::-1].swapaxes(0, 1))
        surface.blit(pygame.transform.scale(image, self.area.size), self.area)

    def scatter(self, surface: Surface, points: np.ndarray) -> None:
        for point in self.to_screen(points):
            paint.disc(surface, point, 1.5, paint.START)
