"""Prediction under action masks that the caller gives."""

from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy


@th.no_grad()
def masked_predict(policy: ActorCriticPolicy, observation: Any, masks: np.ndarray, deterministic: bool) -> np.ndarray:
    if not isinstance(policy.action_space, spaces.Discrete):
        raise ValueError(f"action_masks needs Discrete actions, not {policy.action_space}.")
    policy.set_training_mode(False)
    observations, vectorized = policy.obs_to_tensor(observation)
    distribution: Any = policy.get_distribution(observations).distribution
    allowed = th.as_tensor(np.array(masks, dtype=bool, ndmin=2), device=policy.device)
    if allowed.shape != distribution.logits.shape or not allowed.any(dim=1).all():
        raise ValueError(f"action_masks needs {policy.action_space.n} bools for each observation, at least one true.")
    logits = distribution.logits.masked_fill(~allowed, -th.inf)
    actions = logits.argmax(dim=1) if deterministic else th.multinomial(logits.softmax(dim=1), 1).squeeze(1)
    return actions.cpu().numpy() if vectorized else actions.cpu().numpy().squeeze(axis=0)
