"""The randomness that torch policies draw: from the global generator, and gSDE's exploration matrices."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch as th
from stable_baselines3.common.distributions import StateDependentNoiseDistribution


@contextmanager
def seeded_torch(generator: np.random.Generator, device: th.device) -> Iterator[None]:
    """Seed torch's global generator from `generator`, and afterwards put it back as it was."""
    source = th.cuda.default_generators[device.index or 0] if device.type == "cuda" else th.default_generator
    state = source.get_state()
    source.manual_seed(generator.bit_generator.random_raw())
    try:
        yield
    finally:
        source.set_state(state)


def state_dependent_noise(policy: object) -> StateDependentNoiseDistribution | None:
    """The gSDE distribution of an on-policy or an off-policy actor."""
    found = getattr(getattr(policy, "actor", policy), "action_dist", None) or getattr(policy, "action_dist", None)
    return found if isinstance(found, StateDependentNoiseDistribution) else None


@th.no_grad()
def resample_noise(policy: th.nn.Module, envs: np.ndarray) -> None:
    """New gSDE matrices for the envs that `envs` marks. The others keep theirs."""
    noise = state_dependent_noise(policy)
    kept = None if noise is None or envs.all() else noise.exploration_matrices
    policy.reset_noise(len(envs))  # type: ignore[operator]
    if noise is not None and kept is not None and len(kept) == len(envs):
        marked = th.as_tensor(envs, device=kept.device)[:, None, None]
        noise.exploration_matrices = th.where(marked, noise.exploration_matrices, kept)
