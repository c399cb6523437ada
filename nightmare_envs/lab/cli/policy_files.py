"""What `evaluate` and `record` are pointed at: a model file, a run folder, a file of weights or a controller."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym

from nightmare_envs.lab.runs.presets import known_id
from nightmare_envs.lab.runs.store import read_json


@contextmanager
def opened(
    env_id: str, subject: str, options: dict[str, Any], greedy: bool | None, seed: int
) -> Iterator[tuple[gym.Env, Any]]:
    """The env and the policy. A model that lies beside its `run.json` brings the env options that it was made for."""
    path = Path(subject, "model.zip") if Path(subject, "model.zip").exists() else Path(subject)
    if path.suffix.lower() == ".zip":
        from nightmare_envs.lab.runs.models import load_policy, own_chance, quick_form

        model, record = load_policy(path), path.with_name("run.json")
        env = gym.make(
            known_id(env_id), **(read_json(record)["settings"]["env_options"] if record.exists() else {}) | options
        )
        with own_chance(seed):
            yield env, quick_form(model, env, greedy)
    elif path.suffix.lower() == ".json":
        if not isinstance(weights := read_json(path), dict):
            raise ValueError(f'{path} must hold weights by feature name, such as {{"holes": -4}}.')
        yield gym.make(known_id(env_id), **options), weights
    else:
        yield gym.make(known_id(env_id), **options), subject
