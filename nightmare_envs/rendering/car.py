"""The car on its hill, beside its path through position and velocity."""

from collections.abc import Set
from functools import lru_cache
from itertools import pairwise

import numpy as np
import pygame
from gymnasium import spaces
from pygame import Rect, Surface

from nightmare_envs.continuous.car import MountainCarEnv
from nightmare_envs.core.scenes import Scene
from nightmare_envs.finite.car_grid import MountainCarGridEnv
from nightmare_envs.finite.env import STATE, to_rows
from nightmare_envs.rendering import paint
from nightmare_envs.rendering.field import Field
from nightmare_envs.rendering.view import View

_LATTICE = 72, 56
_PUSH_COLOURS = np.array([paint.mix(paint.PANEL, tint, 0.4) for tint in (paint.START, paint.PANEL, paint.GOOD)])


class CarView(View[MountainCarEnv | MountainCarGridEnv]):
    size, keys_help, turn_based = (720, 400), "hold left or right: push", False

    def __init__(self, world: MountainCarEnv | MountainCarGridEnv) -> None:
        super().__init__(world)
        self.hill = Field(Rect(0, 84, 720, 316), (-1.26, -1.35), (0.64, 1.1))
        self.phase = Field(Rect(170, 56, 216, 140), MountainCarEnv.low, MountainCarEnv.high)
        self.goal = getattr(world, "goal", MountainCarEnv.goal)

    def draw_backdrop(self, surface: Surface) -> None:
        for y in range(self.size[1]):
            surface.fill(paint.mix(paint.NIGHT, (58, 44, 92), y / self.size[1]), (0, y, self.size[0], 1))
        for x, y, light in np.random.default_rng(0).random((60, 3)):
            paint.disc(surface, (720 * x, 44 + 200 * y), 1, paint.mix(paint.LINE, paint.FAINT, light))
        road = self._on_road(np.linspace(-1.26, 0.64, 120))
        paint.polygon(surface, [*road.tolist(), (720, 400), (0, 400)], (24, 52, 56))
        for start, end in pairwise(road):
            paint.stroke(surface, start, end, 3, (70, 150, 120))
        foot = self._on_road(self.goal)
        paint.glow(surface, foot - (0, 36), 50, paint.GOLD, 90)
        paint.stroke(surface, foot, foot - (0, 46), 2, paint.INK)
        paint.polygon(surface, [foot - (0, 46), foot + (26, -38), foot - (0, 29)], paint.GOLD)
        self.draw_title(surface, "Mountain car")
        self._draw_phase_plane(surface)

    def draw(self, surface: Surface, scene: Scene) -> None:
        path = self._coordinates(scene.states)
        points = self.phase.to_screen(path)
        paint.trail(surface, points, width=2)
        paint.disc(surface, points[-1], 3, paint.AGENT)
        x = path[-1, 0]
        foot, tangent = self._on_road(x), self._on_road(x + 0.01) - self._on_road(x - 0.01)
        tangent /= np.hypot(*tangent)
        up = np.array([tangent[1], -tangent[0]])
        car = _car(round(np.degrees(np.arctan2(-tangent[1], tangent[0]))))
        surface.blit(car, car.get_rect(center=(foot + 17 * up).tolist()))
        if scene.action is not None:
            push = float(self._pushes(np.asarray(scene.action)[None])[0])
            paint.arrow(surface, foot + 46 * up, foot + 46 * up + 28 * push * tangent, paint.GOLD, 3)
        self.draw_tally(surface, scene)

    def action_for(self, scene: Scene, pressed: str | None, held: Set[str]) -> int | np.ndarray:
        push = ("right" in held) - ("left" in held)
        return push + 1 if isinstance(self.world.action_space, spaces.Discrete) else np.array([push], np.float32)

    def _draw_phase_plane(self, surface: Surface) -> None:
        area, overlay = self.phase.area, self.overlay
        pygame.draw.rect(surface, paint.LINE, area.inflate(4, 4), border_radius=4)
        surface.fill(paint.PANEL, area)
        if overlay.value is not None:
            values = overlay.values(self.world, self._states(self.phase.lattice(*_LATTICE)))
            self.phase.fill(surface, paint.heat(values), _LATTICE[0])
        if overlay.policy is not None:
            points = self.phase.lattice(*((14, 10) if overlay.value is not None else _LATTICE))
            pushes = self._pushes(overlay.actions(self.world, self._states(points)))
            if overlay.value is None:
                self.phase.fill(surface, _PUSH_COLOURS[np.rint(pushes).astype(int) + 1], _LATTICE[0])
                points = self.phase.lattice(7, 4)
                pushes = self._pushes(overlay.actions(self.world, self._states(points)))
            for centre, push in zip(self.phase.to_screen(points), pushes, strict=True):
                paint.arrow(surface, centre - (5 * push, 0), centre + (5 * push, 0), paint.FAINT, 1.3)
        if overlay.restart:
            self.phase.scatter(surface, self._coordinates(overlay.starts(self.world, 300)))
        paint.write(surface, "velocity against position", (area.centerx, area.bottom + 12), 11, paint.FAINT, align=0.5)

    def _on_road(self, x: float | np.ndarray) -> np.ndarray:
        return self.hill.to_screen(np.stack([x, np.sin(3 * np.asarray(x))], axis=-1))

    def _pushes(self, actions: np.ndarray) -> np.ndarray:
        return actions - 1 if isinstance(self.world.action_space, spaces.Discrete) else actions[:, 0].clip(-1, 1)

    def _coordinates(self, states: np.ndarray) -> np.ndarray:
        return self.world.coordinates[states[:, STATE]] if isinstance(self.world, MountainCarGridEnv) else states

    def _states(self, points: np.ndarray) -> np.ndarray:
        return to_rows(self.world.nearest(points)) if isinstance(self.world, MountainCarGridEnv) else points


@lru_cache(maxsize=256)
def _car(degrees: int) -> Surface:
    large = Surface((168, 96), pygame.SRCALPHA)
    large.fill((*paint.AGENT, 0))
    pygame.draw.rect(large, paint.AGENT, (36, 4, 88, 50), border_radius=22)
    pygame.draw.rect(large, paint.AGENT, (2, 34, 164, 40), border_radius=16)
    pygame.draw.rect(large, paint.NIGHT, (48, 14, 64, 24), border_radius=10)
    for x in (42, 126):
        pygame.draw.circle(large, paint.NIGHT, (x, 74), 21)
        pygame.draw.circle(large, paint.INK, (x, 74), 12)
    return pygame.transform.rotozoom(large, degrees, 1 / 3)
