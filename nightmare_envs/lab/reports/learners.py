"""The tables, figures and files that compare learners."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from nightmare_envs.core.reporting import Level, ReportFacts
from nightmare_envs.lab.reports import figures
from nightmare_envs.lab.reports.intervals import bootstrap
from nightmare_envs.lab.reports.page import Media, Section, Table
from nightmare_envs.lab.runs.store import Record, to_json, write_file

Learners = dict[str, list[Record]]


def _column(records: list[Record], name: str) -> list[Any]:
    return [record.result[name] for record in records]


def score_table(learners: Learners, facts: ReportFacts) -> Table:
    results = [record.result for records in learners.values() for record in records]
    optional = [name for name in facts.columns if all(name in result for result in results)]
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
    head = ["Learner", f"Score, {how}", "Capped", *(facts.columns[name] for name in optional), "Samples", "Seconds"]
    note = "Final scores are on episodes that the curves did not use. Capped episodes reached the time limit."
    note += f" {facts.note}" if optional and facts.note else ""
    return Table(head, rows, f"{note} Seconds are of one core, without the scoring.")


def sections_of(learners: Learners, table: Table, facts: ReportFacts) -> list[Section]:
    videos = [
        Media(f"{learner}.mp4", record.files["video.mp4"], f"{learner}, seed {record.settings['seed']}")
        for learner, records in learners.items()
        for record in records
        if "video.mp4" in record.files
    ]
    settings = [
        [learner, first["policy"], str(first["n_envs"]), ", ".join(f"{k}={v}" for k, v in first["options"].items())]
        for learner, first in ((learner, records[0].settings) for learner, records in learners.items())
    ]
    sections = [Section("Scores", media=[_curves(learners, facts.reference, facts.score_name)], tables=[table])]
    if all("weights" in records[0].result for records in learners.values()):
        sections.append(Section("What they learned", media=[_weights(learners, facts.known_weights)]))
    if videos:
        sections.append(Section("How they play", media=videos))
    note = "curves.csv and results.json, beside this page, hold the numbers. runs/ holds each run's model.zip."
    return [*sections, Section("Settings", tables=[Table(["Learner", "Policy", "Envs", "Options"], settings, note)])]


def _curves(learners: Learners, reference: Level | None, unit: str) -> Media:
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


def _weights(learners: Learners, known: Mapping[str, Mapping[str, float]]) -> Media:
    sets = {learner: _column(records, "weights") for learner, records in learners.items()}
    names = list(
        dict.fromkeys([*(name for weights in known.values() for name in weights), *next(iter(sets.values()))[0]])
    )
    sets |= {name: [weights] for name, weights in known.items()}
    figure, (axis,) = figures.panels("Weights, scaled to length 1", height=1 + 0.4 * len(names))
    for place, (learner, by_seed) in enumerate(sets.items()):
        vectors = np.array([[weights.get(name, 0) for name in names] for weights in by_seed])
        mean, low, high = bootstrap(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-30))
        colour = figures.GREY if learner in known else figures.COLOURS[place]
        rows, spans = np.arange(len(names)) + 0.8 * (place + 0.5) / len(sets) - 0.4, np.abs([mean - low, high - mean])
        axis.barh(rows, mean, 0.8 / len(sets), xerr=spans, color=colour, label=learner, error_kw={"linewidth": 0.8})
    axis.set_yticks(range(len(names)), names)
    axis.invert_yaxis()
    figures.finish(axis, "Weight", "")
    caption = "Greedy play depends only on the direction of the weights." + " Grey bars were set by hand." * bool(known)
    return Media("weights.png", figures.png(figure), caption)


def write_numbers(folder: Path, learners: Learners) -> None:
    records = [record for records in learners.values() for record in records]
    writer = csv.writer(text := io.StringIO())
    writer.writerow(["algo", "seed", "samples", "seconds", "score"])
    for record in records:
        points = zip(*(record.result["curve"][name] for name in ("samples", "seconds", "score")), strict=True)
        writer.writerows([record.settings["algo"], record.settings["seed"], *point] for point in points)
    write_file(folder / "curves.csv", text.getvalue().encode())
    write_file(folder / "results.json", to_json([record.settings | record.result for record in records]).encode())
