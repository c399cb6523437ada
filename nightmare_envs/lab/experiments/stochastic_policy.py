"""The short corridor."""

import numpy as np

from nightmare_envs import exact
from nightmare_envs.lab.experiments.experiment import Check, Experiment, Findings, Plan, Scale, for_seeds
from nightmare_envs.lab.experiments.lessons import (
    budget,
    draw_curves,
    finite,
    trainings,
)
from nightmare_envs.lab.experiments.value_learners import TabularLearner
from nightmare_envs.lab.reports import figures
from nightmare_envs.lab.reports.colours import GREY, stock_colour
from nightmare_envs.lab.reports.intervals import SHARE, interval
from nightmare_envs.lab.reports.page import Media
from nightmare_envs.lab.reports.results import Group

LEARNERS, BEST = ("REINFORCE", "NPG", "PPO"), 2 - 2**0.5


def learn_values(seed: int, steps: int) -> dict[str, object]:
    table = TabularLearner("SARSA", "NightmareShortCorridor-v0", seed, {}).learn(steps).policy()
    return {"table": table, "exact_value": exact.expected_return(finite("ShortCorridor").mdp, table)}


def plan(scale: Scale) -> Plan:
    seeds, steps = scale.seeds(10), scale.pick(200_000, 40_000)
    gradients = {
        name: trainings("ShortCorridor", name.lower(), seeds, steps=steps, episodes=1000, points=8) for name in LEARNERS
    }
    return gradients | {"SARSA": for_seeds(seeds, learn_values, steps=steps // 4)}


def read(groups: dict[str, Group]) -> Findings:
    mdp, probabilities = finite("ShortCorridor").mdp, np.linspace(0.04, 0.97, 94)
    figure, (landscape, curves) = figures.panels("Where each seed ends", "Learning")
    for label, group in groups.items():
        landscape.plot(
            group["table"][:, 0, 1], group["exact_value"], "o", label=label, alpha=0.6, color=stock_colour(label)
        )
    landscape.plot(
        probabilities, [exact.expected_return(mdp, [[1 - p, p]]) for p in probabilities], color=GREY, zorder=0
    )
    figures.finish(landscape, "Probability of going right", "Exact value")
    figures.level(curves, -11.657, "best")
    draw_curves(curves, {label: groups[label] for label in LEARNERS})
    found, values = (
        {label: interval(groups[label]["table"][:, 0, 1], SHARE) for label in LEARNERS},
        interval(groups["SARSA"]["exact_value"]),
    )
    return Findings(
        f"The policy gradients each have {budget(groups['NPG'])}, and SARSA {budget(groups['SARSA'])}.",
        [
            Media(
                "stochastic-policy.png",
                figures.png(figure),
                "With epsilon 0.1, greedy values can only give 0.05 or 0.95.",
            )
        ],
        [
            *(
                Check.near(f"{label} goes right within 0.03 of the best probability", p, BEST, 0.03, "0.586")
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
    "Where states look alike, a policy gradient finds the best probability, 0.586, "
    "which epsilon-greedy values cannot express.",
    "The corridor's three states look the same, and the second reverses the moves, so every deterministic policy loops "
    "for ever. The policy gradients start at a probability of 0.05 of going right. SARSA's policy is taken as it "
    "stands at the end; while it learns, its flipping values act as a sort of memory.",
    plan,
    read,
)
