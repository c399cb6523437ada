"""Gauss-Seidel sweeps in a good order, for MDPs in which value must travel far, such as grids and mazes.

One pass in that order carries value the whole way, but where moves may slip back, each pass corrects only one more
slip. So a window slides along the order, gaining a level at each sweep and dropping those that have converged. A state
then needs a few dozen updates however long the way is, and they happen while its rows are in the cache.
"""

import numpy as np

from nightmare_envs.core.jit import kernel
from nightmare_envs.exact.solver.bellman import TINY, Accuracy, allowed_residual
from nightmare_envs.exact.solver.model import Model, restricted
from nightmare_envs.exact.solver.ordering import best_first
from nightmare_envs.exact.solver.packed import Packed, allocate, pack, value_at

_NARROWEST, _WIDEST, _IMPROVE_EVERY, _RARE, _DEEP = 3, 128, 8, 1e-3, 5000


class Wavefront:
    """It sweeps a copy of the model whose states are numbered in their order, and so reads memory in order."""

    def __init__(self, model: Model) -> None:
        self.ordering = best_first(model)
        self._model = restricted(model, self.ordering.states)
        self._packed = allocate(self._model, np.arange(len(self.ordering.states), dtype=np.uint32))

    def sweep(self, values: np.ndarray, accuracy: Accuracy, sweeps: int) -> int:
        """Update values in place until they seem to have converged, or for about `sweeps`. Returns the sweeps spent."""
        states, levels = self.ordering.states, self.ordering.levels
        ordered = np.append(values[states], 0.0)
        # A long slip disturbs levels that the window has dropped. Sweeps of all are then better, if the way is short.
        if self.ordering.long_slips < _RARE * len(states) or len(levels) > _DEEP:
            spent = _slide(self._model, self._packed, levels, ordered, accuracy) // len(states)
        else:
            spent = _repeat(self._model, self._packed, ordered, accuracy, sweeps)
        values[states] = ordered[:-1]
        return spent


@kernel
def _repeat(model: Model, packed: Packed, values: np.ndarray, accuracy: Accuracy, sweeps: int) -> int:
    """Sweeps of all the states."""
    size, spent = len(packed.states), 1
    while _improve(model, packed, values, accuracy, 0, size) and spent < sweeps:
        for _ in range(_IMPROVE_EVERY):
            spent += 1
            if not _evaluate(packed, values, accuracy, 0, size, True):
                break
    return spent


@kernel
def _slide(model: Model, packed: Packed, levels: np.ndarray, values: np.ndarray, accuracy: Accuracy) -> int:
    """One passage of the window. Returns the number of updates."""
    rear, sweep, count, updates = 0, 0, len(levels) - 1, 0
    while rear < count:
        rear = max(rear, sweep - _WIDEST)
        for level in range(rear, min(sweep + 1, count)):
            start, stop, moved = levels[level], levels[level + 1], True
            due, leaving = (sweep - level) % _IMPROVE_EVERY == 0, level == rear and sweep - level >= _NARROWEST
            if not due:
                moved = _evaluate(packed, values, accuracy, start, stop, leaving)
            if due or not moved:
                moved = _improve(model, packed, values, accuracy, start, stop)
            rear, updates = rear + (leaving and not moved), updates + int(np.int64(stop - start))
        sweep += 1
    return updates


@kernel
def _moves(accuracy: Accuracy, old: float, new: float) -> bool:
    return abs(new - old) > allowed_residual(accuracy, new, abs(new))


@kernel
def _evaluate(packed: Packed, values: np.ndarray, accuracy: Accuracy, start: int, stop: int, watch: bool) -> bool:
    """Back up each state under its present action. Unless asked to `watch`, it takes for granted that some moved."""
    moved = not watch
    for place in range(start, stop):
        state, value = packed.states[place], value_at(packed, values, place)
        moved = moved or _moves(accuracy, values[state], value)
        values[state] = value
    return moved


@kernel
def _improve(model: Model, packed: Packed, values: np.ndarray, accuracy: Accuracy, start: int, stop: int) -> bool:
    """Back up each state under its best action, which becomes its present one."""
    moved = False
    for place in range(start, stop):
        state, best, choice = packed.states[place], -np.inf, -1
        for action in range(model.rewards.shape[1]):
            value = _value_if_repeated(model, values, state, action)
            choice, best = (action if value > best else choice), max(value, best)
        if choice != packed.actions[place] and choice >= 0:
            pack(model, packed, place, choice)
        best = value_at(packed, values, place)  # rounded as the other sweeps round it, or they would never agree
        best = best if abs(best) >= TINY else 0.0  # smaller numbers are slow to compute with
        moved |= _moves(accuracy, values[state], best)
        values[state] = best
    return moved


@kernel
def _value_if_repeated(model: Model, values: np.ndarray, state: int, action: int) -> float:
    """The value of taking the action until the agent has left the state; -inf if at gamma 1 it never does."""
    move, total, staying = np.uint64(state * model.rewards.shape[1] + action), 0.0, 0.0
    for outcome in range(model.firsts[move], model.firsts[move + np.uint64(1)]):
        arrival = model.arrivals[outcome]
        if arrival == state:
            staying = model.probabilities[outcome]
        else:
            total += model.probabilities[outcome] * values[arrival]
    value = model.rewards[state, action] + model.gamma * total
    if staying:
        divisor = 1 - model.gamma * staying
        return value / divisor if divisor > 0 else -np.inf
    return value
