"""The mean score of a controller that almost never dies, by multilevel splitting on the height of the stack.

Play falls into cycles: from a low stack up to a first level, and back down or to death. The chance that a cycle
ends in death is the product, over the levels above, of the chance of reaching each from the one before. Each factor
is large enough to measure, from copies of the boards that got that far. Then

    lines per game = lines per cycle / chance of death per cycle.
"""

from collections.abc import Mapping
from threading import Event
from typing import NamedTuple

import numpy as np

from nightmare_base.arguments import whole_number
from nightmare_envs.core.rng import SharedStream, draw_keys
from nightmare_envs.tetris.controllers import LinearController
from nightmare_envs.tetris.games import on_threads, play_until
from nightmare_envs.tetris.kernels.rules import begin_games
from nightmare_envs.tetris.state import OVER, PIECE, UNDEALT, empty_states, stack_heights

_SETTLING_PIECES, _CYCLES = 100, 8


class Estimate(NamedTuple):
    """Mean lines per game with its 95% interval, and the pieces that were played to find it."""

    lines: float
    low: float
    high: float
    pieces: int


def estimate(
    controller: str | Mapping[str, float],
    *,
    height: int = 20,
    width: int = 10,
    seed: int = 0,
    copies: int = 4000,
    repeats: int = 16,
    threads: int | None = None,
    rules: str = "research",
    lookahead: int = 0,
) -> Estimate:
    """Estimate what `play` would average, in seconds where whole games would take days.

    :param copies: Boards played on from each level.
    :param repeats: Independent estimates of the rate of death. The interval is Student's, from their spread.
    """
    from scipy import stats

    player = LinearController(controller, width, height, rules, lookahead)
    whole_number("copies", copies, 100, 10**6)
    generators = np.random.default_rng(whole_number("seed", seed, 0)).spawn(whole_number("repeats", repeats, 2, 10**4))
    splits = on_threads(lambda generator, stop: _Split(player, copies, generator, stop).run(), generators, threads)
    lines, deaths, pieces = np.transpose(splits)
    rate = deaths.mean()
    margin = stats.t.ppf(0.975, repeats - 1) * stats.sem(deaths)
    with np.errstate(divide="ignore"):
        middle, low, high = lines.mean() / np.array([rate, rate + margin, max(rate - margin, 0)])
    return Estimate(float(middle), float(low if rate else 0), float(high), int(pieces.sum()))


class _Split:
    def __init__(self, player: LinearController, copies: int, generator: np.random.Generator, stop: Event) -> None:
        self.player, self.copies, self.generator, self.stop, self.pieces = player, copies, generator, stop, 0

    def run(self) -> tuple[float, float, int]:
        """Lines and deaths for each piece played, and the pieces that this took."""
        games = self._dealt(empty_states(self.copies // _CYCLES, self.player.width))
        self._play(games, max_pieces=_SETTLING_PIECES)
        low = min(int(np.median(stack_heights(games, self.player.width))), self.player.height - 1)
        self._cycle(games, low)  # not counted: it only brings each game to the start of a cycle
        before = self.pieces
        cycles = [self._cycle(games, low) for _ in range(_CYCLES)]
        boards, lines = np.concatenate([boards for boards, _ in cycles]), sum(lines for _, lines in cycles)
        played = self.pieces - before
        rate = len(boards) / played
        for level in range(low + 3, self.player.height + 2):  # only death reaches the last
            boards = self._dealt(boards[np.resize(self.generator.permutation(len(boards)), self.copies)])
            self._play(boards, low=low, high=level)
            reached = (boards[:, OVER] == 1) | (stack_heights(boards, self.player.width) >= level)
            boards, rate = boards[reached], rate * reached.mean()
            if not len(boards):
                break
        return lines / played, rate, self.pieces

    def _cycle(self, games: np.ndarray, low: int) -> tuple[np.ndarray, int]:
        """One cycle of each game. Returns the boards as they reached the first level, and the lines cleared."""
        lines = self._play(games, high=low + 2)
        arrivals = games.copy()
        lines += self._play(games, low=low)
        dead = games[:, OVER] == 1
        games[dead] = self._dealt(empty_states(int(dead.sum()), self.player.width))
        return arrivals, lines

    def _play(self, states: np.ndarray, **stops: int) -> int:
        lines, pieces = play_until(self.player, states, self.stop, **stops)
        self.pieces += int(pieces.sum())
        return int(lines.sum())

    def _dealt(self, states: np.ndarray) -> np.ndarray:
        """With new pieces. Play stops at a level before it looks at the piece, so the boards do not depend on it."""
        states[:, PIECE] = UNDEALT
        begin_games(states, draw_keys(SharedStream(self.generator, len(states))))
        return states
