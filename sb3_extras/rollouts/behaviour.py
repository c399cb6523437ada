"""What a rollout asks of the policy that it follows, and how that policy's actions reach the env."""

from typing import Protocol

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy

from nightmare_base.observations import Observations
from sb3_extras.rollouts.storage import Steps


class Behaviour(Protocol):
    def sample(
        self, observations: Observations, masks: np.ndarray | None, generator: np.random.Generator
    ) -> np.ndarray: ...

    def resample_noise(self, envs: np.ndarray, generator: np.random.Generator) -> None:
        """New gSDE noise for the envs that are marked."""

    def values(self, observations: Observations) -> np.ndarray: ...

    def bootstrap_values(self, observations: Observations) -> np.ndarray: ...

    def log_probs(self, steps: Steps) -> np.ndarray: ...


def first_value(space: spaces.Space) -> np.ndarray:
    """Where a space's numbering starts. Policies count from 0."""
    return np.asarray(space.start if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) else 0)


def env_actions(policy: BasePolicy, actions: np.ndarray) -> np.ndarray:
    """A policy's sampled actions, as members of the action space."""
    space = policy.action_space
    if isinstance(space, spaces.Box):
        return policy.unscale_action(actions) if policy.squash_output else actions.clip(space.low, space.high)
    start = getattr(space, "start", 0)
    return actions + start if np.count_nonzero(start) else actions


def check_observations_count_from_zero(space: spaces.Space) -> None:
    for part in space.values() if isinstance(space, spaces.Dict) else [space]:
        if first_value(part).any():
            raise ValueError(
                f"SB3's policies read discrete observations as counting from 0, and {part} does not. Subtract its "
                "start with gymnasium.wrappers.TransformObservation."
            )
