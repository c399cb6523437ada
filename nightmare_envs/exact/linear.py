"""Solving (I - gamma P) x = b accurately in every entry, or refusing to."""

from collections.abc import Callable

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import lgmres, splu

from nightmare_envs.exact.graphs import reaching

Solver = Callable[[np.ndarray, bool], np.ndarray]
"""Solves for a right-hand side, with the matrix transposed or not."""

MAX_STEPS = 1e9
"""The error of a solve is float64's rounding times the longest expected episode, so this leaves seven digits."""
_MAX_REDUCED_STATES, _WIDEST_BAND, _RESIDUAL, _RAREST = 2000, 6000, 2.0**-47, 1e-300
_FEW_STATES, _FEWEST_CYCLES, _MOST_CYCLES, _LONG = 300, 4, 300, 200


class Unanswerable(ValueError):
    """The question has no answer, or none that float64 or a sane amount of memory can hold."""


class Resolvent:
    """sum_t (gamma P)^t, for a chain that stops on reaching `stop`. Results are zero at those states.

    At gamma 1 every state must have a path to them. `longest` is the longest expected discounted time until it stops.
    """

    def __init__(self, chain: sparse.csr_array, gamma: float, stop: np.ndarray) -> None:
        self._live = ~stop
        rows = gamma * chain[self._live]
        exits, onward = 1 - gamma + rows @ stop.astype(float), rows[:, self._live]
        self._exits = exits
        self._onward = onward = onward - sparse.diags_array(onward.diagonal())
        # The diagonal is the probability of leaving, summed up: 1 - P(stay) would cancel where that is small.
        leaving = exits + onward.sum(axis=1)
        self._solver: Solver = _Adaptive(sparse.csr_array(sparse.diags_array(leaving) - onward))
        self.longest = 1 / (1 - gamma) if gamma < 1 - 1 / MAX_STEPS else self._longest()
        # Only the steps that change the state add rounding.
        if not self.longest <= MAX_STEPS and not np.abs(self._solver(leaving, False)).max() <= MAX_STEPS:
            self._solver = _state_reduction(onward, exits)
            self.longest = self._longest()
        if not np.isfinite(self.longest):
            raise Unanswerable("Episodes last longer than float64 can count.")

    def ahead(self, rewards: np.ndarray) -> np.ndarray:
        """From each state, the discounted sum of the rewards to come."""
        if not np.isfinite(values := self._solve(rewards, False)).all():
            raise Unanswerable("The values are too large for float64: scale the rewards down.")
        if self.longest > _LONG and isinstance(self._solver, _Adaptive) and self._solver.is_factored:
            # Rounding adds up along an episode. In differences of neighbours' values it does not, so they correct it.
            live, moves = values[self._live], self._onward.tocoo()
            slopes = np.bincount(moves.row, moves.data * (live[moves.col] - live[moves.row]), len(live))
            values[self._live] += self._solver(rewards[self._live] - self._exits * live + slopes, False)
        return values

    def rounding(self, rewards: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """How far values of these rewards may be from the truth, if they leave such residuals."""
        errors = self._solve(residuals, False)
        if isinstance(self._solver, _Adaptive):
            return errors
        return np.minimum(errors, _RESIDUAL * len(rewards) * self._solve(np.abs(rewards), False))

    def onward(self, start: np.ndarray) -> np.ndarray:
        """From a start distribution, the discounted visits to each state."""
        counts = np.maximum(self._solve(start, True), 0)
        if (counts[self._live] < _RAREST).any():  # a rare state still counts in full in a natural gradient
            reached = reaching(self._onward.T, start[self._live] > 0)
            counts[self._live] = np.maximum(counts[self._live], _RAREST * reached)
        return counts

    def _solve(self, given: np.ndarray, transposed: bool) -> np.ndarray:
        result = np.zeros(len(given))
        if given[self._live].any():
            result[self._live] = self._solver(given[self._live], transposed)
        return result

    def _longest(self) -> float:
        return float(np.abs(self._solve(np.ones(len(self._live)), False)).max())


class _Adaptive:
    """Grids and chains factor with little fill. Well-mixed graphs do not, and on them iteration is quick.

    It iterates for about as long as factoring would take, and then factors. So neither cost nor accuracy jumps where
    one method takes over from the other.
    """

    def __init__(self, matrix: sparse.csr_array) -> None:
        size = matrix.shape[0]
        self._hubs = np.diff(matrix.indptr) + np.bincount(matrix.indices, minlength=size) >= 10 * size**0.5
        self._matrix, self._band = matrix, _band(matrix, self._hubs)
        self._cycles = min(self._band**3 // (10_000 * size + 1), _MOST_CYCLES)
        self._factors: Solver | None = None

    @property
    def is_factored(self) -> bool:
        return self._factors is not None

    def __call__(self, given: np.ndarray, transposed: bool) -> np.ndarray:
        if self._factors is None and self._cycles >= _FEWEST_CYCLES:
            solution = _iterate(self._matrix.T if transposed else self._matrix, given, self._cycles)
            if solution is not None:
                return solution
            if self._band > _WIDEST_BAND:
                raise Unanswerable(
                    f"This chain of {len(given):,} states is too tangled to factor and too slow to iterate."
                )
        self._factors = self._factors or _factorized(self._matrix, bool(self._hubs.any()))
        return self._factors(given, transposed)


def _band(matrix: sparse.csr_array, hubs: np.ndarray) -> int:
    """About the side of the greatest dense block that factoring fills in. A hub adds only one row to it."""
    if len(hubs) < _FEW_STATES or np.diff(matrix.indptr).max() <= 2:  # one successor each makes only trees and cycles
        return 0
    if hubs.all():
        return len(hubs)
    rest = abs(matrix[~hubs][:, ~hubs] if hubs.any() else matrix)
    place, entries = np.argsort(csgraph.reverse_cuthill_mckee(rest)), rest.tocoo()
    return int(np.abs(place[entries.row] - place[entries.col]).max(initial=0) + hubs.sum())


def _factorized(matrix: sparse.csr_array, has_hubs: bool) -> Solver:
    # Minimum degree halves the fill on grids, but takes quadratic time where there are hubs.
    ordering = {} if has_hubs else {"permc_spec": "MMD_AT_PLUS_A", "options": {"SymmetricMode": True}}
    try:  # pivoting on the diagonal is stable here, and keeps tiny values accurate to their own size
        factors = splu(matrix.tocsc(), diag_pivot_thresh=0, panel_size=4, relax=4, **ordering)
    except RuntimeError:  # singular to float64
        return lambda given, _: np.full(len(given), np.inf)
    return lambda given, transposed: factors.solve(given, "T" if transposed else "N")


def _iterate(matrix: sparse.csr_array, given: np.ndarray, cycles: int) -> np.ndarray | None:
    """LGMRES is accurate only beside the largest entry. So each cycle is aimed at the rows that are still
    wrong beside their own terms, until none is. None if the cycles do not suffice."""
    solution, sizes, directions = np.zeros(len(given)), abs(matrix), list[tuple[np.ndarray, np.ndarray]]()
    for cycle in range(cycles):
        residual = given - matrix @ solution
        shares = np.abs(residual) / (np.abs(given) + sizes @ np.abs(solution) + _RAREST)
        if shares.max() <= _RESIDUAL:
            return solution
        residual[shares <= _RESIDUAL / 8] = 0
        scale = np.abs(residual).max()
        steps = 90 if cycle % 8 == 7 else 30  # very long episodes show only in a long cycle
        solution += scale * lgmres(matrix, residual / scale, rtol=1e-8, maxiter=1, inner_m=steps, outer_v=directions)[0]
    return None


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
