"""Policy-gradient algorithms that stand where Stable-Baselines3's `PPO` does, on any Gymnasium env."""

from sb3_extras.algorithms.episodic_nac import EpisodicNAC
from sb3_extras.algorithms.imitation import imitate
from sb3_extras.algorithms.npg import NPG
from sb3_extras.algorithms.reinforce import REINFORCE
from sb3_extras.algorithms.trpo import TRPO
from sb3_extras.extractors import UnitBoxExtractor
from sb3_extras.loading import load_model
from sb3_extras.models.demonstrations import demonstrate
from sb3_extras.models.tables import action_probabilities
from sb3_extras.policies import ActionFeaturePolicy, GaussianMixturePolicy, LinearPolicy, TabularPolicy
from sb3_extras.rollouts.batched_env import make_batched_env
from sb3_extras.schedules import GeometricSchedule

__all__ = [
    "NPG",
    "REINFORCE",
    "TRPO",
    "ActionFeaturePolicy",
    "EpisodicNAC",
    "GaussianMixturePolicy",
    "GeometricSchedule",
    "LinearPolicy",
    "TabularPolicy",
    "UnitBoxExtractor",
    "action_probabilities",
    "demonstrate",
    "imitate",
    "load_model",
    "make_batched_env",
]
