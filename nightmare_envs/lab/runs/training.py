"""One training run, scored from the nominal start as it goes."""

import shutil
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import configure

from nightmare_envs.lab.runs.checkpoints import REPLAY_BUFFER, Checkpoint, History
from nightmare_envs.lab.runs.curves import Curve
from nightmare_envs.lab.runs.models import build_model, spread_seed, warm_start
from nightmare_envs.lab.runs.scores import Scorer
from nightmare_envs.lab.runs.store import Record
from nightmare_envs.lab.runs.tasks import CheckpointStore
from nightmare_envs.lab.settings.names import algorithm_label
from nightmare_envs.lab.settings.run import Run

CHECKPOINT_SECONDS = 30.0
_MOST_TIME_SAVING = 0.05
_SCORE_KEY = "eval/score"


def train(
    checkpoints: CheckpointStore,
    points: int = 12,
    progress: Callable[[int], object] | None = None,
    log_folder: Path | None = None,
    keep_replay_buffer: bool = False,
    **settings: object,
) -> dict[str, object]:
    """Train `Run(**settings)`, from its checkpoint if it has one.

    The result has a curve of `points` scores, the final scores, and `model.zip`.
    """
    run = Run(**settings)  # type: ignore[arg-type]
    model, history = _start(run, Checkpoint.from_bytes(checkpoints.load()))
    assert model.env is not None
    with closing(Scorer(run)) as scorer, closing(model.env):
        if log_folder:
            if not history.steps:
                shutil.rmtree(log_folder, ignore_errors=True)  # or an earlier run's curve would show in this one
            model.set_logger(configure(str(log_folder), ["tensorboard"]))
        if history.steps < run.steps:
            training = _Training(scorer, history, points, checkpoints, progress)
            model.learn(run.steps - history.steps, callback=training, reset_num_timesteps=not history.steps)
            model.logger.close()
            if history.steps < run.steps:
                raise ValueError(f"{algorithm_label(run.algo)}.learn must call its callback, and take all its steps.")
        saved = Checkpoint.of(model, history)
        checkpoints.save(saved.to_bytes())  # before the scoring, which may fail
        final = scorer.final(model)
    return {
        "curve": {"samples": history.samples, "seconds": history.seconds, "score": history.scores},
        "samples": history.steps + history.shown,
        "shown": history.shown,
        "seconds": history.elapsed,
        "resumed_at": history.resumed_at,
        **final,
        "model.zip": saved.model,
        **({REPLAY_BUFFER: saved.replay_buffer} if keep_replay_buffer and saved.replay_buffer else {}),
    }


def log_curve(record: Record, log_folder: Path) -> None:
    """Give TensorBoard the curve of a run that left no log here, because it was reused or ran on a cluster."""
    if not log_folder.exists():
        logger, curve = configure(str(log_folder), ["tensorboard"]), record.result["curve"]
        for samples, score in zip(curve["samples"], curve["score"], strict=True):
            logger.record(_SCORE_KEY, score)
            logger.dump(samples)
        logger.close()


def _start(run: Run, checkpoint: Checkpoint | None) -> tuple[BaseAlgorithm, History]:
    if checkpoint is None:
        model = build_model(run)
        return model, History(budget=run.steps, shown=warm_start(model, run))
    history = checkpoint.history
    resumed_at = [*history.resumed_at, *[history.steps] * (history.steps < run.steps)]
    return checkpoint.restore(run), replace(history, budget=run.steps, resumed_at=resumed_at)


class _Training(Curve):
    """A curve that also saves checkpoints between updates."""

    def __init__(
        self,
        scorer: Scorer,
        history: History,
        points: int,
        checkpoints: CheckpointStore,
        progress: Callable[[int], object] | None,
    ) -> None:
        steps = scorer.run.steps
        marks = np.geomspace(steps, max(steps / 200, 1), points).round()[::-1]
        super().__init__([*marks[:-1][marks[:-1] > history.steps], steps], self._score, history)
        self._scorer, self._checkpoints, self._progress = scorer, checkpoints, progress
        self._due = time.monotonic() + CHECKPOINT_SECONDS

    def _on_rollout_start(self) -> None:
        if self.has_learned() and (began := time.monotonic()) >= self._due:
            with self.off_the_clock() as history:
                self._checkpoints.save(Checkpoint.of(self.model, history).to_bytes())
            self._due = (now := time.monotonic()) + max(CHECKPOINT_SECONDS, (now - began) / _MOST_TIME_SAVING)

    def _on_step(self) -> bool:
        if self._progress and self.n_calls % 64 == 0:
            self._progress(self.num_timesteps)
        return super()._on_step()

    def _score(self) -> float:
        run = self._scorer.run
        score = self._scorer.score(self.model, max(run.episodes // 5, 1), spread_seed(run.seed)[1], headline=True).mean
        for output in self.logger.output_formats:  # not `dump`, which would flush the algorithm's own keys early
            if writer := getattr(output, "writer", None):
                writer.add_scalar(_SCORE_KEY, score, self.model.num_timesteps + self.history.shown)
        return score
