"""The regulator as a ball in the bowl of its cost."""

from collections.abc import Set

import numpy as np
import pygame
from pygame import Rect, Surface

from nightmare_envs.continuous.lqr import LQREnv
from nightmare_envs.core.scenes import Scene
from nightmare_envs.rendering import paint
from nightmare_envs.rendering.field import Field
from nightmare_envs.rendering.view import View

_SHOWN = 2.0
_KEYS = {"left": -0.25, "right": 0.25, "down": 0.0}


class LQRView(View[LQREnv]):
    keys_help = "left, right: push by 0.25    down: wait"

    def __init__(self, world: LQREnv) -> None:
        super().__init__(world)
        self.bowl = Field(Rect(40, 70, 560, 160), (-_SHOWN, 0), (_SHOWN, _SHOWN**2))
        self.strip = Field(Rect(40, 238, 560, 14), (-_SHOWN, 0), (_SHOWN, 1))

    def draw_backdrop(self, surface: Surface) -> None:
        self.draw_title(surface, "Regulator")
        curve = self._in_bowl(np.linspace(-_SHOWN, _SHOWN, 80))
        paint.polygon(surface, [*curve.tolist(), (600, 252), (40, 252)], paint.PANEL)
        pygame.draw.aalines(surface, paint.FAINT, False, curve.tolist())
        pygame.draw.rect(surface, paint.PANEL, (20, 282, 600, 104), border_radius=10)
        surface.fill(paint.LINE, (320, 282, 1, 104))
        for tick in range(-2, 3):
            paint.write(surface, str(tick), (self._in_bowl(tick)[0], 266), 12, paint.FAINT, align=0.5)
        if self.overlay.value is not None:
            self.strip.fill(
                surface, paint.heat(self.overlay.values(self.world, self.strip.lattice(140, 1)[:, :1])), 140
            )
        if self.overlay.restart:
            starts = self.overlay.starts(self.world, 200)[:, 0]
            self.strip.scatter(surface, np.column_stack([starts, np.linspace(0, 1, len(starts))]))
        if self.overlay.policy is not None:
            states = np.linspace(-1.75, 1.75, 8)[:, None]
            for state, action in zip(states[:, 0], self.overlay.actions(self.world, states)[:, 0], strict=True):
                self._draw_push(surface, state, action, paint.FAINT, 1.5)

    def draw(self, surface: Surface, scene: Scene) -> None:
        points = self._in_bowl(scene.states[-23:, 0])
        paint.trail(surface, np.column_stack([points[:, 0], 290 + 4 * np.arange(len(points))[::-1]]), width=2)
        if scene.action is not None:
            self._draw_push(surface, scene.states[-2, 0], scene.action[0], paint.GOLD, 2.5)
        paint.agent(surface, points[-1] - (0, 13), 12)
        paint.write(surface, f"s = {scene.states[-1, 0]:+.2f}", (320, 80), 15, align=0.5)
        self.draw_tally(surface, scene)

    def action_for(self, scene: Scene, pressed: str | None, held: Set[str]) -> np.ndarray | None:
        return np.array([_KEYS[pressed]], np.float32) if pressed in _KEYS else None

    def _draw_push(self, surface: Surface, state: float, action: float, colour: paint.Colour, width: float) -> None:
        start = self._in_bowl(state) - (0, 36)
        paint.arrow(surface, start, (self._in_bowl(state + np.clip(action, -1, 1))[0], start[1]), colour, width)

    def _in_bowl(self, states: float | np.ndarray) -> np.ndarray:
        shown = np.clip(states, -_SHOWN, _SHOWN)
        return self.bowl.to_screen(np.stack([shown, shown**2], axis=-1))
