"""The settings of a run, and tuned ones for each world."""

import tomllib
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module, resources
from typing import Any

import gymnasium as gym

from nightmare_base.arguments import one_of, whole_number

ALGORITHMS = {
    "reinforce": "sb3_extras:REINFORCE",
    "npg": "sb3_extras:NPG",
    "trpo": "sb3_extras:TRPO",
    "enac": "sb3_extras:EpisodicNAC",
    "ppo": "stable_baselines3:PPO",
    "a2c": "stable_baselines3:A2C",
}
_RELATIVES = {"trpo": "npg"}
_BATCH_SIZES = ("n_steps", "n_episodes")


@dataclass(frozen=True)
class Run:
    """Everything that decides a run's result, as plain data.

    `env_options` make the world, for training and scoring alike; `training_options` apply to training only.
    `options` go to the algorithm, and `imitate` names a controller to copy first.
    """

    env: str
    algo: str
    seed: int = 0
    steps: int = 100_000
    n_envs: int = 1
    policy: str = "MlpPolicy"
    episodes: int = 100
    imitate: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    env_options: dict[str, Any] = field(default_factory=dict)
    training_options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        whole_number("seed", self.seed, 0)
        for name in ("steps", "n_envs", "episodes"):
            whole_number(name, getattr(self, name), 1)


def algorithm_name(algo: str) -> str:
    return ALGORITHMS.get(algo, algo).rpartition(":")[2]


def known_id(env: str) -> str:
    """A registered id, or `module:Id`, whose module registers it."""
    module, _, name = env.rpartition(":")
    if module:
        import_module(module)
    gym.spec(name)
    return env


def preset_run(env: str, algo: str, preset: str | None = None, **given: Any) -> Run:
    """The world's preset, then the algorithm's part of it, then a named one, then what is `given` and not None."""
    world = _presets().get(known_id(env).rpartition(":")[2], {})
    algo = one_of("algorithm", algo, ALGORITHMS)
    layers = [{name: value for name, value in world.items() if name not in (*ALGORITHMS, "presets")}]
    layers.append(world.get(algo) or world.get(_RELATIVES.get(algo), {}))
    if preset is not None:
        layers.append(world["presets"][one_of(f"preset for {env}", preset, world.get("presets", ()))])
    settings: dict[str, Any] = {}
    for layer in layers:
        settings = _merged(settings, layer)
    # A world that the user has chosen is also the one to train in. A preset's easier world works only as a whole.
    if settings.get("training_options", {}).keys() & (given.get("env_options") or ()):
        del settings["training_options"]
    return Run(env, algo, **_merged(settings, {name: value for name, value in given.items() if value is not None}))


def _merged(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    if any(name in above for name in _BATCH_SIZES):  # one way of sizing a batch replaces the other
        below = {name: value for name, value in below.items() if name not in _BATCH_SIZES}
    nested = {
        k: _merged(below[k], v) for k, v in above.items() if isinstance(v, dict) and isinstance(below.get(k), dict)
    }
    return below | above | nested


@cache
def _presets() -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath("presets.toml").read_text("utf-8"))
