"""A warm start: fit a policy to demonstrations by maximum likelihood."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import torch as th
from gymnasium import spaces

from nightmare_base.arguments import real_number, whole_number
from sb3_extras.networks.actor import Actor
from sb3_extras.policies.softmax import MASKED


def demonstrate(
    env: gym.Env, expert: Any, episodes: int = 10, *, seed: int | None = None, max_steps: int = 10_000
) -> tuple[Any, np.ndarray]:
    """The observations and actions of an expert: an SB3 model, played greedily, or a function of the observation."""
    act: Callable[[Any], Any] = (
        (lambda observation: expert.predict(observation, deterministic=True)[0])
        if hasattr(expert, "predict")
        else expert
    )
    observations, actions = [], []
    for episode in range(episodes):
        observation, _ = env.reset(seed=None if episode else seed)
        for _ in range(max_steps):
            observations.append(observation)
            actions.append(np.asarray(act(observation))[()])
            observation, _, terminated, truncated, _ = env.step(actions[-1])
            if terminated or truncated:
                break
    if isinstance(observations[0], dict):
        return {key: np.array([one[key] for one in observations]) for key in observations[0]}, np.array(actions)
    return np.array(observations), np.array(actions)


def imitate(
    model: Any,
    observations: Any,
    actions: Any,
    *,
    updates: int = 500,
    batch_size: int = 256,
    learning_rate: float = 0.01,
    fit_std: bool = False,
    seed: int = 0,
) -> float:
    """Fit the actor of one of this package's models, or of `PPO` or `A2C`; return the mean log-likelihood.

    :param updates: Adam steps, with a learning rate that falls to zero.
    :param fit_std: Also fit a Gaussian's spread. A steady expert drives it to zero, which leaves nothing to explore.
    """
    whole_number("updates", updates, 1)
    whole_number("batch_size", batch_size, 1)
    real_number("learning_rate", learning_rate, 0)
    actor, generator = Actor(model.policy), np.random.default_rng(seed)
    log_likelihood, count = _likelihood(model, actor, observations, np.asarray(actions))
    everything = np.split(np.arange(count), range(batch_size, count, batch_size))
    with th.no_grad():
        first = th.cat([log_likelihood(rows) for rows in everything])
    if len(impossible := (~(first > MASKED / 2)).nonzero()):
        raise ValueError(f"The policy cannot play demonstration {int(impossible[0])}: it is masked out or not finite.")
    fitted = [weight for weight in actor.parameters if fit_std or weight is not getattr(model.policy, "log_std", None)]
    optimizer = th.optim.Adam(fitted, learning_rate)
    schedule = th.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, updates)
    for _ in range(updates):
        (-log_likelihood(generator.choice(count, min(batch_size, count), replace=False)).mean()).backward()
        optimizer.step()
        schedule.step()
        model.policy.zero_grad()
    with th.no_grad():
        return float(th.cat([log_likelihood(rows) for rows in everything]).mean())


def _likelihood(
    model: Any, actor: Actor, observations: Any, actions: np.ndarray
) -> tuple[Callable[[np.ndarray], th.Tensor], int]:
    """log pi(action | observation) at given rows of the demonstrations, and how many rows there are."""
    if normalizer := model.get_vec_normalize_env():
        observations = normalizer.normalize_obs(observations)
    seen, space = model.policy.obs_to_tensor(observations)[0], model.action_space
    count = len(next(iter(seen.values())) if isinstance(seen, dict) else seen)
    if not count or actions.shape != (count, *space.shape):
        raise ValueError(f"{count} observations need actions of shape {(count, *space.shape)}, not {actions.shape}.")
    if not isinstance(space, spaces.Box) and not all(space.contains(action) for action in actions):
        raise ValueError(f"Every demonstrated action must lie in {space}.")
    if model.policy.squash_output:
        actions = model.policy.scale_action(actions)
    kind = th.int64 if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) else th.float32
    played = th.as_tensor(actions, dtype=kind, device=actor.device)

    def log_likelihood(rows: np.ndarray) -> th.Tensor:
        part = {key: tensor[rows] for key, tensor in seen.items()} if isinstance(seen, dict) else seen[rows]
        return actor.law(part).log_prob(played[rows])

    return log_likelihood, count
