"""The main job: several learners, several seeds, one report."""

import csv
import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from nightmare_envs import exact
from nightmare_envs.core.world import World
from nightmare_envs.finite.env import FiniteMDPEnv
from nightmare_envs.lab.reports import figures
from nightmare_envs.lab.reports.intervals import bootstrap, number
from nightmare_envs.lab.reports.page import Media, Section, Table, failure_sections, write_page
from nightmare_envs.lab.runs.presets import Run, algorithm_name
from nightmare_envs.lab.runs.runner import Runner, Task, failures, raise_failures
from nightmare_envs.lab.runs.store import Record, output_folder, to_json, write_file
from nightmare_envs.scoring.evaluation import evaluate
from nightmare_envs.tetris import CONTROLLERS, TetrisEnv

Learners = dict[str, list[Record]]

_OPTIONAL_COLUMNS = {"small_board_score": "Lines on 10 x 10, uncapped", "exact_value": "Exact value"}


def training_task(run: Run, prefix: str = "", **extra: Any) -> Task:
    return Task(f"{prefix}{run.algo}-seed{run.seed}", "nightmare_envs.lab.runs.training:train", asdict(run) | extra)


def compare(
    runs: Sequence[Run], seeds: int, runner: Runner, out: Path | None = None, overwrite: bool = False
) -> tuple[Path, Table]:
    """Train each run on `seeds` seeds, counting from its own. Returns the report and its table of scores."""
    env = gym.make(runs[0].env, **runs[0].env_options)
    gym.make(runs[0].env, **runs[0].env_options | runs[0].training_options).reset()  # refuse bad options now
    films = "rgb_array" in env.metadata["render_modes"]
    tasks = [
        training_task(replace(run, seed=run.seed + offset), video=films and offset == 0)
        for offset in range(seeds)
        for run in runs
    ]
    job = {"command": "compare", "runs": [asdict(run) for run in runs], "seeds": seeds}
    with output_folder(out, f"compare-{runs[0].env}", job, overwrite) as folder:
        reference = _reference(env)
        outcomes = runner.run(tasks, folder)
        learners: Learners = defaultdict(list)
        for record in (outcome for outcome in outcomes if isinstance(outcome, Record)):
            learners[algorithm_name(record.settings["algo"])].append(record)
        _write_numbers(folder, learners)
        failed, table = failures(tasks, outcomes), _table(learners, env)
        sections = _sections(learners, table, reference, env) if learners else []
        page = write_page(folder, runs[0].env, _lead(runs[0], seeds), sections + failure_sections(failed))
    raise_failures(failed, page)
    return page, table


def _lead(run: Run, seeds: int) -> str:
    options = run.env_options | run.training_options
    world = gym.make(run.env, **options).unwrapped
    lead = f"Each learner is trained on {seeds} seeds, for {run.steps:,} samples each."
    if options:
        lead += f" Training uses {', '.join(f'{name}={value!r:.60}' for name, value in options.items())}."
    if isinstance(world, FiniteMDPEnv):
        coefficient = world.mismatch_coefficient
        missed = "infinite: they miss states that the optimal policy visits"
        lead += f" The mismatch coefficient of its starts is {number(coefficient) if coefficient < np.inf else missed}."
    return f"{lead} Every score is from the nominal start. Intervals are 95%, bootstrapped over seeds."


def _reference(env: Any) -> tuple[float, str] | None:
    """The line to draw the curves against."""
    world, limit = env.unwrapped, env.spec.max_episode_steps
    if isinstance(world, TetrisEnv) and limit and world.reward == "lines":
        evaluate(env, "expert", 1, max_steps=1)  # compile once here, not once in each worker
        return limit * 4 / world.width, f"ceiling: {limit:,} pieces"
    if isinstance(world, FiniteMDPEnv) and world.mdp.n_observations < world.mdp.n_states:
        mdp = world.mdp.replace(gamma=1)
        return exact.expected_return(mdp, exact.best_reactive(mdp, limit), limit), "best reactive policy"
    return (evaluate(env, "expert", 200).mean, "expert") if isinstance(world, World) else None


def _column(records: list[Record], name: str) -> list[Any]:
    return [record.result[name] for record in records]


