"""Steps that several experiments share."""

from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from nightmare_envs.lab.experiments.experiment import Group
from nightmare_envs.lab.reports import figures
from nightmare_envs.lab.runs.presets import preset_run
from nightmare_envs.lab.runs.runner import Task
from nightmare_envs.lab.runs.tasks import training_task


def world(name: str, **options: Any) -> Any:
    return gym.make(f"Nightmare{name}-v0", **options).unwrapped


def trainings(name: str, algo: str, seeds: range, film: bool = False, points: int = 12, **given: Any) -> list[Task]:
    """Runs on the world's presets. With `film`, the first also gives a video."""
    run = preset_run(f"Nightmare{name}-v0", algo, **given)
    return [
        training_task(replace(run, seed=seed), f"{name}-", video=film and not seed, points=points) for seed in seeds
    ]


def draw_curves(axis: Any, groups: dict[str, Group], y: str = "Return", x: str = "samples", **style: Any) -> None:
    for label, group in groups.items():
        figures.band(axis, group.curve(x).mean(axis=0), group.curve("score"), label)
    figures.finish(axis, x.capitalize(), y, log_x=True, **style)


def count_of(mask: np.ndarray) -> str:
    return f"{mask.sum()} of {mask.size} seeds"
