"""Where episodes start: one mechanism for every world."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from nightmare_base.arguments import one_of, real_number
from nightmare_envs.core.rng import RandomStreams, SharedStream, draw_keys

if TYPE_CHECKING:
    from nightmare_envs.core.world import Controller, World

Sampler = Callable[[RandomStreams], np.ndarray]
"""Draws a new array with one row of state for each env."""

MAX_DRAWS = 1000


class Restarts:
    """A world's restart distribution, and the overrides of it that `reset(options=...)` asks for."""

    def __init__(self, world: "World", restart: Any, nominal_share: float) -> None:
        self.world, self.restart = world, restart
        self.nominal_share = real_number("nominal_share", nominal_share, 0, 1)
        self._default = self._starter(restart, self.nominal_share)

    def choose(self, options: Mapping[str, Any] | None) -> Sampler:
        """The sampler of playable starts for these reset options."""
        if not options:
            return self._default
        for name in options:
            one_of("reset option", name, ("restart", *self.world.start_options))
        if "restart" not in options:
            return partial(self._chosen, self.world.parse_start(options))
        if len(options) > 1:
            raise ValueError("Reset options give either a restart distribution or a chosen start, not both.")
        return self._starter(options["restart"], nominal_share=0)

    def _starter(self, restart: Any, nominal_share: float) -> Sampler:
        if isinstance(restart, str):
            sampler = getattr(self.world, one_of("restart", restart, self.world.restart_names))
            if restart == "nominal":  # always playable, and the path that most resets take
                return partial(self._dealt, sampler)
        else:
            sampler = partial(self._from_function, restart) if callable(restart) else self.world.own_restart(restart)
        return partial(self._playable, partial(self._mixed, sampler, nominal_share) if nominal_share else sampler)

    def _dealt(self, sampler: Sampler, rng: RandomStreams) -> np.ndarray:
        if not self.world.keyed:
            return sampler(rng)
        keys = draw_keys(rng)  # first, so that a seed gives the same key under every restart
        states = sampler(rng)
        self.world.deal(states, keys)
        return states

    def _playable(self, sampler: Sampler, rng: RandomStreams) -> np.ndarray:
        states = self._dealt(sampler, rng)
        for _ in range(MAX_DRAWS):
            stuck = ~self.world.playable(states)
            if not stuck.any():
                return states
            states[stuck] = self._dealt(sampler, rng.select(stuck))
        raise ValueError(f"The restart distribution gave {MAX_DRAWS} starts in a row that have no move.")

    def _chosen(self, state: np.ndarray, rng: RandomStreams) -> np.ndarray:
        states = self._dealt(lambda rng: np.tile(state, (rng.count, 1)), rng)
        if not self.world.playable(states).all():
            raise ValueError("The chosen start has no move: an episode would be over there.")
        return states

    def _mixed(self, sampler: Sampler, nominal_share: float, rng: RandomStreams) -> np.ndarray:
        other = rng.random(1)[:, 0] >= nominal_share
        states = self.world.nominal(rng)
        if other.any():
            states[other] = sampler(rng.select(other))
        return states

    def _from_function(self, function: Callable[[np.random.Generator], Any], rng: RandomStreams) -> np.ndarray:
        return np.array([self.world.parse_state(function(np.random.default_rng(key))) for key in draw_keys(rng)])


def from_list(world: "World", states: Any) -> Sampler:
    if isinstance(states, Mapping) or not isinstance(states, Iterable) or not (listed := list(states)):
        raise ValueError(f"restart must be a name, a function or a list of states, not {states!r}.")
    return partial(from_pool, np.array([world.parse_state(state) for state in listed]))


def from_pool(pool: np.ndarray, rng: RandomStreams) -> np.ndarray:
    return pool[(rng.random(1)[:, 0] * len(pool)).astype(np.intp)]


def visited_states(world: "World", controller: "Controller", episodes: int = 64, steps: int = 200) -> np.ndarray:
    """Every state in which the controller acts, in fixed episodes from the nominal start."""
    states = world.restarts.choose({"restart": "nominal"})(SharedStream(np.random.default_rng(0), episodes))
    visited: list[np.ndarray] = []
    while len(states) and len(visited) < steps:
        visited.append(states.copy())
        _, _, terminated = world.advance(states, controller(states))
        states = states[~terminated]
    return np.concatenate(visited)
