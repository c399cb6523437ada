"""The ring of fire in the plane."""

from collections.abc import Set

import numpy as np
from pygame import Rect, Surface

from nightmare_envs.continuous.ring import COIN, FIRE_INSIDE, FIRE_OUTSIDE, REACH, START, ContinuousRingEnv
from nightmare_envs.core.scenes import Scene
from nightmare_envs.rendering import paint
from nightmare_envs.rendering.field import Field
from nightmare_envs.rendering.view import View

_SCALE = 280


class PlaneView(View[ContinuousRingEnv]):
    size, keys_help, turn_based = (628, 544), "hold arrows: move", False

    def __init__(self, world: ContinuousRingEnv) -> None:
        super().__init__(world)
        self.field = Field(Rect(20, 48, 588, 476), world.low, world.high)
        turn = np.linspace(0, 2 * np.pi, 44, endpoint=False)
        ring = (FIRE_INSIDE + FIRE_OUTSIDE) / 2 * np.column_stack([np.cos(turn), np.sin(turn)])
        self._fires = self.field.to_screen(ring).tolist()

    def draw_backdrop(self, surface: Surface) -> None:
        field, overlay = self.field, self.overlay
        self.draw_title(surface, "Ring of fire")
        surface.fill(paint.PANEL, field.area)
        if overlay.value is not None:
            field.fill(surface, paint.heat(overlay.values(self.world, field.lattice(84, 68))), 84)
        origin, band = field.to_screen((0, 0)), round(_SCALE * (FIRE_OUTSIDE - FIRE_INSIDE))
        paint.disc(surface, origin, _SCALE * FIRE_OUTSIDE, paint.mix(paint.PANEL, paint.FIRE, 0.2), band)
        for centre in self._fires:
            paint.glow(surface, centre, 36, paint.FIRE, 90)
        paint.disc(surface, field.to_screen(START), 11, paint.FAINT, 1)
        for centre, radius in ((field.to_screen(COIN), 7), (origin, 15)):
            paint.disc(surface, centre, _SCALE * REACH, paint.mix(paint.PANEL, paint.GOLD, 0.4), 1)
            paint.coin(surface, centre, radius)
        if overlay.restart:
            field.scatter(surface, overlay.starts(self.world, 500))
        if overlay.policy is not None:
            points = field.lattice(21, 17)
            for centre, way in zip(field.to_screen(points), overlay.actions(self.world, points), strict=True):
                half = way.clip(-1, 1) * (8, -8)
                paint.arrow(surface, centre - half, centre + half, paint.FAINT, 1.5)

    def draw(self, surface: Surface, scene: Scene) -> None:
        paint.flames(surface, self._fires, 30, scene.steps)
        path = self.field.to_screen(scene.states)
        paint.trail(surface, path)
        paint.agent(surface, path[-1], 10)
        self.draw_reward(surface, scene, path[-1] - (0, 24))
        self.draw_tally(surface, scene)

    def action_for(self, scene: Scene, pressed: str | None, held: Set[str]) -> np.ndarray | None:
        way = self.held_arrows(held)
        return way if way.any() else None
