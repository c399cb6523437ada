"""What a view may draw over a world, and how it asks for the numbers."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from nightmare_envs.core.rng import SharedStream

if TYPE_CHECKING:
    from nightmare_envs.core.world import World


@dataclass(frozen=True)
class Overlay:
    policy: Any = None
    value: Any = None
    restart: bool = False

    def actions(self, world: "World", states: np.ndarray) -> np.ndarray:
        """The policy's likeliest action at each state."""
        from nightmare_envs.scoring.players import as_player  # which imports the world, as the world does this

        return as_player(self.policy, world, greedy=True, seed=0)(world.observe(states), states)

    def chances(self, world: Any) -> np.ndarray:
        """On a finite world, each action's chance in each state: a table's own, or else 1 for the likeliest."""
        mdp = world.mdp
        if isinstance(self.policy, np.ndarray | list):
            return np.asarray(self.policy, float)[mdp.observations]
        states = np.array([world.parse_state(state) for state in range(mdp.n_states)])
        return np.eye(mdp.n_actions)[self.actions(world, states)]

    def start_shares(self, world: Any) -> np.ndarray:
        """On a finite world, the chance of starting in each state."""
        if callable(world.restarts.restart):
            return np.bincount(self.starts(world, 2000)[:, 0], minlength=world.mdp.n_states)
        return world.restart_distribution

    def values(self, world: "World", states: np.ndarray) -> np.ndarray:
        observations = world.observe(states)
        values = self.value(observations) if callable(self.value) else np.asarray(self.value)[states[:, 0]]
        return np.asarray(values, float).reshape(len(states))

    @staticmethod
    def starts(world: "World", count: int) -> np.ndarray:
        """A fixed sample of the restart distribution."""
        return world.restarts.choose(None)(SharedStream(np.random.default_rng(0), count))
