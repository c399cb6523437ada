"""The published controllers, and what is learned here."""

from typing import Any

import numpy as np

from nightmare_envs import tetris
from nightmare_envs.lab.experiments.experiment import Check, Experiment, Findings, Group, Scale, for_seeds
from nightmare_envs.lab.experiments.lessons import draw_curves, trainings
from nightmare_envs.lab.reports import figures
from nightmare_envs.lab.reports.intervals import bootstrap
from nightmare_envs.lab.reports.page import Media, Table

PUBLISHED = {
    "dellacherie": ("2,410; about 5 million", "by hand"),
    "bcts": ("3,800; 31 million", "not stated"),
    "dt10": ("5,000; 29 million", "best of many runs"),
    "dt20": ("4,300; 51 million", "best of many runs"),
    "best": ("", "see the presets best and tall"),
}
RECORDS, CBMPI = (5379, 51e6), 4200


def measure(seed: int, controller: str, games: int, copies: int) -> dict[str, Any]:
    tall = tetris.estimate(controller, seed=seed, copies=copies, repeats=2, threads=1)
    return {"small": tetris.play(controller, games, seed=seed, threads=1).lines.mean(), "deaths": 1 / tall.lines}


def plan(scale: Scale) -> dict[str, Any]:
    sizes, seeds = {"games": scale.pick(100, 5), "copies": scale.pick(1200, 100)}, scale.seeds(5)
    shared: dict[str, Any] = {"points": 7, "episodes": scale.pick(1000, 5), "steps": scale.pick(8_000_000, 40_000)}
    return {name: for_seeds(scale.seeds(8), measure, controller=name, **sizes) for name in PUBLISHED} | {
        algo.upper(): trainings("TetrisSmall", algo, seeds, **shared) for algo in ("npg", "ppo")
    }


def _tall(group: Group) -> tuple[float, ...]:
    """Lines on 10 x 20, with their interval. It is the rates of death that average."""
    mean, low, high = bootstrap(group["deaths"])
    with np.errstate(divide="ignore"):
        return tuple(1 / np.array([mean, high, low]))


def read(groups: dict[str, Group]) -> Findings:
    learners = {label: groups[label] for label in ("NPG", "PPO")}
    figure, axes = figures.panels("Against samples", "Against time")
    for axis, x in zip(axes, ("samples", "seconds"), strict=True):
        figures.level(axis, CBMPI, "CBMPI, 80 million samples")
        draw_curves(axis, learners, "Lines on 10 x 10", x, legend=x == "samples")
    rows = [
        [
            name,
            str(bootstrap(groups[name]["small"])),
            "{:.3g} [{:.3g}, {:.3g}]".format(*np.divide(_tall(groups[name]), 1e6)),
            *known,
            "",
        ]
        for name, known in PUBLISHED.items()
    ]
    for label, group in learners.items():
        rows.append(
            [
                label,
                str(bootstrap(group["score"])),
                "",
                "",
                f"{group['samples'].mean():,.0f}",
                f"{group['seconds'].mean():.0f}",
            ]
        )
    head = ["Policy", "10 x 10, played", "10 x 20, millions, estimated", "Published", "Samples", "Seconds"]
    small, tall, learned = bootstrap(groups["best"]["small"]), _tall(groups["best"]), bootstrap(groups["NPG"]["score"])
    return Findings(
        [Media("tetris.png", figures.png(figure), "From zero weights, on the nine published features.")],
        [
            Check("On the same features, NPG's mean reaches CBMPI's", learned, "4,200", learned.mean >= CBMPI),
            Check("With 44 features, best doubles the record on 10 x 10", small, "5,379", small.low > 2 * RECORDS[0]),
            Check(
                "By estimate, it doubles the record on 10 x 20",
                rows[len(PUBLISHED) - 1][2],
                "51",
                tall[1] > 2 * RECORDS[1],
            ),
        ],
        [
            Table(
                head,
                rows,
                "Mean lines of greedy play. Published: Scherrer et al. 2015, but for Dellacherie.",
            )
        ],
    )


EXPERIMENT = Experiment(
    "Tetris",
    "The natural policy gradient matches the published learners on their features, and beats the records with more.",
    "All of these are reactive: no preview, no search. NPG and PPO learn on 8 rows, where deaths are common, and "
    "are paid for each piece that they survive. The controller best was trained by NPG from zero, on more features "
    "than these published controllers use. Games on 10 x 20 last too long to average, so those scores are estimated "
    "by multilevel splitting.",
    plan,
    read,
)
