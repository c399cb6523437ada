"""The ring of fire, from three restart distributions."""

from typing import Any

import gymnasium as gym
import numpy as np

from nightmare_envs import exact
from nightmare_envs.lab.experiments.experiment import Check, Experiment, Findings, Group, Scale
from nightmare_envs.lab.experiments.lessons import count_of, draw_curves, trainings, world
from nightmare_envs.lab.reports import figures
from nightmare_envs.lab.reports.intervals import bootstrap, number
from nightmare_envs.lab.reports.page import Media, Table
from nightmare_envs.scoring.adapters import as_player
from nightmare_envs.scoring.slots import EnvSlots

RESTARTS, LEARNERS = ("nominal", "uniform", "expert"), {"REINFORCE": 20, "NPG": 5, "PPO": 5}


def plan(scale: Scale) -> dict[str, Any]:
    return {
        f"{learner} {restart}": trainings(
            "RingOfFire",
            learner.lower(),
            scale.seeds(seeds),
            film=learner == "REINFORCE" and restart != "uniform" and not scale.quick,
            steps=scale.pick(600_000, 6000),
            points=8,
            training_options={"restart": restart},
        )
        for learner, seeds in LEARNERS.items()
        for restart in RESTARTS
    }


def _episode(table: np.ndarray, restart: str) -> np.ndarray:
    env: Any = gym.make("NightmareRingOfFire-v0", render_mode="rgb_array", restart=restart)
    env.unwrapped.overlay(restart=True)
    player, slots, only = as_player(table, env, False, 0), EnvSlots([env], False), np.zeros(1, int)
    slots.reset(only, [0])
    while not any(slots.step(only, player(slots.turn(only, np.zeros(1, bool))))[1:]):
        pass
    return env.render()


def read(groups: dict[str, Group]) -> Findings:
    mdp = world("RingOfFire").mdp
    best = mdp.start @ exact.policy_iteration(mdp).values
    values = {label: group["exact_value"] for label, group in groups.items()}
    titles = [f"{restart} restarts" for restart in RESTARTS]
    figure, axes = figures.panels(*titles, "", "", "", columns=3, height=3)
    for restart, above, below in zip(RESTARTS, axes[:3], axes[3:], strict=True):
        typical = np.argsort(values[f"REINFORCE {restart}"])[len(values[f"REINFORCE {restart}"]) // 2]
        figures.picture(above, _episode(groups[f"REINFORCE {restart}"]["table"][typical], restart))
        draw_curves(below, {learner: groups[f"{learner} {restart}"] for learner in LEARNERS}, legend=below is axes[3])
        below.set_ylim(-30, 95)
    rows = [
        [
            restart,
            number(world("RingOfFire", restart=restart).mismatch_coefficient),
            *(
                f"{count_of(values[f'{learner} {restart}'] < 2)}; {bootstrap(values[f'{learner} {restart}'])}"
                for learner in LEARNERS
            ),
        ]
        for restart in RESTARTS
    ]
    trapped, checks = values["REINFORCE nominal"] < 2, []
    checks.append(
        Check(
            "From the nominal start, REINFORCE settles on the coin in 4 of 5",
            count_of(trapped),
            "76 of 80",
            trapped.mean() >= 0.8,
        )
    )
    for restart in RESTARTS[1:]:
        passed = values[f"REINFORCE {restart}"] > 0.85 * best
        checks.append(
            Check(
                f"With {restart} restarts it passes 0.85 V* in 9 of 10", count_of(passed), "all", passed.mean() >= 0.9
            )
        )
    films = [
        Media(f"local-optima-{restart}.mp4", film, f"REINFORCE after {restart} restarts, with its policy.")
        for restart in RESTARTS
        for film in groups[f"REINFORCE {restart}"].films()
    ]
    caption = (
        "Above: the restart distribution as rings, and an episode of REINFORCE's median seed. Below: all learners."
    )
    head = ["Restarts", "Mismatch", *(f"{learner}: trapped; value" for learner in LEARNERS)]
    return Findings(
        [Media("local-optima.png", figures.png(figure), caption), *films],
        checks,
        [Table(head, rows, f"V* is {best:.4f}.")],
    )


EXPERIMENT = Experiment(
    "A local optimum",
    "A sampled gradient settles on the nearby coin, and restarts that cover the optimal path free it.",
    "A gradient improves a policy only where it goes. Each learner has a table of logits and 600,000 samples. A seed "
    "is trapped if its exact value from the nominal start is below 2. The mismatch coefficient, max d*(s) / mu(s), "
    "bounds what a restart distribution mu can cost. The trap is one of sampling: the exact natural gradient escapes.",
    plan,
    read,
)
