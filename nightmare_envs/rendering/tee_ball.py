"""The arm, the tee, and the ball's flight."""

from collections.abc import Iterator, Set

import numpy as np
from pygame import Rect, Surface

from nightmare_envs.continuous import tee_ball as arm
from nightmare_envs.continuous.tee_ball import TeeBallEnv
from nightmare_envs.core.scenes import Scene
from nightmare_envs.rendering import paint
from nightmare_envs.rendering.field import Field
from nightmare_envs.rendering.view import View, to_array

_WOOD = (226, 178, 110)


class TeeBallView(View[TeeBallEnv]):
    size, keys_help, turn_based = (960, 340), "hold left or right: shoulder    hold up or down: elbow", False

    def __init__(self, world: TeeBallEnv) -> None:
        super().__init__(world)
        self.field = Field(Rect(0, 0, 960, 300), (-1.3, arm.GROUND), (10.7, arm.GROUND + 3.75))

    def draw_backdrop(self, surface: Surface) -> None:
        self.draw_title(surface, "Tee ball")
        surface.fill((24, 52, 56), (0, 300, 960, 40))
        surface.fill((70, 150, 120), (0, 300, 960, 2))
        for metres in range(1, 11):
            x = self.field.to_screen((arm.BALL[0] + metres, 0))[0]
            surface.fill(paint.FAINT, (x, 300, 1, 7))
            paint.write(surface, f"{metres} m", (x, 319), 12, paint.FAINT, align=0.5)
        for top, width, colour in (((0, 0), 10, paint.LINE), (arm.BALL, 4, paint.FAINT)):
            paint.stroke(surface, self.field.to_screen(top), self.field.to_screen((top[0], arm.GROUND)), width, colour)
        if self.overlay.restart:
            self.field.scatter(surface, _joints(self.overlay.starts(self.world, 300))[:, 2])

    def draw(self, surface: Surface, scene: Scene, flown: float = 1.0) -> None:
        joints, state = self.field.to_screen(_joints(scene.states)), scene.states[-1]
        paint.trail(surface, joints[:, 2], width=2)
        shoulder, elbow, tip = joints[-1]
        paint.stroke(surface, shoulder, elbow, 9, paint.AGENT)
        paint.stroke(surface, elbow, tip, 7, _WOOD)
        paint.disc(surface, tip, 4, _WOOD)
        paint.disc(surface, elbow, 6, paint.INK)
        paint.agent(surface, shoulder, 12)
        flight = self.field.to_screen(_flight(state, flown))
        for point in flight[:-1]:
            paint.disc(surface, point, 1.5, paint.GOLD)
        paint.coin(surface, flight[-1], 5)
        if scene.terminated and flown == 1:
            verdict = f"missed by {100 * state[arm.GAP]:.0f} cm" if state[arm.GAP] else f"{scene.reward:.2f} m"
            paint.write(surface, verdict, (480, 70), 22, paint.FIRE if state[arm.GAP] else paint.GOLD, 0.5, bold=True)
        self._draw_overlays(surface, scene, (shoulder, elbow))
        self.draw_tally(surface, scene)

    def lead_in(self, scene: Scene) -> Iterator[np.ndarray]:
        state = scene.states[-1]
        count = 0 if state[arm.GAP] else round(arm.flight_time(state[arm.BALL_UP]) * self.world.metadata["render_fps"])
        for flown in np.linspace(0, 1, count, endpoint=False):
            self.draw(surface := self.backdrop.copy(), scene, flown)
            yield to_array(surface)

    def action_for(self, scene: Scene, pressed: str | None, held: Set[str]) -> np.ndarray | None:
        torques = self.held_arrows(held)
        return torques if torques.any() or scene.steps else None  # the clock starts with the first key

    def _draw_overlays(self, surface: Surface, scene: Scene, joints: tuple[np.ndarray, ...]) -> None:
        if self.overlay.value is not None:
            paint.write(surface, f"value {self.overlay.values(self.world, scene.states[-1:])[0]:.2f}", (20, 52), 14)
        if self.overlay.policy is not None:
            for joint, torque in zip(joints, self.overlay.actions(self.world, scene.states[-1:])[0], strict=True):
                paint.arrow(surface, joint + (0, 20), joint + (26 * np.clip(torque, -1, 1), 20), paint.INK)


def _joints(states: np.ndarray) -> np.ndarray:
    """Shoulder, elbow and the bat's tip for each state: shape (states, 3, 2)."""
    angles = states[:, :2].cumsum(axis=1)
    return np.pad(
        arm.LINK * np.stack([np.cos(angles), np.sin(angles)], axis=-1).cumsum(axis=1), ((0, 0), (1, 0), (0, 0))
    )


def _flight(state: np.ndarray, flown: float) -> np.ndarray:
    if state[arm.GAP]:
        return np.array([arm.BALL])
    times = np.linspace(0, flown * arm.flight_time(state[arm.BALL_UP]), 2 + round(28 * flown))[:, None]
    return arm.BALL + times * state[arm.BALL_RIGHT :] - times**2 * (0, arm.GRAVITY / 2)
