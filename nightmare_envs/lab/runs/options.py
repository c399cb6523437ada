"""An algorithm's options, from the plain data in which runs store them."""

import copy
from collections.abc import Mapping
from pkgutil import resolve_name

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.noise import ActionNoise, NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.utils import LinearSchedule

import sb3_extras
from nightmare_base.arguments import one_of
from nightmare_envs.lab.settings.run import Options

_SCHEDULES = {"geometric": sb3_extras.GeometricSchedule, "linear": lambda start, end: LinearSchedule(start, end, 1.0)}
_NOISES = {"normal": NormalActionNoise, "ornstein-uhlenbeck": OrnsteinUhlenbeckActionNoise}


def decoded(options: Mapping[str, object], actions: spaces.Space) -> Options:
    """Plain data as arguments: `"geometric:0.1:0.01"` is a schedule, and a class is named `"module:Name"`."""
    return {name: _decoded(name, value, actions) for name, value in options.items()}


def _decoded(name: str, value: object, actions: spaces.Space) -> object:
    if isinstance(value, dict):
        return decoded(value, actions)
    if name == "train_freq" and isinstance(value, list):
        return tuple(value)
    if not isinstance(value, str):
        return copy.deepcopy(value)  # a noise process has state, which runs must not share
    kind, *numbers = value.lower().split(":")
    if kind in _SCHEDULES and numbers:
        if len(numbers) != 2:
            raise ValueError(f"A schedule is written {kind}:START:END, not {value!r}.")
        return _SCHEDULES[kind](*map(float, numbers))
    if name == "action_noise" and numbers:
        return _noise(kind, float(numbers[0]), actions.shape or ())
    value = f"torch.{value}" if str(name).endswith("_fn") and value.startswith("nn.") else value
    return resolve_name(value) if str(name).endswith(("_class", "_fn")) else value


def _noise(kind: str, deviation: float, shape: tuple[int, ...]) -> ActionNoise:
    return _NOISES[one_of("action noise", kind, _NOISES)](np.zeros(shape), np.full(shape, deviation))
