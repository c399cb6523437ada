"""Playing any world by hand."""

import gymnasium as gym
import pygame

from nightmare_envs.core.world import World
from nightmare_envs.rendering.view import View

_IDLE_FPS = 60


def play_by_keyboard(env: gym.Env, seed: int | None = None) -> list[float]:
    """Open a window on an env made with `render_mode="rgb_array"`, until Escape. Returns each finished return."""
    world = env.unwrapped
    if not isinstance(world, World) or not isinstance(view := world.view, View):
        raise ValueError(f"{world} has no view to play in.")
    pygame.display.init()
    if pygame.display.get_driver() in ("dummy", "offscreen"):
        raise ValueError("There is no display to play on. To watch a policy, record a video instead.")
    env.reset(seed=seed)
    over = False
    returns: list[float] = []
    held: set[str] = set()
    try:
        while True:
            view.present(view.frame(world.scene), _IDLE_FPS if view.turn_based else world.metadata["render_fps"])
            pressed = _read_keys(held)
            if "escape" in pressed:
                return returns
            if "r" in pressed:
                env.reset()
                over = False
            for key in [*pressed, None] if view.turn_based else [None]:
                if not over and (action := view.action_for(world.scene, key, held)) is not None:
                    over = any(env.step(action)[2:4])
                    returns += [world.scene.score] * over
                    for pixels in view.lead_in(world.scene):
                        view.present(pixels, world.metadata["render_fps"])
    finally:
        env.close()


def _read_keys(held: set[str]) -> list[str]:
    """The keys pressed since the last call. Closing the window counts as Escape."""
    pressed = []
    for event in pygame.event.get():
        if event.type in (pygame.QUIT, pygame.WINDOWCLOSE):
            pressed.append("escape")
        elif event.type == pygame.KEYDOWN:
            pressed.append(pygame.key.name(event.key))
            held.add(pressed[-1])
        elif event.type == pygame.KEYUP:
            held.discard(pygame.key.name(event.key))
    return pressed
