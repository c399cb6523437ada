"""The opening of a report: which learner leads on samples and on seconds, and whether that is more than luck."""

from collections.abc import Mapping

import numpy as np

from nightmare_envs.lab.reports.intervals import Interval, interval, number
from nightmare_envs.lab.reports.results import Group

Scores = Mapping[str, Interval[float]]


def finding(groups: Mapping[str, Group], log: bool) -> str:
    """Learners are compared at the most samples, and at the most seconds, that every run has had."""
    if len(groups) == 1:
        ((label, group),) = groups.items()
        spent = f"{number(group['samples'].mean())} samples and {number(group['seconds'].mean())} seconds"
        return f"{label} scores {interval(group['headline'], log=log)} after {spent}."
    caveat = " These are scored in envs with different options." * _differ(groups, "env_options")
    if _differ(groups, "steps"):  # a longer run is the shorter one at first, so only their ends can be compared
        scores = {label: interval(group["headline"], log=log) for label, group in groups.items()}
        return (_lead(scores, "With each one's own budget", "") or "The best two end level.") + caveat
    return " ".join(_sentence(groups, axis, log) for axis in ("samples", "seconds")) + caveat


def _differ(groups: Mapping[str, Group], setting: str) -> bool:
    return len({repr(record.settings.get(setting)) for group in groups.values() for record in group}) > 1


def _lead(scores: Scores, measure: str, when: str) -> str | None:
    first, second, *_ = sorted(scores, key=lambda label: -scores[label].mean)
    if np.isclose(scores[first].mean, scores[second].mean):
        return None
    against = f"{scores[first]} against {scores[second]} for {second}"
    return f"{measure}, {first} leads{when}: {against}{_separation(first, scores)}."


def _sentence(groups: Mapping[str, Group], axis: str, log: bool) -> str:
    """Where the best are level, as when several have solved the env, it goes back to where they were not."""
    budget = min(group[axis].min() for group in groups.values())
    earlier = np.unique(np.concatenate([group.curve(axis).mean(axis=0) for group in groups.values()]))
    for spent in [budget, *earlier[earlier < budget][::-1]]:
        scores = {label: interval(_scores_at(group, axis, spent), log=log) for label, group in groups.items()}
        when = f" after {number(spent)} {axis}" + ", before the best draw level" * bool(spent < budget)
        if sentence := _lead(scores, f"On {axis}", when):
            return sentence
    return f"On {axis}, no learner leads: the best two are level at every point."


def _scores_at(group: Group, axis: str, spent: float) -> list[float]:
    """Read off each run's curve, which here ends in its final score."""
    scores = np.column_stack([group.curve("score")[:, :-1], group["headline"]])
    if axis == "samples" and np.allclose(group["samples"], spent, rtol=0.02):  # budgets differ by a step of the batch
        return list(scores[:, -1])
    return [float(np.interp(spent, x, y)) for x, y in zip(group.curve(axis), scores, strict=True)]


def _separation(first: str, scores: Scores) -> str:
    if np.isnan([score.low for score in scores.values()]).any():
        return ", but one seed gives no interval"
    others = [label for label in scores if label != first]
    beaten = [label for label in others if scores[label].high < scores[first].low]
    if len(beaten) == len(others):
        return f", and the intervals separate {'them' if len(others) == 1 else 'it from every other learner'}"
    if beaten:
        return f", and the intervals separate it only from {' and '.join(beaten)}"
    return ", but the intervals do not separate them"
