"""Training one model, and going on with it."""

import shutil
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Unpack

from stable_baselines3.common.base_class import BaseAlgorithm

from nightmare_envs.lab.reports import plots
from nightmare_envs.lab.reports.facts import describe_runs
from nightmare_envs.lab.reports.page import Page, Section
from nightmare_envs.lab.reports.results import Group, Results, curve_rows, run_rows
from nightmare_envs.lab.runs.checkpoints import REPLAY_BUFFER, Checkpoint
from nightmare_envs.lab.runs.folders import Out, claimed, file_name, folder_for
from nightmare_envs.lab.runs.notices import notify, progress_bar
from nightmare_envs.lab.runs.planning import fitted, plan
from nightmare_envs.lab.runs.runner import stored_record
from nightmare_envs.lab.runs.store import DamagedRun, Data, Record
from nightmare_envs.lab.runs.tasks import CheckpointFile, Task
from nightmare_envs.lab.runs.training import log_curve
from nightmare_envs.lab.settings.learners import Learner, Settings, describe
from nightmare_envs.lab.settings.names import GivenEnv, env_name
from nightmare_envs.lab.settings.run import Named, Run


@dataclass(frozen=True, repr=False)
class Training:
    """What `train` left in `folder`. A notebook shows its score and its curve."""

    folder: Path
    learner: Learner
    record: Record

    @property
    def model_file(self) -> Path:
        """`evaluate` and `record_video` take it."""
        return self.folder / "model.zip"

    @property
    def score(self) -> float:
        return self.record.result["score"]

    @property
    def rows(self) -> list[Data]:
        """One row of final results, as `pandas.DataFrame` takes it."""
        return run_rows(self._results)

    @property
    def curves(self) -> list[Data]:
        """A row for each point of the curve."""
        return curve_rows(self._results)

    def load(self) -> BaseAlgorithm:
        """The model, in an env like the one that it was trained in."""
        return Checkpoint.of_finished(self.record).restore(self.learner.run)

    def __repr__(self) -> str:
        result = self.record.result
        return f"{result['summary']}, after {result['samples']:,} samples in {result['seconds']:.1f} s"

    def _repr_html_(self) -> str:
        run = self.learner.run
        curve = replace(plots.curves(self._results, describe_runs([run], 1).facts), caption=f"Model: {self.model_file}")
        title = f"{self.learner.label} on {env_name(run.env)}"
        return Page(title, "", [Section("Learning", media=[curve])], repr(self)).html(inline=True)

    @property
    def _results(self) -> Results:
        return [(self.learner, Group([self.record]))]


def train(
    env: GivenEnv,
    algo: Named = "npg",
    *,
    tensorboard: bool = False,
    out: Out = None,
    overwrite: bool = False,
    **settings: Unpack[Settings],
) -> Training:
    """Train one model. With more `steps` than before, it goes on. The arguments are those of `nightmare train`.

    :param env: An id, `"module:Id"`, or an env's class or function.
    :param algo: A name, `"module:Class"`, or a class.
    :param settings: See `Settings`.
    """
    _, (asked,), (learner,) = plan(env, [algo], {}, settings)
    name = f"{learner.label} {describe(settings.get('options') or {})}".strip()
    task, job = Task.training(name, asked), {"command": "train", **asked.settings}
    key = task.key_with(asked.settings | {"steps": None})
    with claimed(_folder(out, learner, job, key), job, overwrite, may_differ=["steps"]) as folder:
        logs = folder / "tensorboard" / file_name(task.label) if tensorboard else None
        start = _start(folder, key, asked, overwrite)
        if isinstance(start, Checkpoint):
            learner = learner if start.history.has_learned else fitted(learner, spent=start.history.steps)
            notify(f"Going on from {start.history.steps:,} samples, in {folder}. --overwrite starts anew.")
            _checkpoint_file(folder, key).save(start.to_bytes())
        record = start if isinstance(start, Record) else _train(folder, learner.run, key, logs)
        if logs:
            log_curve(record, logs)
    return Training(folder, learner, record)


def _folder(out: Out, learner: Learner, job: Data, key: str) -> Path:
    """The default is shared by every budget, so that a larger one goes on. A smaller one gets its own."""
    name = f"train-{env_name(learner.run.env)}-{learner.label.lower()}"
    shared = folder_for(out, name, job | {"steps": None})
    own = folder_for(out, name, job)
    return own if own.exists() or _is_beyond(shared, key, job["steps"]) else shared


def _is_beyond(folder: Path, key: str, steps: int) -> bool:
    """Whether the folder has this run with more than this budget, and not with this one."""
    try:
        record = Record.read(folder)
        if record.key == key and record.settings["steps"] >= steps:
            return bool(record.settings["steps"] > steps)
    except DamagedRun:
        pass
    checkpoint = Checkpoint.from_bytes(_checkpoint_file(folder, key).load())
    return checkpoint is not None and checkpoint.history.budget > steps and checkpoint.history.steps >= steps


def _checkpoint_file(folder: Path, key: str) -> CheckpointFile:
    return CheckpointFile(folder / f"checkpoint-{key}.zip")


def _start(folder: Path, key: str, run: Run, overwrite: bool) -> Record | Checkpoint | None:
    """The stored run if it is the one asked for; or else the checkpoint to go on from, which may be that run's end."""
    file = _checkpoint_file(folder, key)
    if overwrite:
        file.path.unlink(missing_ok=True)
        return None
    if _is_beyond(folder, key, run.steps):
        raise FileExistsError(f"{folder} has this run with more --steps. Give another --out, or --overwrite.")
    record, checkpoint = stored_record(folder), Checkpoint.from_bytes(file.load())
    if record is None:
        return checkpoint
    if record.key != key:
        notify(f"The run in {folder} is of other code or another release, so it is not used.")
        return checkpoint
    finished = Checkpoint.of_finished(record)
    if finished.history.steps < run.steps:
        return checkpoint or finished
    notify(f"Reusing the finished run in {folder}. --overwrite does it again.")
    return record


def _train(folder: Path, run: Run, key: str, logs: Path | None) -> Record:
    task, file = Task.training("", run), _checkpoint_file(folder, key)
    with task.prepared(), progress_bar("Samples", run.steps) as advance:
        extras = {"progress": advance, "log_folder": logs, "keep_replay_buffer": True}
        try:
            record = replace(replace(task, extras=extras).call(file), key=key)
        except BaseException:
            if file.path.exists():
                notify(f"The model so far is in {file.path}, and the same command goes on from there.")
            raise
        advance(run.steps)
    _set_aside(folder)
    record.write(folder)
    file.path.unlink()
    return record


def _set_aside(folder: Path) -> None:
    """Keep the model that is about to be replaced: more training may make a worse one."""
    if (folder / "model.zip").exists():
        place = next(path for number in count(1) if not (path := folder / "earlier" / str(number)).exists())
        place.mkdir(parents=True)
        for name in ("run.json", "model.zip", REPLAY_BUFFER):
            if (folder / name).exists():
                shutil.copy2(folder / name, place)
        notify(f"The earlier model is kept in {place}.")
