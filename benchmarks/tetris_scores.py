"""The Tetris scores that the docs quote: `python benchmarks/tetris_scores.py small|splitting|tall|best [GAMES]`.

No controller was chosen on these seeds.
"""

import sys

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


def best(games: int = 16) -> None:
    """Games of at most 50 million pieces. Deaths are a Poisson process, which bounds the lines per death."""
    print("best", estimated("best"), flush=True)
    result = tetris.play("best", games, height=20, seed=SEED, max_pieces=50_000_000)
    lines, deaths = result.lines.sum(), int((~result.capped).sum())
    print(
        f"played {lines:,} lines, {deaths} deaths: over {lines / stats.gamma.ppf(0.95, deaths + 1):,.0f} a game, at 95%"
    )


if __name__ == "__main__":
    {"small": small, "splitting": splitting, "tall": tall, "best": best}[sys.argv[1]](*map(int, sys.argv[2:]))
