"""Timing and tables for every benchmark. Only ratios within one run mean anything."""

import statistics
import time
from collections.abc import Callable, Iterable

from rich.console import Console
from rich.table import Table

Job = Callable[[], float]
"""Does some work and returns how much."""


def rates(jobs: dict[str, Job], rounds: int = 5) -> dict[str, float]:
    """Each job's median work a second. Jobs take turns, so that a slow spell hits them alike, after a warm-up."""
    measured: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds + 1):
        for name, job in jobs.items():
            start = time.perf_counter()
            measured[name].append(job() / (time.perf_counter() - start))
    return {name: statistics.median(values[1:]) for name, values in measured.items()}


def print_ratios(measured: dict[str, float], rows: Iterable[tuple[str, str, float]]) -> None:
    """One line for each (ours, peer, target ratio)."""
    table = Table("Ours", "A second", "Beside", "A second", "Ratio", "Target", box=None)
    for ours, peer, target in rows:
        ratio = measured[ours] / measured[peer]
        verdict = f"{target:g}" + ("" if ratio >= target else " MISSED")
        table.add_row(ours, f"{measured[ours]:,.1f}", peer, f"{measured[peer]:,.1f}", f"{ratio:,.2f}", verdict)
    Console(width=160).print(table)


def single_steps(env, actions) -> Job:
    def job() -> float:
        env.reset(seed=0)
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return len(actions)

    return job


def batch_steps(envs, actions) -> Job:
    envs.reset()

    def job() -> float:
        for row in actions:
            envs.step(row)
        return actions.shape[0] * actions.shape[1]

    return job
