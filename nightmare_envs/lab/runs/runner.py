"""The one way to do many runs: it stores each as it finishes, and redoes none that is stored."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from joblib import cpu_count

from nightmare_base.arguments import whole_number
from nightmare_envs.lab.runs import workers
from nightmare_envs.lab.runs.notices import notify, progress_bar
from nightmare_envs.lab.runs.store import DamagedRun, Record
from nightmare_envs.lab.runs.tasks import CheckpointFile, Failure, Outcome, Task

CHECKPOINT, MOST_SEEDS = "checkpoint.zip", 10_000


class RunsFailed(RuntimeError):
    """Some runs raised. All the others are stored."""


class Runner:
    """Works on `jobs` local processes, by default one for each core; or on the Dask cluster at `scheduler`.

    Its processes end when its `with` block does. With `redo` it uses nothing that is stored.
    """

    def __init__(self, jobs: int | None = None, scheduler: str | None = None, redo: bool = False) -> None:
        self._jobs = cpu_count() if jobs is None else whole_number("jobs", jobs, 1, 1024)
        self._scheduler, self._redo, self._processes = scheduler, redo, workers.Processes(self._jobs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._processes.close()

    def run(self, tasks: Sequence[Task], folder: Path, what: str = "runs", may_crash: bool = False) -> list[Outcome]:
        """An outcome for each task. Those that `may_crash` their process are never done in this one."""
        homes = [folder / "runs" / task.folder_name for task in tasks]
        outcomes: dict[int, Outcome] = {} if self._redo else _stored(homes)
        if outcomes:
            notify(f"Reusing {len(outcomes)} of {len(tasks)} {what} from {folder}. --overwrite does them again.")
        work = {n: (task, CheckpointFile(homes[n] / CHECKPOINT)) for n, task in enumerate(tasks) if n not in outcomes}
        self._prepare_checkpoints([file.path for _, file in work.values() if file.path.exists()])
        if work:
            with progress_bar(what.capitalize(), len(tasks), len(outcomes)) as advance:
                for number, outcome in self._outcomes(work, may_crash):
                    if isinstance(outcome, Record):
                        outcome.write(homes[number])
                        work[number][1].path.unlink(missing_ok=True)
                    outcomes[number] = outcome
                    advance(len(outcomes))
        return [outcomes[number] for number in range(len(tasks))]

    def add_videos(self, tasks: Sequence[Task], outcomes: Sequence[Outcome], folder: Path) -> dict[str, Failure]:
        """Give a `video.mp4` to each record whose task asks for one. Returns those that could not be made."""
        pairs = [pair for pair in zip(tasks, outcomes, strict=True) if pair[0].video]
        wanted = [(task, record) for task, record in pairs if isinstance(record, Record)]
        # A graphics driver with no display may abort its process. Worlds are drawn without one.
        may_crash = any(task.registration and not task.registration.world for task, _ in wanted)
        videos = self.run([_video_task(*pair) for pair in wanted], folder, "videos", may_crash)
        for (_, record), video in zip(wanted, videos, strict=True):
            record.files |= video.files if isinstance(video, Record) else {}
        missing = failures([task for task, _ in wanted], videos)
        for label, failure in missing.items():
            notify(f"There is no video of {label}: {failure.message}")
        return missing

    def _prepare_checkpoints(self, found: list[Path]) -> None:
        for path in found if self._redo else ():
            path.unlink()
        if found and not self._redo:
            notify(f"{len(found)} unfinished {'run goes' if len(found) == 1 else 'runs go'} on from a checkpoint.")

    def _outcomes(self, work: workers.Work, may_crash: bool) -> workers.Outcomes:
        if self._scheduler:
            return workers.on_cluster(self._scheduler, work)
        is_alone = self._jobs == 1 or len(work) == 1
        return workers.in_this_process(work) if is_alone and not may_crash else self._processes.run(work)


def stored_record(home: Path) -> Record | None:
    """The finished run in this folder, unless there is none or it is damaged."""
    try:
        return Record.read(home) if (home / "run.json").exists() else None
    except DamagedRun as error:
        notify(f"{error} It is done again.")
        return None


def failures(tasks: Sequence[Task], outcomes: Sequence[Outcome]) -> dict[str, Failure]:
    return {task.label: one for task, one in zip(tasks, outcomes, strict=True) if isinstance(one, Failure)}


def raise_failures(failed: Mapping[str, Failure], page: Path) -> None:
    if failed:
        listed = "\n".join(f"{label}: {failure.message}" for label, failure in failed.items())
        raise RunsFailed(f"Some runs failed. The rest are stored, and {page} has the tracebacks.\n{listed}")


def _stored(homes: Sequence[Path]) -> dict[int, Outcome]:
    return {number: record for number, home in enumerate(homes) if (record := stored_record(home))}


def _video_task(training: Task, record: Record) -> Task:
    model = record.files["model.zip"]
    return replace(
        training,
        label=f"video-{training.label}",
        function="nightmare_envs.lab.runs.scores:record",
        arguments={"training": training.arguments, "model_digest": hashlib.sha256(model).hexdigest()},
        extras={"model": model},
        resumable=False,
    )
