"""The numbers behind what a view draws over a world."""

import numpy as np

from nightmare_envs.core.rng import SharedStream
from nightmare_envs.core.world import World
from nightmare_envs.exact.policies import Softmax, as_table
from nightmare_envs.finite.env import STATE, FiniteMDPEnv, to_rows
from nightmare_envs.scoring.adapters import as_player
from nightmare_envs.scoring.players import Turn


class OverlayData:
    """Answers a view's questions about the policy, values and restarts that `World.overlay` was given."""

    def __init__(self, world: World) -> None:
        self.policy, self.value, self.restart = world.overlays.policy, world.overlays.value, world.overlays.restart

    def actions(self, world: World, states: np.ndarray) -> np.ndarray:
        """The policy's likeliest action at each state."""
        player, masks = as_player(self.policy, world, greedy=True, seed=0), None
        if world.has_masks and player.use_masks is not False:
            masks = world.masks(states)
            masks = masks | ~masks.any(axis=1, keepdims=True)  # a finished episode is drawn too
        return player(Turn(world.observe(states), np.arange(len(states)), np.ones(len(states), bool), masks, states))

    def probabilities(self, world: FiniteMDPEnv) -> np.ndarray:
        """Each action's probability in each state: a table's own, or else 1 for the likeliest."""
        mdp = world.mdp
        if isinstance(self.policy, np.ndarray | list | tuple | Softmax):
            table = as_table(mdp, self.policy)
            return table.probabilities[table.rows]
        return np.eye(mdp.n_actions)[self.actions(world, to_rows(np.arange(mdp.n_states)))]

    def start_shares(self, world: FiniteMDPEnv) -> np.ndarray:
        """The probability of starting in each state."""
        if callable(world.restarts.restart):
            return np.bincount(self.starts(world, 2000)[:, STATE], minlength=world.mdp.n_states)
        return world.restart_distribution

    def values(self, world: World, states: np.ndarray) -> np.ndarray:
        if callable(self.value):
            return np.asarray(self.value(world.observe(states)), float).reshape(len(states))
        values = np.asarray(self.value, float)
        if isinstance(world, FiniteMDPEnv) and values.size != world.mdp.n_states:
            raise ValueError(
                f"The overlay needs a value for each of {world.mdp.n_states} states, not shape {values.shape}. "
                "Of a plan, pass one step's: `plan.values[0]`."
            )
        return values.ravel()[states[:, STATE]]

    @staticmethod
    def starts(world: World, count: int) -> np.ndarray:
        """A fixed sample of the restart distribution."""
        return world.restarts.choose(None)(SharedStream(np.random.default_rng(0), count))
