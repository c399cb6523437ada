"""The main job: several learners, several seeds, one report."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from nightmare_base.arguments import whole_number
from nightmare_envs.lab.reports.facts import facts_of, method
from nightmare_envs.lab.reports.leaders import finding
from nightmare_envs.lab.reports.learners import score_table, sections_of
from nightmare_envs.lab.reports.page import Page, Table, failure_sections, missing_videos
from nightmare_envs.lab.reports.results import Group, Results, curve_rows, run_rows, write_numbers
from nightmare_envs.lab.runs.folders import Out, claimed, file_name, folder_for
from nightmare_envs.lab.runs.notices import if_slow
from nightmare_envs.lab.runs.planning import plan
from nightmare_envs.lab.runs.runner import MOST_SEEDS, Runner, failures, raise_failures
from nightmare_envs.lab.runs.scores import Scorer
from nightmare_envs.lab.runs.store import Data, Record
from nightmare_envs.lab.runs.tasks import Outcome, Task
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
    runs, job = (
        [one.run for one in learners],
        {"command": "compare", "runs": [x.settings for x in asked], "seeds": seeds},
    )
    with Task.training("", runs[0]).prepared(), closing(Scorer(runs[0])) as scorer:
        facts, lead, warning = facts_of(runs), method(runs, seeds), scorer.warning
        has_pictures = "rgb_array" in scorer.env.metadata.get("render_modes", ())
    with claimed(folder_for(out, f"compare-{env_name(env_id)}", job), job, overwrite) as folder, runner:
        logs = folder / "tensorboard" if tensorboard else None
        tasks = [_task(learner, offset, has_pictures, logs) for offset in range(seeds) for learner in learners]
        with if_slow(warning):
            outcomes = runner.run(tasks, folder)
        results, failed = _by_learner(learners, outcomes), failures(tasks, outcomes)
        write_numbers(folder, results)
        done = [(task, one) for task, one in zip(tasks, outcomes, strict=True) if isinstance(one, Record)]
        for task, record in done if logs else ():
            log_curve(record, task.extras["log_folder"])
        absent = missing_videos(runner.add_videos(tasks, outcomes, folder))
        sections = sections_of(results, facts, absent) if results else []
        opening = finding({one.label: group for one, group in results}, facts.log_scale) if results else ""
        opening += f" This leaves out the runs that failed: {len(failed)} of {len(tasks)}." * bool(failed)
        report = Page(env_name(env_id), lead, sections + failure_sections(failed), opening.strip())
        page = report.write(folder)
    raise_failures(failed, page)
    labelled = zip(learners * seeds, tasks, strict=True)
    models = {(one.label, x.arguments["seed"]): folder / "runs" / x.folder_name / "model.zip" for one, x in labelled}
    return Comparison(page, score_table(results, facts), run_rows(results), curve_rows(results), models, report)


def _task(learner: Learner, offset: int, has_pictures: bool, logs: Path | None) -> Task:
    run = replace(learner.run, seed=learner.run.seed + offset)
    task = Task.training(learner.label, run, video=has_pictures and offset == 0)
    return replace(task, extras={"log_folder": logs.absolute() / file_name(task.label)}) if logs else task


def _by_learner(learners: Sequence[Learner], outcomes: Sequence[Outcome]) -> Results:
    """The outcomes come seed by seed, each with every learner."""
    count = len(learners)
    groups = [Group(one for one in outcomes[place::count] if isinstance(one, Record)) for place in range(count)]
    return [(learner, group) for learner, group in zip(learners, groups, strict=True) if group]
