"""The main job: several learners, several seeds, one report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from nightmare_base.arguments import whole_number
from nightmare_envs.lab.reports.facts import Description, describe_runs
from nightmare_envs.lab.reports.leaders import finding
from nightmare_envs.lab.reports.learners import score_table, sections_of
from nightmare_envs.lab.reports.page import Page, Table, failure_sections, missing_videos
from nightmare_envs.lab.reports.results import Group, Results, curve_rows, run_rows, write_numbers
from nightmare_envs.lab.runs.folders import Out, claimed, file_name, folder_for
from nightmare_envs.lab.runs.planning import plan
from nightmare_envs.lab.runs.runner import MOST_SEEDS, Runner, failures, raise_failures
from nightmare_envs.lab.runs.store import Data, Record
from nightmare_envs.lab.runs.tasks import Failure, Outcome, Task
from nightmare_envs.lab.runs.training import log_curve
from nightmare_envs.lab.settings.learners import Algorithms, Learner, Settings, Sweep
from nightmare_envs.lab.settings.names import GivenEnv, env_name


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` found. A notebook shows it as the report."""

    page: Path
    table: Table
    rows: list[Data]
    """One for each run, as `pandas.DataFrame` takes them."""
    curves: list[Data]
    """One for each point of each run's curve."""
    models: dict[tuple[str, int], Path]
    """The model file of each learner and seed."""
    report: Page

    @property
    def finding(self) -> str:
        """Which learner leads."""
        return self.report.finding

    def __repr__(self) -> str:
        return f"{self.finding} Report: {self.page}"

    def _repr_html_(self) -> str:
        return self.report.html(inline=True)


def compare(
    env: GivenEnv,
    algos: Algorithms = "reinforce,npg,ppo",
    *,
    seeds: int = 5,
    sweep: Sweep | None = None,
    tensorboard: bool = False,
    out: Out = None,
    overwrite: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    **settings: Unpack[Settings],
) -> Comparison:
    """Train each learner on `seeds` seeds, and write a report. The arguments are those of `nightmare compare`.

    :param env: An id, `"module:Id"`, or an env's class or function.
    :param algos: Names, `"module:Class"`, classes, or pairs of one of those and its options. A dict gives the labels.
    :param sweep: The values to try for each option, such as `{"target_kl": [0.003, 0.03]}`.
    :param settings: See `Settings`.
    """
    whole_number("seeds", seeds, 1, MOST_SEEDS)
    runner = Runner(jobs, scheduler, redo=overwrite)
    env_id, asked, learners = plan(env, algos, sweep or {}, settings)
    about = describe_runs([learner.run for learner in learners], seeds)
    job = {"command": "compare", "runs": [run.settings for run in asked], "seeds": seeds}
    with claimed(folder_for(out, f"compare-{env_name(env_id)}", job), job, overwrite) as folder, runner:
        logs = folder / "tensorboard" if tensorboard else None
        tasks = [_task(learner, offset, about.has_pictures, logs) for offset in range(seeds) for learner in learners]
        outcomes = runner.run(tasks, folder)
        results, failed = _by_learner(learners, outcomes), failures(tasks, outcomes)
        write_numbers(folder, results)
        for task, outcome in zip(tasks, outcomes, strict=True):
            if logs and isinstance(outcome, Record):
                log_curve(outcome, task.extras["log_folder"])
        report = _report(env_id, about, results, failed, runner.add_videos(tasks, outcomes, folder))
        page = report.write(folder)
    raise_failures(failed, page)
    files = [folder / "runs" / task.folder_name / "model.zip" for task in tasks]
    names = [(learner.label, learner.run.seed + offset) for offset in range(seeds) for learner in learners]
    table, models = score_table(results, about.facts), dict(zip(names, files, strict=True))
    return Comparison(page, table, run_rows(results), curve_rows(results), models, report)


def _report(
    env: str, about: Description, results: Results, failed: Mapping[str, Failure], no_video: Mapping[str, Failure]
) -> Page:
    if not results:
        return Page(env_name(env), about.method, failure_sections(failed), "Every run failed.")
    opening = finding({learner.label: group for learner, group in results}, about.facts.log_scale)
    opening += f" This leaves out the runs that failed: {', '.join(failed)}." * bool(failed)
    sections = sections_of(results, about.facts, missing_videos(no_video)) + failure_sections(failed)
    return Page(env_name(env), about.method, sections, opening)


def _task(learner: Learner, offset: int, has_pictures: bool, logs: Path | None) -> Task:
    run = replace(learner.run, seed=learner.run.seed + offset)
    task = Task.training(learner.label, run, video=has_pictures and offset == 0)
    return replace(task, extras={"log_folder": logs.absolute() / file_name(task.label)}) if logs else task


def _by_learner(learners: Sequence[Learner], outcomes: Sequence[Outcome]) -> Results:
    """The outcomes come seed by seed, each with every learner."""
    count = len(learners)
    groups = [Group(one for one in outcomes[place::count] if isinstance(one, Record)) for place in range(count)]
    return [(learner, group) for learner, group in zip(learners, groups, strict=True) if group]
