"""The grid worlds from above."""

from collections.abc import Set
from typing import Any

import numpy as np
import pygame
from pygame import Rect, Surface

from nightmare_envs.core.scenes import Scene
from nightmare_envs.finite.env import STATE, to_rows
from nightmare_envs.rendering import paint
from nightmare_envs.rendering.view import View

_MIN_ARROW_CELL = 10


class GridView(View):
    title: str
    keys: tuple[str, ...]

    def __init__(self, world: Any) -> None:
        super().__init__(world)
        rows, columns = world.cells.shape
        self.cell = cell = max(min(600 // columns, 476 // rows, 44), 1)
        self.size = (2 * (max(cell * columns, 440) // 2) + 40, 2 * (cell * rows // 2) + 68)
        self.area = Rect((self.size[0] - cell * columns) // 2, 48, cell * columns, cell * rows)
        places = np.column_stack(np.divmod(np.arange(rows * columns), columns)[::-1])
        self.centres = self.area.topleft + cell * (places + 0.5)

    def floor(self) -> np.ndarray:
        """A colour for each state."""
        return np.tile(paint.PANEL, (len(self.centres), 1))

    def draw_things(self, surface: Surface) -> None:
        """What lies on the floor."""

    def draw_backdrop(self, surface: Surface) -> None:
        world, live = self.world, np.flatnonzero(~self.world.mdp.terminal)
        self.draw_title(surface, self.title)
        colours = self.floor()
        if self.overlay.value is not None:
            colours[live] = paint.heat(self.overlay.values(world, to_rows(live)))
        tiles = pygame.surfarray.make_surface(colours.reshape(*world.cells.shape, 3).swapaxes(0, 1))
        surface.blit(pygame.transform.scale(tiles, self.area.size), self.area)
        if self.cell >= 6:
            for x in range(self.area.left, self.area.right, self.cell):
                surface.fill(paint.NIGHT, (x, self.area.top, 1, self.area.height))
            for y in range(self.area.top, self.area.bottom, self.cell):
                surface.fill(paint.NIGHT, (self.area.left, y, self.area.width, 1))
        self.draw_things(surface)
        if self.overlay.restart:
            paint.shares(surface, self.centres, self.overlay.start_shares(world), 0.42 * self.cell)
        if self.overlay.policy is not None and self.cell >= _MIN_ARROW_CELL:
            ways = np.array(world.moves)[:, ::-1] * 0.46 * self.cell
            for centre, chances in zip(self.centres[live], self.overlay.chances(world)[live], strict=True):
                for way, chance in zip(ways, chances, strict=True):
                    paint.arrow(surface, centre, centre + way * chance**0.5, paint.FAINT, 1.5)

    def draw(self, surface: Surface, scene: Scene) -> None:
        path = self.centres[scene.states[:, STATE]]
        paint.trail(surface, path)
        paint.agent(surface, path[-1], max(0.36 * self.cell, 3))
        self.draw_reward(surface, scene, path[-1] - (0, 0.5 * self.cell + 8))
        self.draw_tally(surface, scene)

    def action_for(self, scene: Scene, pressed: str | None, held: Set[str]) -> int | None:
        return self.keys.index(pressed) if pressed in self.keys else None


class RingView(GridView):
    title, keys, keys_help = "Ring of fire", ("up", "right", "down", "left"), "arrows: move"

    def floor(self) -> np.ndarray:
        return np.where(
            self.world.cells.reshape(-1, 1) == "#", paint.mix(paint.LINE, paint.FAINT, 0.4), super().floor()
        )

    def draw_things(self, surface: Surface) -> None:
        self._fires = self._where("F").tolist()
        for centre in self._fires:
            paint.glow(surface, centre, 1.3 * self.cell, paint.FIRE, 110)
        for centre in self._where("S"):
            paint.disc(surface, centre, 0.4 * self.cell, paint.FAINT, 1)
        for letter, radius in (("g", 0.22), ("G", 0.48)):
            for centre in self._where(letter):
                paint.coin(surface, centre, radius * self.cell)

    def draw(self, surface: Surface, scene: Scene) -> None:
        paint.flames(surface, self._fires, self.cell + 2, scene.steps)
        super().draw(surface, scene)

    def _where(self, letter: str) -> np.ndarray:
        return self.centres[self.world.cells.ravel() == letter]


class HalvesView(GridView):
    title, keys, keys_help = "Two halves", ("up", "right", "down"), "up, right, down: step to the next layer"

    def floor(self) -> np.ndarray:
        pay = self.world.pay.reshape(-1, 1)
        tint = np.where(pay > 0, paint.GOOD, paint.FIRE)
        return (paint.PANEL + (tint - paint.PANEL) * np.where(pay > 0, 0.36 * pay**2, 0.2)).astype(int)

    def draw_things(self, surface: Surface) -> None:
        border = self.area.top + self.cell * int((self.world.pay[:, 0] < 0).sum())
        surface.fill(paint.FIRE, (self.area.left, border - 1, self.area.width, 2))
        if self.cell >= 30:
            for centre, pay in zip(self.centres[self.world.mdp.terminal], self.world.pay[:, -1], strict=True):
                paint.write(surface, f"{pay:+.1f}", centre, 11, paint.INK, align=0.5)
