"""The short corridor."""

from typing import Any

import numpy as np

from nightmare_envs import exact
from nightmare_envs.lab.experiments.experiment import Check, Experiment, Findings, Group, Scale, for_seeds
from nightmare_envs.lab.experiments.lessons import draw_curves, trainings, world
from nightmare_envs.lab.experiments.value_learners import TabularLearner
from nightmare_envs.lab.reports import figures
from nightmare_envs.lab.reports.intervals import bootstrap
from nightmare_envs.lab.reports.page import Media

LEARNERS, BEST = ("REINFORCE", "NPG", "PPO"), 2 - 2**0.5


def learn_values(seed: int, steps: int) -> dict[str, Any]:
    table = TabularLearner("SARSA", "NightmareShortCorridor-v0", seed).learn(steps).policy()
    return {"table": table, "exact_value": exact.expected_return(world("ShortCorridor").mdp, table)}


def plan(scale: Scale) -> dict[str, Any]:
    seeds, steps = scale.seeds(10), scale.pick(200_000, 9000)
    gradients = {
        name: trainings("ShortCorridor", name.lower(), seeds, steps=steps, episodes=1000, points=8) for name in LEARNERS
    }
    return gradients | {"SARSA": for_seeds(seeds, learn_values, steps=steps // 4)}


def read(groups: dict[str, Group]) -> Findings:
    mdp, chances = world("ShortCorridor").mdp, np.linspace(0.04, 0.97, 94)
    figure, (landscape, curves) = figures.panels("Where each seed ends", "Learning")
    for label, group in groups.items():
        landscape.plot(group["table"][:, 0, 1], group["exact_value"], "o", label=label, alpha=0.6)
    landscape.plot(chances, [exact.expected_return(mdp, [[1 - p, p]]) for p in chances], color=figures.GREY, zorder=0)
    figures.finish(landscape, "Chance of going right", "Exact value")
    figures.level(curves, -11.657, "best")
    draw_curves(curves, {label: groups[label] for label in LEARNERS})
    found, values = (
        {label: bootstrap(groups[label]["table"][:, 0, 1]) for label in LEARNERS},
        bootstrap(groups["SARSA"]["exact_value"]),
    )
    return Findings(
        [
            Media(
                "stochastic-policy.png",
                figures.png(figure),
                "With epsilon 0.1, greedy values can only give 0.05 or 0.95.",
            )
        ],
        [
            *(
                Check(f"{label} goes right within 0.03 of the best chance", p, "0.586", abs(p.mean - BEST) < 0.03)
                for label, p in found.items()
            ),
            Check(
                "SARSA's epsilon-greedy policy is worth under -40",
                values,
                "-44.2 or -82.1; the best is -11.657",
                values.high < -40,
            ),
        ],
    )


EXPERIMENT = Experiment(
    "A stochastic optimum",
    "Where states look alike, a policy gradient finds the best chance, 0.586, "
    "which epsilon-greedy values cannot express.",
    "The corridor's three states look the same, and the second reverses the moves, so every deterministic policy loops "
    "for ever. The policy gradients start at a chance of 0.05 of going right. SARSA's policy is taken as it stands at "
    "the end; while it learns, its flipping values act as a sort of memory.",
    plan,
    read,
)
