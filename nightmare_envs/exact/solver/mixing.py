"""Modified policy iteration, for MDPs that soon forget where they began.

There the error of the values is soon the same in every state, and would then fade only as gamma^t. So after each
Gauss-Seidel sweep that common error is estimated and removed, and the sweeps needed do not grow with gamma.
"""

import numpy as np

from nightmare_envs.core.jit import kernel
from nightmare_envs.exact.solver.bellman import ROUNDING, Greedy, accuracy_for
from nightmare_envs.exact.solver.model import Model
from nightmare_envs.exact.solver.packed import Packed, allocate, pack, value_at

_MAX_ROUNDS, _MAX_SWEEPS, _PATIENCE, _SLOWEST_RATE, _BALL = 40, 400, 8, 0.93, 256


def may_mix(model: Model) -> bool:
    """False where episodes end and the states near one state have few new neighbours, as on a grid."""
    if not model.terminal.any():
        return True
    size = len(model.terminal)
    return _expands(model, max(min(size // 4, _BALL), size // 32), np.zeros(size, bool), np.empty(size, np.int64))


def converge(greedy: Greedy, tolerance: float, steps: float) -> bool:
    """Whether values were found that `greedy` accepts. It gives up as soon as sweeps prove slow."""
    model, values, live = greedy.model, np.zeros(len(greedy.values)), 1.0 - greedy.model.terminal
    packed = allocate(model, np.flatnonzero(~model.terminal).astype(np.uint32))
    _repack(model, packed, greedy.actions)
    # What one sweep does to an error of 1 in every state tells how much common error a sweep's change stands for.
    response = -_sweep(packed._replace(rewards=values), live.copy())[0]
    if not model.terminal.any():  # from the right level, the first sweeps leave no slope along the order of the states
        values += packed.rewards / packed.repeats
        values += model.gamma * steps * values.mean()
    reduction, enough = 0.3, 0.0
    for _ in range(_MAX_ROUNDS):
        if not (response > 0 and _evaluate(packed, values, live, response, reduction, enough)):
            return False
        _back_up(packed, values, greedy.backed_up)
        if greedy.accepts(values, accuracy_for(tolerance, steps, values), primed=True):
            return True
        # The fewer actions change, the more it pays to evaluate the policy well.
        changed = _repack(model, packed, greedy.actions)
        reduction = (changed / len(values)) ** 0.5
        values[:], enough = greedy.backed_up, greedy.residual / greedy.excess
    return False


@kernel
def _expands(model: Model, limit: int, seen: np.ndarray, queue: np.ndarray) -> bool:
    """Whether a breadth-first search that has read `limit` states has found half as many again."""
    n_actions, count = model.rewards.shape[1], 1
    queue[0] = np.argmin(model.terminal)
    seen[queue[0]] = True
    for place in range(limit):
        if place == count or count > 1.5 * limit:
            break
        for outcome in range(model.firsts[queue[place] * n_actions], model.firsts[(queue[place] + 1) * n_actions]):
            arrival = model.arrivals[outcome]
            if not seen[arrival]:
                seen[arrival], queue[count], count = True, arrival, count + 1
    return count > 1.5 * limit


@kernel
def _repack(model: Model, packed: Packed, actions: np.ndarray) -> int:
    """Returns how many actions changed."""
    changed = 0
    for place, state in enumerate(packed.states):
        if actions[state] != packed.actions[place]:
            pack(model, packed, place, actions[state])
            changed += 1
    return changed


@kernel
def _back_up(packed: Packed, values: np.ndarray, results: np.ndarray) -> None:
    for place in range(np.uint64(len(packed.states))):
        state, value = packed.states[place], value_at(packed, values, place)
        repeats = packed.repeats[place]
        results[state] = value if repeats == 1 else values[state] + (value - values[state]) / repeats


@kernel
def _sweep(packed: Packed, values: np.ndarray) -> tuple[float, float]:
    """A weighted sum of the changes, and the greatest. Later states weigh more, as more read their old value."""
    drift, greatest, weight = 0.0, 0.0, 1.0
    for place in range(np.uint64(len(packed.states))):
        state, value = packed.states[place], value_at(packed, values, place)
        change = value - values[state]
        values[state], drift, greatest, weight = value, drift + weight * change, max(greatest, abs(change)), weight + 1
    return drift, greatest


@kernel
def _evaluate(
    packed: Packed, values: np.ndarray, live: np.ndarray, response: float, reduction: float, enough: float
) -> bool:
    """Sweep until changes have shrunk by `reduction`, or are below `enough`. False if they shrink too slowly."""
    bar = np.inf
    for sweep in range(_MAX_SWEEPS):
        drift, change = _sweep(packed, values)
        if sweep == 0:
            enough = max(enough, reduction * change)
        if change <= max(enough, ROUNDING * abs(values[packed.states[0]])):
            return True
        if sweep % _PATIENCE == 0:
            if not change < bar:
                return False
            bar = change * _SLOWEST_RATE**_PATIENCE
        common = drift / response
        for state in range(len(values)):
            values[state] += common * live[state]
    return False
