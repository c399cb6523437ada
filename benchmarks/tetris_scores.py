"""The Tetris scores that the docs quote: `python benchmarks/tetris_scores.py small|splitting|tall|best [GAMES]`.

No controller was chosen on these seeds.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

from scipy import stats

from nightmare_envs import tetris

SEED = 2027


def played(controller: str, games: int, **options) -> str:
    lines = tetris.play(controller, games, seed=SEED, **options).lines
    return f"played {lines.mean():,.0f} +- {stats.sem(lines):,.0f} over {games:,} games"


def estimated(controller: str, **options) -> str:
    return "estimated {:,.0f} [{:,.0f}, {:,.0f}]".format(*tetris.estimate(controller, seed=SEED, **options))


def small(games: int = 2000) -> None:
    for controller in tetris.CONTROLLERS:
        print(controller, played(controller, games), flush=True)
    print("best", played("best", 5000), flush=True)
    for controller in ("dt10", "best"):
        print(
            controller,
            "with lookahead=3",
            estimated(controller, height=10, lookahead=3, copies=1000, repeats=8),
            flush=True,
        )


def splitting(games: int = 200) -> None:
    for height in (10, 12, 14, 16):
        print(height, played("dellacherie", games, height=height), estimated("dellacherie", height=height), flush=True)


def tall(games: int = 30) -> None:
    for rules in ("research", "steered"):
        print(
            rules,
            played("dellacherie", games, height=20, rules=rules),
            estimated("dellacherie", rules=rules),
            flush=True,
        )


def best(games: int = 12) -> None:
    """Whole games, of about five minutes each. Their scores are exponential, which gives the interval."""
    print("best", estimated("best"), flush=True)
    scores = []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for game in pool.map(lambda i: tetris.play("best", 1, height=20, seed=SEED + i, max_pieces=None), range(games)):
            scores.append(int(game.lines[0]))
            low, high = sum(scores) / stats.gamma.ppf([0.975, 0.025], len(scores))
            mean = sum(scores) / len(scores)
            print(f"game {len(scores)}: {scores[-1]:,}; mean {mean:,.0f} [{low:,.0f}, {high:,.0f}]", flush=True)


if __name__ == "__main__":
    {"small": small, "splitting": splitting, "tall": tall, "best": best}[sys.argv[1]](*map(int, sys.argv[2:]))
