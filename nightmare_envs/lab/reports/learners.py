"""The tables and sections of a report on learners."""

from collections.abc import Sequence

from nightmare_envs.core.reporting import ReportFacts
from nightmare_envs.lab.reports import plots
from nightmare_envs.lab.reports.intervals import interval, number
from nightmare_envs.lab.reports.page import Media, Section, Table
from nightmare_envs.lab.reports.results import Group, Results
from nightmare_envs.lab.runs.folders import file_name
from nightmare_envs.lab.settings.learners import describe
from nightmare_envs.lab.settings.run import Run


def score_table(results: Results, facts: ReportFacts) -> Table:
    groups = [group for _, group in results]
    how = "greedy" if all(group["greedy"].all() for group in groups) else "sampled"
    columns = {"Learner": [learner.label for learner, _ in results]}
    for name, heading in {"headline": f"{facts.score_name}, {how}", **facts.columns}.items():
        if any(group.has(name) for group in groups):
            columns[heading] = [_cell(group, name, facts) for group in groups]
    notes = ["Final scores are on episodes that the curves did not use.", facts.note * (len(columns) > 2)]
    if any(group["headline_capped"].any() for group in groups):
        columns["Capped"] = [f"{group['headline_capped'].mean():.0%}" for group in groups]
        notes.append("Capped episodes reached the time limit.")
    columns["Samples"] = [number(group["samples"].mean()) for group in groups]
    columns["Seconds"] = [f"{group['seconds'].mean():.1f}" for group in groups]
    notes += [
        "Scores are geometric means over seeds." * facts.log_scale,
        "Seconds are of one core, without the scoring.",
    ]
    return Table(
        list(columns), [list(row) for row in zip(*columns.values(), strict=True)], " ".join(filter(None, notes))
    )


def sections_of(results: Results, facts: ReportFacts, missing_videos: Sequence[str]) -> list[Section]:
    sections = [Section("Scores", media=[plots.curves(results, facts)], tables=[score_table(results, facts)])]
    if swept := dict.fromkeys(name for learner, _ in results for name in learner.swept):
        sections.append(Section("Sweep", media=[plots.sweep(results, name, facts) for name in swept]))
    if linear := [(learner, group) for learner, group in results if group.has("weights")]:
        sections.append(Section("What they learned", media=[plots.weights(linear, facts.known_weights)]))
    videos = [
        Media(f"{file_name(learner.label)}.mp4", video, f"{learner.label}, seed {group.setting('seed')}")
        for learner, group in results
        for video in group.videos()
    ]
    if videos or missing_videos:
        sections.append(Section("How they play", list(missing_videos), videos))
    rows = [[learner.label, str(len(group)), *_settings(learner.run)] for learner, group in results]
    note = "curves.csv and results.json, beside this page, hold the numbers. runs/ holds each run's model.zip."
    return [
        *sections,
        Section(
            "Settings", tables=[Table(["Learner", "Seeds", "Policy", "Envs", "Options", "Training env"], rows, note)]
        ),
    ]


def _cell(group: Group, name: str, facts: ReportFacts) -> str:
    return str(interval(group[name], log=facts.log_scale)) if group.has(name) else "none"


def _settings(run: Run) -> list[str]:
    around = {name: value for name, value in run.settings.items() if name in ("normalize", "wrappers", "frame_stack")}
    shown = {name: getattr(value, "__name__", value) for name, value in (run.options | around).items()}
    env = describe(run.env_options | run.training_options)
    policy = run.policy if isinstance(run.policy, str) else run.policy.__name__
    return [policy, str(run.n_envs), ", ".join(f"{name}={value}" for name, value in shown.items()), env]
