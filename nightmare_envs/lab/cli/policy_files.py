"""What `evaluate` and `record` are pointed at: a model file, a run folder, a file of weights or a controller."""

from collections.abc import Mapping
from pathlib import Path

import gymnasium as gym

from nightmare_base.observations import Statistics
from nightmare_envs.lab.runs.presets import known_id
from nightmare_envs.lab.runs.store import read_json
from nightmare_envs.scoring.adapters import env_maker, is_model_file, opened


def env_and_policy(
    env_id: str, given: str, options: Mapping[str, object], vecnormalize: Statistics
) -> tuple[gym.Env, object]:
    """A model that lies beside its `run.json` also brings the env options that it was scored with."""
    known_id(env_id)
    path, policy = Path(given), opened(given, vecnormalize)
    if is_model_file(given) and (record := (path if path.is_dir() else path.parent) / "run.json").exists():
        options = {**read_json(record)["settings"]["env_options"], **options}
    elif path.suffix.lower() == ".json" and not isinstance(policy := read_json(path), dict):
        raise ValueError(f'{path} must hold weights by feature name, such as {{"holes": -4}}.')
    return env_maker(env_id, policy, options)(), policy
