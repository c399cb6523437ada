"""Finite worlds as states joined by arrows: a user's own MDP, the chain, the corridor and the two states."""

from collections.abc import Callable, Set
from functools import cached_property
from itertools import pairwise

import numpy as np
import pygame
from pygame import Surface

from nightmare_envs.core.scenes import Scene
from nightmare_envs.exact.graphs import mixture
from nightmare_envs.finite.env import STATE, FiniteMDPEnv, to_rows
from nightmare_envs.rendering import paint
from nightmare_envs.rendering.view import View

_MAX_DRAWN_STATES, _MAX_DRAWN_MOVES = 2000, 300


class GraphView(View[FiniteMDPEnv]):
    """States on a circle."""

    title, keys_help = "Finite MDP", "0 to 9: that action"
    keys: tuple[str, ...] = tuple("0123456789")

    @cached_property
    def centres(self) -> np.ndarray:
        turn = np.linspace(0, 2 * np.pi, self.world.mdp.n_states, endpoint=False)
        return (320, 222) + np.column_stack([-230 * np.cos(turn), -122 * np.sin(turn)])

    @cached_property
    def radius(self) -> float:
        gaps = np.hypot(*np.diff(self.centres, axis=0).T)
        return float(np.clip(0.33 * gaps.min(initial=1000), 2, 34))

    def label(self, state: int) -> str:
        return str(state)

    def draw_backdrop(self, surface: Surface) -> None:
        self.draw_title(surface, self.title)
        self._draw_moves(surface)
        mdp = self.world.mdp
        shown = np.arange(0, mdp.n_states, 1 + mdp.n_states // _MAX_DRAWN_STATES)
        colours = np.tile(paint.PANEL, (len(shown), 1))
        if self.overlay.value is not None:
            colours = paint.heat(self.overlay.values(self.world, to_rows(shown)))
        endings = self._endings()
        for state, colour in zip(shown.tolist(), colours.tolist(), strict=True):
            centre = self.centres[state]
            if mdp.terminal[state]:
                paint.ENDINGS[endings(state)](surface, centre, self.radius)
                continue
            paint.disc(surface, centre, self.radius, paint.mix(paint.LINE, paint.FAINT, 0.5))
            paint.disc(surface, centre, self.radius - 2, colour)
            if self.radius >= 8:
                paint.write(surface, self.label(state), centre, round(min(self.radius, 18)), paint.FAINT, align=0.5)
        if self.overlay.restart:
            paint.shares(surface, self.centres, self.overlay.start_shares(self.world), self.radius + 5)

    def draw(self, surface: Surface, scene: Scene) -> None:
        here = self.centres[scene.states[-1, STATE]]
        self.draw_past(surface, scene)
        paint.agent(surface, here, max(0.72 * self.radius, 5))
        self.draw_reward(surface, scene, here - (0, self.radius + 14))
        self.draw_tally(surface, scene)

    def draw_past(self, surface: Surface, scene: Scene) -> None:
        for state in scene.states[-4:-1, STATE]:
            paint.glow(surface, self.centres[state], 1.8 * self.radius, paint.AGENT, 110)

    def action_for(self, scene: Scene, pressed: str | None, held: Set[str]) -> int | None:
        keys = self.keys[: self.world.mdp.n_actions]
        return keys.index(pressed) if pressed in keys else None

    def _endings(self) -> Callable[[int], str]:
        """The picture for a terminal state, by what the moves into it pay."""
        mdp = self.world.mdp
        firsts, arrivals, probabilities, rewards = mdp.outcomes
        weights = probabilities * (mdp.available & ~mdp.terminal[:, None]).ravel().repeat(np.diff(firsts))
        entries = np.bincount(arrivals, weights, mdp.n_states)
        means = (np.bincount(arrivals, weights * rewards, mdp.n_states) / np.where(entries, entries, 1)).astype("f4")
        steps = rewards[(weights > 0) & ~mdp.terminal[arrivals]]
        usual, best = np.float32(np.median(steps) if len(steps) else 0), means[mdp.terminal & (entries > 0)]
        highest = float(best.max(initial=-np.inf))
        return lambda state: paint.ending(float(means[state]), float(usual), highest)

    def _draw_moves(self, surface: Surface) -> None:
        """Each arrow is as bright and thick as its probability, under the overlaid policy or the uniform one."""
        mdp, overlaid = self.world.mdp, self.overlay.policy is not None
        if mdp.transitions.nnz > _MAX_DRAWN_MOVES:
            return
        weights = mdp.available * (self.overlay.probabilities(self.world) if overlaid else 1.0)
        flows = mixture(mdp.transitions, weights / weights.sum(axis=1, keepdims=True).clip(1e-300)).toarray()
        for source, sink in np.argwhere((flows > 0.005) & ~mdp.terminal[:, None]):
            curve, flow = self._curve(source, sink), flows[source, sink]
            colour = paint.mix(paint.LINE, paint.INK if overlaid else paint.FAINT, flow)
            width = min(1 + 2.5 * flow, self.radius / 4)
            for start, end in pairwise(curve[:-2]):
                paint.stroke(surface, start, end, width, colour)
            paint.arrow(surface, curve[-4], curve[-1], colour, max(width, 1.5))

    def _curve(self, source: int, sink: int) -> np.ndarray:
        """An arc that bends to the left of its way, or a loop below the state."""
        start, end, along = self.centres[source], self.centres[sink], np.linspace(0, 1, 14)[:, None]
        if source == sink:
            turn = -0.75 + 4.6 * along
            return start + self.radius * ((0, 1.35) + 0.62 * np.hstack([np.cos(turn), np.sin(turn)]))
        way = (end - start) / np.hypot(*(end - start))
        side = np.array([way[1], -way[0]])
        start, end = (point + self.radius * (0.9 * side + sign * 0.6 * way) for point, sign in ((start, 1), (end, -1)))
        return start + along * (end - start) + side * along * (1 - along) * min(np.hypot(*(end - start)), 90)


class LineView(GraphView):
    """States in a row, with the agent's past falling away below them."""

    size = (720, 380)
    margin = 44

    @cached_property
    def centres(self) -> np.ndarray:
        x = np.linspace(self.margin, self.size[0] - self.margin, self.world.mdp.n_states)
        return np.column_stack([x, np.full(len(x), 136)])

    def draw_backdrop(self, surface: Surface) -> None:
        pygame.draw.rect(surface, paint.PANEL, (20, 220, self.size[0] - 40, 144), border_radius=10)
        paint.write(surface, "recent steps, newest on top", (self.size[0] - 32, 350), 11, paint.FAINT, align=1)
        super().draw_backdrop(surface)

    def draw_past(self, surface: Surface, scene: Scene) -> None:
        x = self.centres[scene.states[-28:, STATE], 0]
        paint.trail(surface, np.column_stack([x, 230 + 4 * np.arange(len(x))[::-1]]), width=2)
        paint.disc(surface, (x[-1], 230), 4, paint.AGENT)


class ChainView(LineView):
    title, keys, keys_help = "The chain", ("left", "down", "right"), "left, down, right: actions 0, 1, 2"


class CorridorView(LineView):
    title, keys, keys_help = (
        "Short corridor: the three states look alike",
        ("left", "right"),
        "left, right: try to move",
    )
    margin = 110

    def label(self, state: int) -> str:
        return "? \N{LEFTWARDS ARROW OVER RIGHTWARDS ARROW}" if state == 1 else "?"


class TwoStateView(LineView):
    title, keys, keys_help = "Two states: staying pays", ("down", "space"), "down: stay    space: cross"
    margin = 220

    def label(self, state: int) -> str:
        return f"+{self.world.mdp.rewards[state, 0]:g}"
