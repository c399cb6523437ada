"""Solving (I - gamma P) x = b accurately, or refusing to."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import lgmres, splu

Solver = Callable[[np.ndarray, bool], np.ndarray]

MAX_STEPS = 1e9
"""The error of a solve is float64's rounding times the longest expected episode, so this leaves seven digits."""
_MAX_BAND_ENTRIES, _MAX_REDUCED_STATES, _RESIDUAL, _RAREST = 10**8, 2000, 1e-13, 1e-150


class Unanswerable(ValueError):
    """The question has no answer, or none that float64 or a sane amount of memory can hold."""


def reaching(chain: sparse.csr_array, targets: np.ndarray) -> np.ndarray:
    """Which states have a path to a target."""
    if not targets.any():
        return targets.copy()
    return np.isfinite(csgraph.dijkstra(chain.T, indices=np.flatnonzero(targets), unweighted=True, min_only=True))


class Resolvent:
    """sum_t (gamma P)^t, for a chain that stops on reaching `stop`. Results are zero at those states.

    `longest` is the longest expected discounted time until it stops. `noise` is the error of a solve, relative to
    its largest entry, where that is more than rounding.
    """

    def __init__(self, chain: sparse.csr_array, gamma: float, stop: np.ndarray) -> None:
        if gamma == 1 and len(stuck := np.flatnonzero(~reaching(chain, stop))):
            raise Unanswerable(f"From state {stuck[0]} the policy never ends: give a horizon, or gamma below 1.")
        self._live = ~stop
        rows = gamma * chain[self._live]
        exits, onward = 1 - gamma + rows @ stop.astype(float), rows[:, self._live]
        onward = onward - sparse.diags_array(onward.diagonal())
        self._onward = onward
        # The diagonal is the chance of leaving, summed up: 1 - P(stay) would cancel where that is small.
        matrix = sparse.csr_array(sparse.diags_array(exits + onward.sum(axis=1)) - onward)
        direct = _factors_are_small(matrix)
        self._solver = _factorized(matrix) if direct else partial(_iterate, matrix)
        self.longest = 1 / (1 - gamma) if gamma < 1 - 1 / MAX_STEPS else self._longest()
        self.noise = 0.0 if direct else 100 * _RESIDUAL * self.longest
        if not self.longest <= MAX_STEPS:
            self._solver = _state_reduction(onward, exits)
            self.longest = self._longest()
            if not np.isfinite(self.longest):
                raise Unanswerable("Episodes last longer than float64 can count.")

    def ahead(self, rewards: np.ndarray) -> np.ndarray:
        """From each state, the discounted sum of the rewards to come."""
        return self._solve(rewards, False)

    def onward(self, start: np.ndarray) -> np.ndarray:
        """From a start distribution, the discounted visits to each state."""
        counts = np.maximum(self._solve(start, True), 0)
        if (counts[self._live] < _RAREST).any():  # a rare state still counts in full in a natural gradient
            reached = reaching(self._onward.T, start[self._live] > 0)
            counts[self._live] = np.maximum(counts[self._live], _RAREST * reached)
        return counts

    def _solve(self, given: np.ndarray, transposed: bool) -> np.ndarray:
        result = np.zeros(len(given))
        result[self._live] = self._solver(given[self._live], transposed)
        return result

    def _longest(self) -> float:
        return float(np.abs(self.ahead(np.ones(len(self._live)))).max())


def _factors_are_small(matrix: sparse.csr_array) -> bool:
    """Grids and chains factor with little fill. Well-mixed graphs do not, and on them iteration is quick."""
    if (size := matrix.shape[0]) <= _MAX_REDUCED_STATES:
        return True
    place, entries = np.argsort(csgraph.reverse_cuthill_mckee(matrix)), matrix.tocoo()
    band = int(np.abs(place[entries.row] - place[entries.col]).max())
    return band * size <= _MAX_BAND_ENTRIES and band <= 1500


def _factorized(matrix: sparse.csr_array) -> Solver:
    try:  # pivoting on the diagonal is stable here, and keeps tiny values accurate to their own size
        factors = splu(matrix.tocsc(), diag_pivot_thresh=0)
    except RuntimeError:  # singular to float64
        return lambda given, _: np.full(len(given), np.inf)
    return lambda given, transposed: factors.solve(given, "T" if transposed else "N")


def _iterate(matrix: sparse.csr_array, given: np.ndarray, transposed: bool) -> np.ndarray:
    matrix, solution = matrix.T if transposed else matrix, np.zeros(len(given))
    for _ in range(50):
        allowed = _RESIDUAL * max(np.linalg.norm(given), np.linalg.norm(solution))
        solution, unfinished = lgmres(matrix, given, solution, rtol=0, atol=allowed, maxiter=4)
        if not unfinished:
            return solution
    raise Unanswerable(f"This chain of {len(given):,} states is too tangled to factor and too slow to iterate.")


@np.errstate(all="ignore")
def _state_reduction(onward: sparse.csr_array, exits: np.ndarray) -> Solver:
    """Gaussian elimination with no subtraction (Grassmann, Taksar and Heyman), accurate however rare the exit."""
    if len(exits) > _MAX_REDUCED_STATES:
        raise Unanswerable(f"Episodes of over {MAX_STEPS:g} steps are solved for {_MAX_REDUCED_STATES} states at most.")
    flows, exits, pivots = onward.toarray(), exits.copy(), np.empty(len(exits))
    for k in range(len(exits)):
        sources, sinks = k + 1 + np.flatnonzero(flows[k + 1 :, k]), k + 1 + np.flatnonzero(flows[k, k + 1 :])
        pivots[k] = exits[k] + flows[k, sinks].sum()
        flows[sources, k] /= pivots[k]
        flows[np.ix_(sources, sinks)] += np.outer(flows[sources, k], flows[k, sinks])
        exits[sources] += flows[sources, k] * exits[k]
    factors = -flows
    np.fill_diagonal(factors, pivots)
    return lambda given, transposed: linalg.lu_solve((factors, np.arange(len(exits))), given, transposed, False, False)
