"""The ball on the tee."""

from typing import Any

import numpy as np

from nightmare_envs.lab.experiments.experiment import Check, Experiment, Findings, Group, Scale, for_seeds
from nightmare_envs.lab.reports import figures
from nightmare_envs.lab.reports.intervals import bootstrap
from nightmare_envs.lab.reports.page import Media
from nightmare_envs.lab.runs.models import build_model, spread_seed, warm_start
from nightmare_envs.lab.runs.presets import preset_run
from nightmare_envs.lab.runs.training import score, video_of

LEARNERS = {"EpisodicNAC": ("enac", True), "PPO": ("ppo", True), "EpisodicNAC, not shown how": ("enac", False)}


def improve(seed: int, algo: str, shown: bool, episodes: int, video: bool) -> dict[str, Any]:
    """Every episode that is begun counts, also those that a batch discards."""
    run = preset_run("NightmareTeeBall-v0", algo, seed=seed)
    model, played, marks, results = build_model(run), [0], np.linspace(0, episodes, 11), []
    if shown:
        warm_start(model, run)
    films = {"before.mp4": video_of(model, run)} if video and not seed else {}

    def count(variables: dict[str, Any], _: Any) -> bool:
        played[0] += int(variables["dones"].sum())
        return True

    for mark in marks:
        while played[0] < mark:
            model.learn(1, count, reset_num_timesteps=False)
        results.append((played[0], score(model, run, 100, spread_seed(seed)[2]).returns))
    return {
        "episodes": [count for count, _ in results],
        "returns": [returns.mean() for _, returns in results],
        "hits": [(returns > 0).mean() for _, returns in results],
        **films,
        **({"after.mp4": video_of(model, run)} if films else {}),
    }


def plan(scale: Scale) -> dict[str, Any]:
    return {
        label: for_seeds(
            scale.seeds(10), improve, algo=algo, shown=shown, episodes=scale.pick(500, 50), video=label == "EpisodicNAC"
        )
        for label, (algo, shown) in LEARNERS.items()
    }


def read(groups: dict[str, Group]) -> Findings:
    figure, (returns, hits) = figures.panels("Metres flown, or the cost of a miss", "Hits")
    for axis, name, y in ((returns, "returns", "Return"), (hits, "hits", "Share of episodes")):
        for label, group in groups.items():
            figures.band(axis, group["episodes"].mean(axis=0), group[name], label)
        figures.finish(axis, "Episodes", y, legend=axis is returns)
    ours = groups["EpisodicNAC"]
    before, after = bootstrap(ours["hits"][:, 0]), bootstrap(ours["hits"][:, -1])
    captions = {"before.mp4": "After imitation.", "after.mp4": "After the episodic natural actor-critic."}
    films = [Media(f"tee-ball-{name}", ours[0].files[name], caption) for name, caption in captions.items()]
    return Findings(
        [Media("imitate-then-improve.png", figures.png(figure), "Greedy play, from the nominal start."), *films],
        [
            Check("After imitation, under a tenth of swings hit", before, "", before.high < 0.1),
            Check(
                f"After {ours['episodes'][:, -1].mean():.0f} episodes, over nine tenths do", after, "", after.low > 0.9
            ),
            *(Check(f"Final return of {label}", bootstrap(group["returns"][:, -1])) for label, group in groups.items()),
        ],
    )


EXPERIMENT = Experiment(
    "Imitate, then improve",
    "A policy copied from a rough demonstration misses the ball; "
    "the episodic natural actor-critic mends it in a few hundred episodes.",
    "A linear Gaussian policy is fitted to ten swings of a demonstrator whose elbow stays bent. It then learns from "
    "the reward alone, which comes once, at the end of each swing.",
    plan,
    read,
)
