"""From a run's settings to its model."""

import io
from pkgutil import resolve_name
from typing import cast

import gymnasium as gym
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

import sb3_extras
from nightmare_envs.core.world import World
from nightmare_envs.lab.runs.options import decoded
from nightmare_envs.lab.runs.presets import ALGORITHMS, Run

_DEMONSTRATIONS = 10


def spread_seed(seed: int) -> list[int]:
    """Seeds for training, for the curve and for the final score, unrelated to those of any other run."""
    return (np.random.SeedSequence(seed).generate_state(3) >> 1).tolist()


def build_model(run: Run) -> OnPolicyAlgorithm:
    env = sb3_extras.make_batched_env(run.env, run.n_envs, **run.env_options | run.training_options)
    policy = getattr(sb3_extras, run.policy) if run.policy in sb3_extras.policies.__all__ else run.policy
    options = {"device": "cpu", "seed": spread_seed(run.seed)[0], **decoded(run.options)}
    return resolve_name(ALGORITHMS[run.algo])(policy, env, **options)


def warm_start(model: OnPolicyAlgorithm, run: Run) -> int:
    """Copy the controller that the run names, if any. Returns the samples that took."""
    if run.imitate is None:
        return 0
    env = gym.make(run.env, **run.env_options)
    world = cast(World, env.unwrapped)
    controller, seed = world.controller(run.imitate), spread_seed(run.seed)[0]
    shown = sb3_extras.demonstrate(env, lambda _: controller(world.states)[0], _DEMONSTRATIONS, seed=seed)
    sb3_extras.imitate(model, *shown, seed=seed)
    return len(shown[1])


def model_bytes(model: BaseAlgorithm) -> bytes:
    model.save(buffer := io.BytesIO())
    return buffer.getvalue()
