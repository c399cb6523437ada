"""Whole games in compiled code, on several threads."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import NamedTuple

import numpy as np

from nightmare_envs.arguments import whole_number
from nightmare_envs.dice import GeneratorDice, roll_keys
from nightmare_envs.tetris.controllers import LinearController, play_on
from nightmare_envs.tetris.rules import begin_games
from nightmare_envs.tetris.state import OVER, checked_size, empty_states

MAX_GAMES = 10**7
_MOVES_PER_CALL = 200_000  # a tenth of a second at most, so that Ctrl-C is heard


class Games(NamedTuple):
    """One entry per game: lines cleared, pieces placed, and whether `max_pieces` stopped a game still alive."""

    lines: np.ndarray
    pieces: np.ndarray
    capped: np.ndarray


def play(
    controller: str | Mapping[str, float],
    games: int = 100,
    *,
    height: int = 10,
    width: int = 10,
    seed: int | None = 0,
    max_pieces: int | None = 10**9,
    threads: int | None = None,
) -> Games:
    """Play whole games greedily, from the empty board.

    :param controller: `"dellacherie"`, `"bcts"`, `"dt10"`, `"dt20"`, or weights by feature name.
    :param seed: Game `i` has the pieces of the env's episode `i` after `reset(seed=seed)`.
    :param max_pieces: Where a game is stopped; None for never.
    :param threads: All cores by default. The result does not depend on it.
    """
    player = LinearController(controller, *checked_size(width, height))
    generator = np.random.default_rng(None if seed is None else whole_number("seed", seed, 0))
    keys = roll_keys(GeneratorDice(generator, whole_number("games", games, 1, MAX_GAMES)))
    return play_keys(player, keys, max_pieces, threads)


def play_keys(player: LinearController, keys: np.ndarray, max_pieces: int | None, threads: int | None) -> Games:
    """Play the game of each key."""
    limit = -1 if max_pieces is None else whole_number("max_pieces", max_pieces, 1, 2**62)
    threads = (os.cpu_count() or 1) if threads is None else whole_number("threads", threads, 1, 1024)
    result = Games(np.zeros(len(keys), np.int64), np.zeros(len(keys), np.int64), np.zeros(len(keys), bool))
    stop = Event()

    def play_share(share: slice) -> None:
        states, workbench = empty_states(len(keys[share]), player.width), player.workbench()
        begin_games(states, keys[share])
        done = False
        while not (done or stop.is_set()):
            done = play_on(workbench, states, result.lines[share], result.pieces[share], limit, _MOVES_PER_CALL)
        result.capped[share] = states[:, OVER] == 0

    # Games differ widely in length, so threads take many small shares and finish together.
    size = min(max(1, len(keys) // (64 * threads)), 4096)
    pool = ThreadPoolExecutor(threads)
    try:
        list(pool.map(play_share, (slice(first, first + size) for first in range(0, len(keys), size))))
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
    return result
