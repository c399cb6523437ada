"""Where episodes start: one mechanism for every world."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from nightmare_envs.arguments import one_of, real_number
from nightmare_envs.dice import Dice, GeneratorDice, roll_keys

if TYPE_CHECKING:
    from nightmare_envs.world import Controller, World

Sampler = Callable[[Dice], np.ndarray]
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

    def _dealt(self, sampler: Sampler, dice: Dice) -> np.ndarray:
        if not self.world.keyed:
            return sampler(dice)
        keys = roll_keys(dice)  # first, so that a seed gives the same key under every restart
        states = sampler(dice)
        self.world.deal(states, keys)
        return states

    def _playable(self, sampler: Sampler, dice: Dice) -> np.ndarray:
        states = self._dealt(sampler, dice)
        for _ in range(MAX_DRAWS):
            stuck = ~self.world.playable(states)
            if not stuck.any():
                return states
            states[stuck] = self._dealt(sampler, dice.only(stuck))
        raise ValueError(f"The restart distribution gave {MAX_DRAWS} starts in a row that have no move.")

    def _chosen(self, state: np.ndarray, dice: Dice) -> np.ndarray:
        states = self._dealt(lambda dice: np.tile(state, (dice.count, 1)), dice)
        if not self.world.playable(states).all():
            raise ValueError("The chosen start has no move: an episode would be over there.")
        return states

    def _mixed(self, sampler: Sampler, nominal_share: float, dice: Dice) -> np.ndarray:
        other = dice.roll(1)[:, 0] >= nominal_share
        states = self.world.nominal(dice)
        if other.any():
            states[other] = sampler(dice.only(other))
        return states

    def _from_function(self, function: Callable[[np.random.Generator], Any], dice: Dice) -> np.ndarray:
        return np.array([self.world.parse_state(function(np.random.default_rng(key))) for key in roll_keys(dice)])


def from_list(world: "World", states: Any) -> Sampler:
    if isinstance(states, Mapping) or not isinstance(states, Iterable) or not (listed := list(states)):
        raise ValueError(f"restart must be a name, a function or a list of states, not {states!r}.")
    return partial(from_pool, np.array([world.parse_state(state) for state in listed]))


def from_pool(pool: np.ndarray, dice: Dice) -> np.ndarray:
    return pool[(dice.roll(1)[:, 0] * len(pool)).astype(np.intp)]


def visited_states(world: "World", controller: "Controller", episodes: int = 64, steps: int = 200) -> np.ndarray:
    """Every state in which the controller acts, in fixed episodes from the nominal start."""
    states = world.restarts.choose({"restart": "nominal"})(GeneratorDice(np.random.default_rng(0), episodes))
    visited: list[np.ndarray] = []
    while len(states) and len(visited) < steps:
        visited.append(states.copy())
        _, _, terminated = world.advance(states, controller(states))
        states = states[~terminated]
    return np.concatenate(visited)