def _table(learners: Learners, env: Any) -> Table:
    results = [record.result for records in learners.values() for record in records]
    optional = [name for name in _OPTIONAL_COLUMNS if all(name in result for result in results)]
    how = "greedy" if all(result["greedy"] for result in results) else "sampled"
    rows = [
        [
            learner,
            str(bootstrap(_column(records, "score"))),
            f"{np.mean(_column(records, 'capped')):.0%}",
            *(str(bootstrap(_column(records, name))) for name in optional),
            f"{np.mean(_column(records, 'samples')):,.0f}",
            f"{np.mean(_column(records, 'seconds')):.1f}",
        ]
        for learner, records in learners.items()
    ]
    head = ["Learner", f"Score, {how}", "Capped", *(_OPTIONAL_COLUMNS[name] for name in optional), "Samples", "Seconds"]
    note = "Final scores are on episodes that the curves did not use. Capped episodes reached the time limit."
    if "exact_value" in optional and isinstance(env.unwrapped, FiniteMDPEnv) and (mdp := env.unwrapped.mdp).gamma < 1:
        best = mdp.start @ exact.policy_iteration(mdp).values
        note += f" The exact value is discounted by {mdp.gamma:g}; the optimum is {number(best)}."
    return Table(head, rows, f"{note} Seconds are of one core, without the scoring.")


def _sections(learners: Learners, table: Table, reference: tuple[float, str] | None, env: gym.Env) -> list[Section]:
    films = [
        Media(f"{learner}.mp4", record.files["video.mp4"], f"{learner}, seed {record.settings['seed']}")
        for learner, records in learners.items()
        for record in records
        if "video.mp4" in record.files
    ]
    settings = [
        [learner, first["policy"], str(first["n_envs"]), ", ".join(f"{k}={v}" for k, v in first["options"].items())]
        for learner, first in ((learner, records[0].settings) for learner, records in learners.items())
    ]
    unit = "Lines" if isinstance(env.unwrapped, TetrisEnv) else "Return"
    sections = [Section("Scores", media=[_curves(learners, reference, unit)], tables=[table])]
    if all("weights" in records[0].result for records in learners.values()):
        sections.append(Section("What they learned", media=[_weights(learners)]))
    if films:
        sections.append(Section("How they play", media=films))
    note = "curves.csv and results.json, beside this page, hold the numbers. runs/ holds each run's model.zip."
    return [*sections, Section("Settings", tables=[Table(["Learner", "Policy", "Envs", "Options"], settings, note)])]


def _curves(learners: Learners, reference: tuple[float, str] | None, unit: str) -> Media:
    figure, (by_samples, by_seconds) = figures.panels("Against samples", "Against time", height=3.9)
    by_seconds.sharey(by_samples)
    for axis, x in ((by_samples, "samples"), (by_seconds, "seconds")):
        for learner, records in learners.items():
            places, scores = (np.array([curve[name] for curve in _column(records, "curve")]) for name in (x, "score"))
            figures.band(axis, places.mean(axis=0), scores, learner)
            axis.plot(places[:, -1], scores[:, -1], ".", color=axis.lines[-1].get_color(), alpha=0.6)
        if reference:
            figures.level(axis, *reference)
        figures.finish(axis, x.capitalize(), unit, log_x=True, legend=axis is by_samples)
    return Media("curves.png", figures.png(figure), "The mean over seeds, with its interval. Dots are single seeds.")


def _weights(learners: Learners) -> Media:
    sets = {learner: _column(records, "weights") for learner, records in learners.items()}
    names = list(dict.fromkeys([*CONTROLLERS["dellacherie"], *next(iter(sets.values()))[0]]))
    sets["Dellacherie"] = [CONTROLLERS["dellacherie"]]
    figure, (axis,) = figures.panels("Weights, scaled to length 1", height=1 + 0.4 * len(names))
    for place, (learner, by_seed) in enumerate(sets.items()):
        vectors = np.array([[weights.get(name, 0) for name in names] for weights in by_seed])
        mean, low, high = bootstrap(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-30))
        colour = figures.GREY if learner == "Dellacherie" else figures.COLOURS[place]
        rows, spans = np.arange(len(names)) + 0.8 * (place + 0.5) / len(sets) - 0.4, np.abs([mean - low, high - mean])
        axis.barh(rows, mean, 0.8 / len(sets), xerr=spans, color=colour, label=learner, error_kw={"linewidth": 0.8})
    axis.set_yticks(range(len(names)), names)
    axis.invert_yaxis()
    figures.finish(axis, "Weight", "")
    caption = "Greedy play depends only on the direction of the weights. Dellacherie set six of them by hand."
    return Media("weights.png", figures.png(figure), caption)


def _write_numbers(folder: Path, learners: Learners) -> None:
    records = [record for records in learners.values() for record in records]
    writer = csv.writer(text := io.StringIO())
    writer.writerow(["algo", "seed", "samples", "seconds", "score"])
    for record in records:
        points = zip(*(record.result["curve"][name] for name in ("samples", "seconds", "score")), strict=True)
        writer.writerows([record.settings["algo"], record.settings["seed"], *point] for point in points)
    write_file(folder / "curves.csv", text.getvalue().encode())
    write_file(folder / "results.json", to_json([record.settings | record.result for record in records]).encode())
