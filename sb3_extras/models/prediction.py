"""Prediction under action masks that the caller gives."""

import numpy as np
import torch as th
from numpy.typing import ArrayLike
from stable_baselines3.common.policies import ActorCriticPolicy

from nightmare_base.masks import checked_masks, choice_counts
from sb3_extras.networks.reference.calls import made_legal, maskable
from sb3_extras.networks.reference.distributions import Categoricals


@th.no_grad()
def within_masks(
    policy: ActorCriticPolicy,
    observation: np.ndarray | dict[str, np.ndarray],
    actions: np.ndarray,
    masks: ArrayLike,
    deterministic: bool,
) -> np.ndarray:
    """The actions that the policy predicted, with each illegal one chosen again among the legal ones."""
    counts = choice_counts(policy.action_space)
    choices = actions.reshape(-1, len(counts) or actions.size).astype(np.int64)
    legal = checked_masks(masks, policy.action_space, len(choices))
    if np.take_along_axis(legal, choices + np.cumsum([0, *counts[:-1]]), axis=1).all():
        return actions
    distribution = maskable(Categoricals.of(policy.get_distribution(policy.obs_to_tensor(observation)[0])))
    chosen = made_legal(th.as_tensor(choices, device=policy.device), distribution, legal, deterministic)
    return chosen.cpu().numpy().astype(actions.dtype).reshape(actions.shape)
