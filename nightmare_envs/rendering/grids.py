"""The grid worlds from above."""

from collections.abc import Set

import numpy as np
import pygame
from pygame import Rect, Surface

from nightmare_envs.core.scenes import Scene
from nightmare_envs.finite.env import STATE, to_rows
from nightmare_envs.finite.grids import GridEnv, RingOfFireEnv
from nightmare_envs.finite.maps import Cell
from nightmare_envs.rendering import paint
from nightmare_envs.rendering.view import View

_MIN_PICTURE_CELL, _MIN_ARROW_CELL, _MIN_LABEL_CELL = 6, 10, 30
_FLOORS = {"wall": paint.mix(paint.LINE, paint.FAINT, 0.4), "cliff": paint.ABYSS}
_DOTS = {"fire": paint.FIRE, "gem": paint.GOOD, "coin": paint.GOLD, "flag": paint.GOOD, "pit": paint.ABYSS}
"""What stands for a picture where cells are too small for one."""
_PICTURES = {**paint.ENDINGS, "cliff": paint.cliff, "gem": paint.gem, "start": paint.start_mark}
_SOUGHT = "coin", "flag"


class GridView(View):
    title: str
    keys: tuple[str, ...]

    def __init__(self, world: GridEnv) -> None:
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
            for centre, row in zip(self.centres[live], self.overlay.probabilities(world)[live], strict=True):
                for way, probability in zip(ways, row, strict=True):
                    paint.arrow(surface, centre, centre + way * probability**0.5, paint.FAINT, 1.5)

    def draw(self, surface: Surface, scene: Scene) -> None:
        path = self.centres[scene.states[:, STATE]]
        paint.trail(surface, path)
        paint.agent(surface, path[-1], max(0.36 * self.cell, 3))
        self.draw_reward(surface, scene, path[-1] - (0, 0.5 * self.cell + 8))
        self.draw_tally(surface, scene)

    def action_for(self, scene: Scene, pressed: str | None, held: Set[str]) -> int | None:
        return self.keys.index(pressed) if pressed in self.keys else None


class MapView(GridView):
    """Each letter of a map gets the picture that suits what it does and pays."""

    keys, keys_help = ("up", "right", "down", "left"), "arrows: move"

    def __init__(self, world: RingOfFireEnv) -> None:
        super().__init__(world)
        self.map = chart = world.map
        self.title = "Ring of fire" if world.is_ring else "Map"
        self._best_end = max((cell.reward for cell in chart.legend.values() if cell.kind == "end"), default=0.0)
        self._looks = {letter: self._look(cell) for letter, cell in chart.legend.items()}
        detailed = self.cell >= _MIN_PICTURE_CELL
        self._fires = self.centres[self._having("fire") & detailed].tolist()

    def floor(self) -> np.ndarray:
        colours = super().floor()
        for look, colour in _FLOORS.items() if self.cell >= _MIN_PICTURE_CELL else (_FLOORS | _DOTS).items():
            colours[self._having(look)] = colour
        return colours

    def draw_things(self, surface: Surface) -> None:
        for centre in self._fires:
            paint.glow(surface, centre, 1.3 * self.cell, paint.FIRE, 110)
        for letter, cell in self.map.legend.items():
            look, centres = self._looks[letter], self.centres[self.map.cells.ravel() == letter]
            # A few goals on a huge map are drawn larger than their cells, so that they can be found.
            if look in _PICTURES and (self.cell >= _MIN_PICTURE_CELL or (look in _SOUGHT and len(centres) <= 50)):
                share = (cell.reward / self._best_end) ** 0.17 if look == "coin" else 1
                for centre in centres:
                    _PICTURES[look](surface, centre, max(0.48 * share, 0.22) * max(self.cell, 2 * _MIN_PICTURE_CELL))

    def draw(self, surface: Surface, scene: Scene) -> None:
        paint.flames(surface, self._fires, self.cell + 2, scene.steps)
        if self.cell >= _MIN_LABEL_CELL and not self.map.is_default:
            for state in np.flatnonzero((self.map.rewards != self.map.step_reward) & ~self.map.where("wall")):
                paint.tag(surface, f"{self.map.rewards[state]:+.4g}", self.centres[state] + (0, 0.5 * self.cell - 7))
        super().draw(surface, scene)

    def _look(self, cell: Cell) -> str:
        if cell.kind == "end":
            return paint.ending(cell.reward, self.map.step_reward, self._best_end)
        if cell.kind != "floor" or cell.reward == self.map.step_reward:
            return cell.kind
        return "fire" if cell.reward < min(self.map.step_reward, 0) else "gem" if cell.reward > 0 else "floor"

    def _having(self, look: str) -> np.ndarray:
        return np.isin(self.map.cells.ravel(), [letter for letter, its in self._looks.items() if its == look])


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
