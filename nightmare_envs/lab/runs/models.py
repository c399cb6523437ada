"""From a run's settings to a model, and from a model or its file to something that `evaluate` plays quickly."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.utils import LinearSchedule

import sb3_extras
from nightmare_envs.lab.runs.presets import ALGORITHMS, Run
from nightmare_envs.scoring.players import check_fits, scored_greedily

_SCHEDULES = {"geometric": sb3_extras.GeometricSchedule, "linear": lambda start, end: LinearSchedule(start, end, 1.0)}
_DEMONSTRATIONS = 10


def spread_seed(seed: int) -> list[int]:
    """Seeds for training, for the curve and for the final score, unrelated to those of any other run."""
    return (np.random.SeedSequence(seed).generate_state(3) >> 1).tolist()


def build_model(run: Run) -> Any:
    env = sb3_extras.make_batched_env(run.env, run.n_envs, **run.env_options | run.training_options)
    policy = getattr(sb3_extras, run.policy) if run.policy in sb3_extras.policies.__all__ else run.policy
    options = {"device": "cpu", "seed": spread_seed(run.seed)[0], **decoded(run.options)}
    return resolve_name(ALGORITHMS[run.algo])(policy, env, **options)


def warm_start(model: Any, run: Run) -> int:
    """Copy the controller that the run names, if any. Returns the samples that took."""
    if run.imitate is None:
        return 0
    env: Any = gym.make(run.env, **run.env_options)
    controller, seed = env.unwrapped.controller(run.imitate), spread_seed(run.seed)[0]
    shown = sb3_extras.demonstrate(env, lambda _: controller(env.unwrapped.states)[0], _DEMONSTRATIONS, seed=seed)
    sb3_extras.imitate(model, *shown, seed=seed)
    return len(shown[1])


def decoded(options: dict[str, Any]) -> dict[str, Any]:
    """Plain data as arguments: `"geometric:0.1:0.01"` is a schedule, and a class is named `"module:Name"`."""

    def decode(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return decoded(value)
        kind, *ends = value.split(":") if isinstance(value, str) else [""]
        if kind in _SCHEDULES and len(ends) == 2:
            return _SCHEDULES[kind](*map(float, ends))
        return resolve_name(value) if kind and name.endswith(("_class", "_fn")) else value

    return {name: decode(name, value) for name, value in options.items()}


def model_bytes(model: BaseAlgorithm) -> bytes:
    model.save(buffer := io.BytesIO())
    return buffer.getvalue()


def load_policy(path: Path) -> Any:
    """The policy in any SB3 model file, whichever algorithm saved it."""
    content = io.BytesIO(path.read_bytes())
    try:
        data, weights, _ = load_from_zip_file(content, device="cpu")
        assert data
        noise = {"use_sde": True} if data.get("use_sde") else {}
        spaces_and_rate = data["observation_space"], data["action_space"], lambda _: 0.0
        policy = data["policy_class"](*spaces_and_rate, **data["policy_kwargs"] | noise)
        policy.load_state_dict(weights["policy"])
    except Exception as error:
        raise ValueError(f"{path} is not a whole Stable-Baselines3 model file ({type(error).__name__}).") from error
    return policy


def quick_form(model: Any, env: gym.Env, greedy: bool | None = None) -> Any:
    """The same policy as Tetris weights or as a table, where it is one: those play far faster than `predict`."""
    check_fits(model, env)
    policy, world = getattr(model, "policy", model), env.unwrapped
    greedy = scored_greedily(env) if greedy is None else greedy
    names = getattr(world, "feature_names", ())
    if greedy and names and isinstance(policy, sb3_extras.ActionFeaturePolicy) and policy.is_linear:
        return {name: float(policy.weights[np.equal(names, name)].sum()) for name in names}
    if isinstance(env.observation_space, spaces.Discrete) and isinstance(env.action_space, spaces.Discrete):
        return sb3_extras.action_probabilities(model, deterministic=greedy)
    return model


@contextmanager
def own_chance(seed: int) -> Iterator[None]:
    """Lets a model sample repeatably, without moving the generator that SB3's training draws from."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
