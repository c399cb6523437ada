"""A warm start: fit a policy to demonstrations by maximum likelihood."""

import numpy as np
import torch as th
from gymnasium import spaces
from numpy.typing import ArrayLike
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from nightmare_base.arguments import real_number, whole_number
from nightmare_base.observations import Observations
from sb3_extras.algorithms.persistence import PersistentModel
from sb3_extras.models.normalization import learn_statistics, normalizer_of, samples_seen
from sb3_extras.networks.backend import choose_backend
from sb3_extras.policies.softmax import MASKED
from sb3_extras.rollouts.behaviour import first_value
from sb3_extras.rollouts.storage import Steps


def imitate(
    model: OnPolicyAlgorithm,
    observations: Observations,
    actions: ArrayLike,
    *,
    updates: int = 500,
    batch_size: int = 256,
    learning_rate: float = 0.01,
    fit_std: bool = False,
    seed: int = 0,
) -> float:
    """Fit the actor of one of this package's models, or of `PPO` or `A2C`; return the mean log-likelihood.

    The observations are the env's own. A `VecNormalize` that has no statistics yet takes its first from them.

    :param updates: Adam steps, with a learning rate that falls to zero.
    :param fit_std: Also fit a Gaussian's spread. A steady expert drives it to zero, which leaves nothing to explore.
    """
    whole_number("updates", updates, 1)
    whole_number("batch_size", batch_size, 1)
    real_number("learning_rate", learning_rate, 0)
    actor, generator = choose_backend(model.policy, getattr(model, "fast", True)).actor, np.random.default_rng(seed)
    steps = _as_steps(model, observations, np.asarray(actions))
    count = len(steps.actions)

    def log_likelihoods() -> np.ndarray:
        parts = (steps.take(slice(first, first + batch_size)) for first in range(0, count, batch_size))
        return np.concatenate([actor.distribution(part).log_prob for part in parts])

    if len(impossible := np.flatnonzero(~(log_likelihoods() > MASKED / 2))):
        raise ValueError(f"The policy cannot play demonstration {impossible[0]}: it is masked out or not finite.")
    fitted = [weight for weight in actor.parameters if fit_std or weight is not getattr(model.policy, "log_std", None)]
    optimizer = th.optim.Adam(fitted, learning_rate)
    schedule, size = th.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, updates), min(batch_size, count)
    for _ in range(updates):
        shown = actor.distribution(steps.take(generator.choice(count, size, replace=False)), differentiable=True)
        for weight, gradient in actor.split(shown.gradient(np.full(size, -1 / size))):
            weight.grad = gradient
        optimizer.step()
        schedule.step()
    model.policy.zero_grad()
    return float(log_likelihoods().mean(dtype=float))


def _as_steps(model: OnPolicyAlgorithm, observations: Observations, actions: np.ndarray) -> Steps:
    """The demonstrations as the policy would see and play them."""
    if (normalizer := normalizer_of(model)) is not None and normalizer.norm_obs:
        if normalizer.training and samples_seen(normalizer) < 1:
            learn_statistics(normalizer, observations)
        observations = normalizer.normalize_obs(observations)
    tensors, space = model.policy.obs_to_tensor(observations)[0], model.action_space
    seen: Observations = (
        {key: part.cpu().numpy() for key, part in tensors.items()}
        if isinstance(tensors, dict)
        else tensors.cpu().numpy()
    )
    count = len(next(iter(seen.values())) if isinstance(seen, dict) else seen)
    shape = (count, *(space.shape or ()))
    if not count or actions.shape != shape:
        raise ValueError(f"{count} observations need actions of shape {shape}, not {actions.shape}.")
    if not isinstance(space, spaces.Box) and not all(space.contains(action) for action in actions):
        raise ValueError(f"Every demonstrated action must lie in {space}.")
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return Steps(
            seen, (actions - (first_value(space) if isinstance(model, PersistentModel) else 0)).astype(np.int64)
        )
    return Steps(
        seen, (model.policy.scale_action(actions) if model.policy.squash_output else actions).astype(np.float32)
    )
