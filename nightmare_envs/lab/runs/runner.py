"""The one way to do many runs: in local processes or on a Dask cluster, storing each as it finishes."""

import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from joblib import Parallel, cpu_count, delayed
from joblib.externals.loky import BrokenProcessPool
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn
from threadpoolctl import threadpool_limits

from nightmare_base.arguments import whole_number
from nightmare_envs.core.threads import limited_to
from nightmare_envs.lab.runs.store import Record, fingerprint

_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Task:
    """A call of the function `module:name`, which returns a dict of numbers, text and files as bytes."""

    label: str
    function: str
    arguments: dict[str, Any]

    @classmethod
    def of(cls, label: str, function: Callable[..., dict[str, Any]], /, **arguments: Any) -> "Task":
        return cls(label, f"{function.__module__}:{function.__name__}", arguments)

    @property
    def folder_name(self) -> str:
        """Any change of settings, or of release, gives another folder, so stale results are never used."""
        return f"{self.label}-{fingerprint([self.function, self.arguments, version('nightmare-envs')])}"


class RunsFailed(RuntimeError):
    """Some runs raised. All the others are stored."""


@dataclass(frozen=True)
class Runner:
    """`jobs` local processes, by default one for each core; or the Dask cluster at `scheduler`."""

    jobs: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None:
            whole_number("jobs", self.jobs, 1, 1024)

    def run(self, tasks: Sequence[Task], folder: Path) -> list[Record | str]:
        """For each task its record, or the text of its error. Tasks already stored in the folder are not redone."""
        homes = [folder / "runs" / task.folder_name for task in tasks]
        outcomes: dict[int, Record | str] = {
            number: Record.read(home) for number, home in enumerate(homes) if (home / "run.json").exists()
        }
        waiting = {number: task for number, task in enumerate(tasks) if number not in outcomes}
        with progress_bar("Runs", len(tasks), len(outcomes)) as advance:
            for number, outcome in (self._on_cluster if self.scheduler else self._locally)(waiting) if waiting else ():
                if isinstance(outcome, Record):
                    outcome.write(homes[number])
                outcomes[number] = outcome
                advance(len(outcomes))
        return [outcomes[number] for number in range(len(tasks))]

    def _locally(self, tasks: dict[int, Task]) -> Iterator[tuple[int, Record | str]]:
        pool = Parallel(min(self.jobs or cpu_count(), len(tasks)), return_as="generator_unordered", batch_size=1)
        try:
            yield from pool(delayed(_perform)(*numbered) for numbered in tasks.items())
        except BrokenProcessPool:
            raise RunsFailed("A worker was killed, perhaps for memory. The same command finishes the rest.") from None

    def _on_cluster(self, tasks: dict[int, Task]) -> Iterator[tuple[int, Record | str]]:
        try:
            from distributed import Client, as_completed
        except ImportError:
            raise ImportError("--scheduler needs Dask: install nightmare-envs with its `cluster` extra.") from None
        with Client(self.scheduler, timeout=10) as client:
            futures = {client.submit(_perform, *numbered, pure=False): numbered[0] for numbered in tasks.items()}
            for future in as_completed(futures):
                error = future.exception()
                yield (futures[future], f"{type(error).__name__}: {error}") if error else future.result()
                future.release()  # or the loss of its worker would have it done again


def failures(tasks: Sequence[Task], outcomes: Sequence[Record | str]) -> dict[str, str]:
    return {task.label: outcome for task, outcome in zip(tasks, outcomes, strict=True) if isinstance(outcome, str)}


def raise_failures(failed: dict[str, str], page: Path) -> None:
    if failed:
        listed = "\n".join(f"{label}: {text.strip().splitlines()[-1]}" for label, text in failed.items())
        raise RunsFailed(f"Some runs failed. The rest are stored, and {page} has the tracebacks.\n{listed}")


@contextmanager
def progress_bar(label: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the amount done."""
    columns = *Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=2) as progress:
        bar = progress.add_task(label, total=total, completed=done)
        yield lambda completed: progress.update(bar, completed=completed)


@contextmanager
def reproducibly() -> Iterator[None]:
    """One run at a time on one thread: torch's generator is global, and sums depend on the number of threads."""
    import torch

    with _ONE_AT_A_TIME, threadpool_limits(1), limited_to(1):
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)


def _perform(number: int, task: Task) -> tuple[int, Record | str]:
    try:
        function = resolve_name(task.function)
        with reproducibly():
            return number, Record.of(task.arguments, function(**task.arguments))
    except Exception:
        return number, traceback.format_exc()
