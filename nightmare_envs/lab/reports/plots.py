"""The figures that compare learners."""

from collections.abc import Mapping
from numbers import Real

import numpy as np
from matplotlib.axes import Axes

from nightmare_envs.core.reporting import ReportFacts
from nightmare_envs.lab.reports import figures
from nightmare_envs.lab.reports.colours import GREY, learner_colours
from nightmare_envs.lab.reports.intervals import intervals
from nightmare_envs.lab.reports.page import Media
from nightmare_envs.lab.reports.results import Group, Results
from nightmare_envs.lab.runs.folders import file_name
from nightmare_envs.lab.settings.learners import describe

_LEGEND_FITS = 5


def curves(results: Results, facts: ReportFacts) -> Media:
    is_crowded = len(results) > _LEGEND_FITS
    figure, axes = figures.panels("Against samples", "Against time", height=3.9 + 0.08 * len(results) * is_crowded)
    axes[1].sharey(axes[0])
    for axis, x in zip(axes, ("samples", "seconds"), strict=True):
        for (learner, group), colour in zip(results, _colours(results), strict=True):
            places, scores = group.curve(x), group.curve("score")
            figures.band(axis, places.mean(axis=0), scores, learner.label, colour=colour, log=facts.log_scale)
            axis.plot(places[:, -1], scores[:, -1], ".", color=colour, alpha=0.6)
        if facts.reference:
            figures.level(axis, *facts.reference)
        figures.finish(axis, x.capitalize(), facts.score_name, log_x=True, legend=x == "samples" and not is_crowded)
    if facts.log_scale:
        figures.counting_scale(axes[0])
    if is_crowded:
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return Media("curves.png", figures.png(figure), _caption(facts))


def sweep(results: Results, name: str, facts: ReportFacts) -> Media:
    """The final score against one swept setting, with a line for each learner and each value of the others."""
    lines: dict[str, list[tuple[object, Group]]] = {}
    families = {}
    for learner, group in results:
        label = f"{learner.family} {describe({k: v for k, v in learner.swept.items() if k != name})}".strip()
        lines.setdefault(label, []).append((learner.swept.get(name, ...), group))
        families[label] = learner.family
    figure, (axis,) = figures.panels(f"Final score against {name}")
    places = _places(axis, [learner.swept[name] for learner, _ in results if name in learner.swept])
    for (label, points), colour in zip(lines.items(), learner_colours(list(families.values())), strict=True):
        scores = np.array([intervals(group["headline"], log=facts.log_scale) for _, group in points]).T
        if points[0][0] is ...:
            axis.axhline(scores[0, 0], color=colour, linestyle="--", label=figures.plain(f"{label}, not swept"))
            continue
        x = np.array([places[str(value)] for value, _ in points])
        mean, low, high = scores[:, x.argsort()]
        axis.errorbar(np.sort(x), mean, np.abs([mean - low, high - mean]), color=colour, marker="o", capsize=3)
        axis.plot([], [], "o-", color=colour, label=figures.plain(label))
        for place, (_, group) in zip(x, points, strict=True):
            axis.plot([place] * len(group), group["headline"], ".", color=colour, alpha=0.5)
    figures.finish(axis, name, facts.score_name)
    if facts.log_scale:
        figures.counting_scale(axis)
    return Media(f"sweep-{file_name(name)}.png", figures.png(figure), _caption(facts))


def weights(results: Results, known: Mapping[str, Mapping[str, float]]) -> Media:
    sets = {learner.label: list(group["weights"]) for learner, group in results} | {k: [v] for k, v in known.items()}
    names = list(dict.fromkeys(name for by_seed in reversed(sets.values()) for name in by_seed[0]))
    figure, (axis,) = figures.panels("Weights, scaled to length 1", height=1 + 0.1 * max(len(sets), 4) * len(names))
    colours = [*_colours(results), *[GREY] * len(known)]
    for place, ((label, by_seed), colour) in enumerate(zip(sets.items(), colours, strict=True)):
        vectors = np.array([[one.get(name, 0) for name in names] for one in by_seed])
        mean, low, high = intervals(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-30), (-1, 1))
        rows, spans = np.arange(len(names)) + 0.8 * (place + 0.5) / len(sets) - 0.4, np.abs([mean - low, high - mean])
        axis.barh(
            rows, mean, 0.8 / len(sets), xerr=spans, color=colour, label=figures.plain(label), error_kw={"lw": 0.8}
        )
    axis.set_yticks(range(len(names)), [figures.plain(name) for name in names])
    axis.invert_yaxis()
    figures.finish(axis, "Weight", "")
    caption = "Greedy play depends only on the direction of the weights." + " Grey bars were set by hand." * bool(known)
    return Media("weights.png", figures.png(figure), caption)


def _colours(results: Results) -> list[str]:
    return learner_colours([learner.family for learner, _ in results])


def _caption(facts: ReportFacts) -> str:
    return f"The {'geometric ' * facts.log_scale}mean over seeds, with its interval. Dots are single seeds."


def _places(axis: Axes, values: list[object]) -> dict[str, float]:
    """Where each value lies on the axis: numbers by size, on a log scale if they span one, and the rest in turn."""
    distinct = {str(value): value for value in values}
    numbers = [float(one) for one in distinct.values() if isinstance(one, Real) and not isinstance(one, bool)]
    is_numeric = len(numbers) == len(distinct)
    if is_numeric and 0 < 8 * min(numbers) <= max(numbers):
        axis.set_xscale("log")
    places = dict(zip(distinct, numbers if is_numeric else map(float, range(len(distinct))), strict=True))
    axis.set_xticks(list(places.values()), [figures.plain(f"{text:.24}") for text in places])
    axis.set_xticks([], minor=True)
    return places
