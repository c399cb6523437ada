"""One training run, scored from the nominal start as it goes."""

import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from nightmare_envs.lab.runs.models import build_model, model_bytes, spread_seed, warm_start
from nightmare_envs.lab.runs.presets import Run
from nightmare_envs.scoring.adapters import as_player, scored_greedily
from nightmare_envs.scoring.evaluation import Evaluation, evaluate
from nightmare_envs.scoring.video import record_video
from nightmare_envs.scoring.wrappers import bare_world, time_limit

_VIDEO_SECONDS = 20


class Checkpoints(BaseCallback):
    """Calls `measure` at each of `marks` samples, keeps that off the clock, and stops training at the last mark.

    `seconds` is processor time, so runs that share a machine do not slow each other's clocks.
    """

    def __init__(
        self, marks: Iterable[float], measure: Callable[[], object], progress: Callable[[int], None] | None = None
    ) -> None:
        super().__init__()
        self.marks, self.measure, self.progress = list(marks), measure, progress
        self.samples: list[int] = []
        self.seconds: list[float] = []
        self.measured: list[object] = []

    def _on_training_start(self) -> None:
        self._started = time.process_time()

    def _on_step(self) -> bool:
        while len(self.samples) < len(self.marks) - 1 and self.num_timesteps >= self.marks[len(self.samples)]:
            self._take()
        if self.progress and self.n_calls % 64 == 0:
            self.progress(self.num_timesteps)
        return self.num_timesteps <= self.marks[-1]

    def _on_training_end(self) -> None:
        while len(self.samples) < len(self.marks):
            self._take()

    def _take(self) -> None:
        paused = time.process_time()
        self.samples.append(self.model.num_timesteps)
        self.seconds.append(paused - self._started)
        self.measured.append(self.measure())
        self._started += time.process_time() - paused


def score(model: BaseAlgorithm, run: Run, episodes: int, seed: int) -> Evaluation:
    return evaluate(run.env, model, episodes, seed=seed, **run.env_options)


def video_of(model: BaseAlgorithm, run: Run, seconds: int = _VIDEO_SECONDS) -> bytes:
    seed = spread_seed(run.seed)[2]
    with (
        closing(gym.make(run.env, render_mode="rgb_array", **run.env_options)) as env,
        tempfile.TemporaryDirectory() as folder,
    ):
        if (world := bare_world(env)) and world.videos_show_policy:
            table = None if world.has_masks else as_player(model, env, scored_greedily(env), seed).as_table()
            world.overlay(policy=model if table is None else table)
        steps = round(seconds * env.metadata.get("render_fps", 30))
        return record_video(env, model, Path(folder, "video.mp4"), seed=seed, max_steps=steps).read_bytes()


def train(
    points: int = 12, video: bool = False, progress: Callable[[int], None] | None = None, **settings: Any
) -> dict[str, object]:
    """Train `Run(**settings)`. The result has a curve of `points` scores, the final score, and `model.zip`."""
    run = Run(**settings)
    model, (_, curve_seed, final_seed) = build_model(run), spread_seed(run.seed)
    shown = warm_start(model, run)
    marks = np.geomspace(run.steps, max(run.steps / 200, 1), points).round()[::-1]
    curve = Checkpoints(marks, lambda: score(model, run, max(run.episodes // 5, 1), curve_seed).mean, progress)
    model.learn(run.steps, curve)
    final = score(model, run, run.episodes, final_seed)
    return {
        "curve": {"samples": np.add(curve.samples, shown), "seconds": curve.seconds, "score": curve.measured},
        "samples": model.num_timesteps + shown,
        "seconds": curve.seconds[-1],
        "score": final.mean,
        "capped": final.capped.mean(),
        "greedy": final.greedy,
        "summary": str(final),
        **_particulars(model, run, final_seed),
        "model.zip": model_bytes(model),
        **({"video.mp4": video_of(model, run)} if video else {}),
    }


def _particulars(model: BaseAlgorithm, run: Run, seed: int) -> dict[str, object]:
    """What only some worlds can say of a policy."""
    with closing(gym.make(run.env, **run.env_options)) as env:
        if (world := bare_world(env)) is None:
            return {}
        return world.measure(as_player(model, env, scored_greedily(env), seed), time_limit(env), seed)
