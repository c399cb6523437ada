"""Every environment id, with the facts that Gymnasium, the tests and the command line need."""

from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym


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
    Entry("NightmareTetris-v0", "tetris.env:TetrisEnv", "Tetris on 10 x 20", 10_000, greedy=True),
    Entry(
        "NightmareTetrisSmall-v0",
        "tetris.env:TetrisEnv",
        "Tetris on 10 x 10, the board that papers compare on",
        None,
        greedy=True,
        kwargs={"height": 10},
    ),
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
