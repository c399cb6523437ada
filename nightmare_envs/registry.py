"""Every environment id, with the facts that Gymnasium, the tests and the command line need."""

from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym

GREEDY, SAMPLED = True, False


@dataclass(frozen=True)
class Entry:
    """One registered id. `greedy` says whether policies are scored by their likeliest action or by sampling."""

    id: str
    entry_point: str
    summary: str
    max_episode_steps: int | None
    greedy: bool
    kwargs: dict[str, Any] = field(default_factory=dict)


_ENTRIES = [
    Entry("NightmareTetris-v0", "tetris.env:TetrisEnv", "Tetris on 10 x 20", 10_000, GREEDY),
    Entry("NightmareTetrisSmall-v0", "tetris.env:TetrisEnv", "Tetris on 10 x 10", None, GREEDY, {"height": 10}),
    Entry("NightmareRingOfFire-v0", "finite.grids:RingOfFireEnv", "A local optimum", 100, SAMPLED),
    Entry(
        "NightmareRingOfFireContinuous-v0", "continuous.ring:ContinuousRingEnv", "The same in the plane", 100, SAMPLED
    ),
    Entry("NightmareChainMDP-v0", "finite.lines:ChainEnv", "Exponentially hard exploration", 200, SAMPLED),
    Entry("NightmareTwoState-v0", "finite.lines:TwoStateEnv", "A plateau", 200, SAMPLED),
    Entry("NightmareShortCorridor-v0", "finite.lines:ShortCorridorEnv", "A stochastic optimum", 1000, SAMPLED),
    Entry("NightmareMountainCar-v0", "continuous.car:MountainCarEnv", "No signal until the goal", 200, GREEDY),
    Entry(
        "NightmareMountainCarContinuous-v0", "continuous.car:ContinuousMountainCarEnv", "Rest is a trap", 999, GREEDY
    ),
    Entry(
        "NightmareMountainCarGrid-v0", "finite.car_grid:MountainCarGridEnv", "The car with exact values", 200, GREEDY
    ),
    Entry("NightmareLQR-v0", "continuous.lqr:LQREnv", "A regulator with a Riccati answer", 20, GREEDY),
    Entry("NightmareTwoHalves-v0", "finite.grids:TwoHalvesEnv", "Fitted values go wrong", None, SAMPLED),
    Entry("NightmareTeeBall-v0", "continuous.tee_ball:TeeBallEnv", "Imitate, then improve", None, GREEDY),
]
WORLDS = {entry.id: entry for entry in _ENTRIES}


def register_all() -> None:
    for entry in WORLDS.values():
        gym.register(
            entry.id,
            entry_point=f"nightmare_envs.{entry.entry_point}",
            vector_entry_point=f"nightmare_envs.batch:{entry.id}",
            max_episode_steps=entry.max_episode_steps,
            kwargs=entry.kwargs,
        )
