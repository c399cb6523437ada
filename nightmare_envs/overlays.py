"""What a view may draw over a world, and how it asks for the numbers."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from nightmare_envs.dice import GeneratorDice

if TYPE_CHECKING:
    from nightmare_envs.world import World


@dataclass(frozen=True)
class Overlay:
    policy: Any = None
    value: Any = None
    restart: bool = False

    def actions(self, world: "World", states: np.ndarray) -> np.ndarray:
        """The policy's likeliest action at each state."""
        from nightmare_envs.players import as_player  # which imports the world, as the world does this

        return as_player(self.policy, world, greedy=True, seed=0)(world.observe(states), states)

    def values(self, world: "World", states: np.ndarray) -> np.ndarray:
        observations = world.observe(states)
        values = self.value(observations) if callable(self.value) else np.asarray(self.value)[observations]
        return np.asarray(values, float).reshape(len(states))

    @staticmethod
    def starts(world: "World", count: int) -> np.ndarray:
        """A fixed sample of the restart distribution."""
        return world.restarts.choose(None)(GeneratorDice(np.random.default_rng(0), count))
