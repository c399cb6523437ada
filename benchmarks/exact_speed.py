"""`exact.solve` beside QuantEcon's modified policy iteration and mdpsolver: `python benchmarks/exact_speed.py`.

All run on one core, to a policy within 1e-8 of the optimum, and are timed in CPU seconds. Compiling, and building each
library's own model object, are left out. Arguments choose sizes and families, as in `10000 grid`. `limits` times a
million cells, and the sizes on the way there, with their peak memory.
"""

import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable
from itertools import pairwise

import exact_cases as cases
import mdpsolver
import numpy as np
from quantecon.markov import DiscreteDP
from scipy import sparse
from threadpoolctl import threadpool_limits

from nightmare_envs import FiniteMDP, exact

TOLERANCE, TARGET, ROUNDS, SECONDS_A_CASE = 1e-8, 2, 9, 8
PATIENCE = 10
"""A peer is stopped once it has taken this many times as long as ours, and at least a second."""
MAX_OUTCOMES = 6 * 10**7
"""A case with more is left out, for the memory that mdpsolver's lists would take."""

Solver = Callable[[], np.ndarray]


def quantecon(mdp: FiniteMDP) -> Callable[[], Solver]:
    states, actions = np.divmod(np.arange(mdp.rewards.size), mdp.n_actions)
    model = DiscreteDP(mdp.rewards.ravel(), sparse.csr_matrix(mdp.transitions), mdp.gamma, states, actions)
    return lambda: lambda: model.solve("mpi", epsilon=TOLERANCE, max_iter=10**7).v


def mdpsolver_mpi(mdp: FiniteMDP) -> Callable[[], Solver]:
    def nested(entries: np.ndarray) -> list[list[list[float]]]:
        flat, firsts = entries.tolist(), mdp.transitions.indptr.tolist()
        rows = [flat[first:end] for first, end in pairwise(firsts)]
        return [rows[first : first + mdp.n_actions] for first in range(0, len(rows), mdp.n_actions)]

    probabilities, columns = nested(mdp.transitions.data), nested(mdp.transitions.indices)

    def fresh() -> Solver:
        """A model that has been solved starts from its answer, so each round gets a new one."""
        model = mdpsolver.model()
        model.mdp(mdp.gamma, mdp.rewards.tolist(), tranMatProbs=probabilities, tranMatColumns=columns)
        return lambda: model.solve(tolerance=TOLERANCE, parallel=False) or np.array(model.getValueVector())

    return fresh


def timed(solver: Solver) -> tuple[float, np.ndarray]:
    start = time.process_time()
    values = solver()
    return time.process_time() - start, values


def finishes(solver: Solver, seconds: float) -> bool:
    """Tried in a child process, since compiled code cannot be interrupted."""
    child = multiprocessing.get_context("fork").Process(target=solver)
    child.start()
    child.join(seconds)
    finished = child.exitcode == 0
    child.kill()
    child.join()
    return finished


def race(mdp: FiniteMDP) -> str:
    """Median milliseconds of rounds in which the solvers take turns, and ours beside the faster peer."""
    makers = {"ours": lambda: lambda: exact.solve(mdp, TOLERANCE).values, "QuantEcon": quantecon(mdp)}
    makers["mdpsolver"] = mdpsolver_mpi(mdp)
    first, truth = timed(makers["ours"]())
    limit = max(PATIENCE * first, 1)
    running = {name: make for name, make in makers.items() if name == "ours" or finishes(make(), limit)}
    times: dict[str, list[float]] = {name: [] for name in running}
    while len(times["ours"]) < ROUNDS and sum(map(sum, times.values())) < SECONDS_A_CASE:
        for name, make in running.items():
            if first < 0.05:  # so that a quick job does not pay for the caches and pages that the last one disturbed
                make()()
            seconds, values = timed(make())
            times[name].append(seconds)
            if name == "QuantEcon":  # its values carry the same guarantee, so this checks ours
                assert np.abs(values - truth).max() <= TOLERANCE
    medians = {name: statistics.median(each) for name, each in times.items()}
    cells = [f"{1e3 * medians[name]:,.2f}" if name in medians else f"> {1e3 * limit:,.0f}" for name in makers]
    peer = min((seconds for name, seconds in medians.items() if name != "ours"), default=None)
    ratio = (peer or limit) / medians["ours"]
    return " | ".join([*cells, f"{'' if peer else '> '}{ratio:.1f}{'' if ratio >= TARGET else ' MISSED'}"])


def report_cost(name: str, side: int) -> None:
    built, mdp = time.process_time(), cases.LARGE[name](side)
    built, (solved, _) = time.process_time() - built, timed(lambda: exact.solve(mdp).values)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"| {name} | {mdp.n_states:,} | {built:.1f} | {solved:.2f} | {peak:.2f} |", flush=True)


def limits(names: list[str]) -> None:
    print("| MDP | States | Seconds to build | Seconds to solve | Peak GB |")
    for name in (name for name in cases.LARGE if all(word in name for word in names)):
        for side in 251, 451, 501, 707, 999:
            child = multiprocessing.get_context("fork").Process(target=report_cost, args=(name, side))
            child.start()
            child.join()


def main(words: list[str]) -> None:
    for small in cases.random_mdp(100, 3, 3, 0.9), cases.grid(9, 0.1, 0.9), cases.car(20, 0.9):
        quantecon(small)()()
        exact.solve(small), exact.solve(small.replace(gamma=1 if small.terminal.any() else 0.5))
    if words[:1] == ["limits"]:
        return limits(words[1:])
    sizes, names = [int(word) for word in words if word.isdigit()], [word for word in words if not word.isdigit()]
    families, names = (cases.HARDER, []) if names == ["harder"] else (cases.FAMILIES, names)
    print("| MDP | States | Ours, ms | QuantEcon | mdpsolver | Ratio |")
    for family, make in families.items():
        per_state = make(1000).transitions.nnz / 1000
        for size in sizes or cases.SIZES:
            if all(name in family for name in names) and size * per_state <= MAX_OUTCOMES:
                print(f"| {family} | {size:,} | {race(make(size))} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(sys.argv[1:])
