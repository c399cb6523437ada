"""The main job: several learners, several seeds, one report."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import gymnasium as gym

from nightmare_envs.core.reporting import Level, ReportFacts
from nightmare_envs.core.world import World
from nightmare_envs.lab.reports.learners import Learners, score_table, sections_of, write_numbers
from nightmare_envs.lab.reports.page import Table, failure_sections, write_page
from nightmare_envs.lab.runs.presets import Run, algorithm_name
from nightmare_envs.lab.runs.runner import Runner, failures, raise_failures
from nightmare_envs.lab.runs.store import Record, output_folder
from nightmare_envs.lab.runs.tasks import training_task
from nightmare_envs.scoring.evaluation import evaluate
from nightmare_envs.scoring.wrappers import bare_world, time_limit


def compare(
    runs: Sequence[Run], seeds: int, runner: Runner, out: Path | None = None, overwrite: bool = False
) -> tuple[Path, Table]:
    """Train each run on `seeds` seeds, counting from its own. Returns the report and its table of scores."""
    env = gym.make(runs[0].env, **runs[0].env_options)
    gym.make(runs[0].env, **runs[0].env_options | runs[0].training_options).reset()  # refuse bad options now
    has_pictures = "rgb_array" in env.metadata.get("render_modes", ())
    tasks = [
        training_task(replace(run, seed=run.seed + offset), video=has_pictures and offset == 0)
        for offset in range(seeds)
        for run in runs
    ]
    job = {"command": "compare", "runs": [asdict(run) for run in runs], "seeds": seeds}
    with output_folder(out, f"compare-{runs[0].env}", job, overwrite) as folder:
        facts = _facts(env)
        outcomes = runner.run(tasks, folder)
        learners: Learners = defaultdict(list)
        for record in (outcome for outcome in outcomes if isinstance(outcome, Record)):
            learners[algorithm_name(record.settings["algo"])].append(record)
        write_numbers(folder, learners)
        failed, table = failures(tasks, outcomes), score_table(learners, facts)
        sections = sections_of(learners, table, facts) if learners else []
        page = write_page(folder, runs[0].env, _lead(runs[0], seeds), sections + failure_sections(failed))
    raise_failures(failed, page)
    return page, table


def _lead(run: Run, seeds: int) -> str:
    options = run.env_options | run.training_options
    lead = f"Each learner is trained on {seeds} seeds, for {run.steps:,} samples each."
    if options:
        lead += f" Training uses {', '.join(f'{name}={value!r:.60}' for name, value in options.items())}."
    with gym.make(run.env, **options) as env:
        if (world := bare_world(env)) and (restarts := world.describe_restarts()):
            lead += f" {restarts}"
    return f"{lead} Every score is from the nominal start. Intervals are 95%, bootstrapped over seeds."


def _facts(env: gym.Env) -> ReportFacts:
    """What the world says of itself. If it names no line to draw the curves against, that is its expert's score."""
    world = bare_world(env)
    facts = world.report_facts(time_limit(env)) if world else ReportFacts()
    if not isinstance(env.unwrapped, World) or "expert" not in env.unwrapped.controller_names:
        return facts
    if facts.reference:
        evaluate(env, "expert", 1, max_steps=1)  # compile once here, not once in each worker
        return facts
    return replace(facts, reference=Level(evaluate(env, "expert", 200).mean, "expert"))
