"""A training run as a task for the runner, without loading torch."""

from dataclasses import asdict

from nightmare_envs.lab.runs.presets import Run
from nightmare_envs.lab.runs.runner import Task


def training_task(run: Run, prefix: str = "", **extra: object) -> Task:
    return Task(f"{prefix}{run.algo}-seed{run.seed}", "nightmare_envs.lab.runs.training:train", asdict(run) | extra)
