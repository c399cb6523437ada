"""Any SB3 model on Discrete spaces as a table, which exact methods can score."""

from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces

_CHUNK = 1024


@th.no_grad()
def action_probabilities(model: Any, deterministic: bool = False) -> np.ndarray:
    """The chance that `model.predict` gives each action at each observation: shape (observations, actions)."""
    if not all(isinstance(space, spaces.Discrete) for space in (model.observation_space, model.action_space)):
        raise ValueError("A table of probabilities needs Discrete observations and actions.")
    policy = getattr(model, "policy", model)
    n_observations, n_actions = int(model.observation_space.n), int(model.action_space.n)
    parts = np.split(np.arange(n_observations), range(_CHUNK, n_observations, _CHUNK))
    if deterministic or not hasattr(policy, "get_distribution"):
        greedy = np.eye(n_actions)[np.concatenate([model.predict(part, deterministic=True)[0] for part in parts])]
        epsilon = 0.0 if deterministic else getattr(model, "exploration_rate", 0.0)
        return (1 - epsilon) * greedy + epsilon / n_actions
    policy.set_training_mode(False)
    logits = [policy.get_distribution(policy.obs_to_tensor(part)[0]).distribution.logits for part in parts]
    return th.cat(logits).double().softmax(dim=1).cpu().numpy()
