"""The loops that NumPy is slow at, over rows of a few numbers each."""

import math
from functools import partial

import numpy as np

from nightmare_base.compiling import compile_cached

# Numba's cache watches only this file, so kernels use no constant from another. The tests hold these to the policies'.
UNFLAGGED, ILLEGAL = np.float32(-1e30), np.float32(-4e30)
_LEAST_LOGIT, _LOG_2 = np.float32(-60), np.float32(math.log(2))
_TAYLOR = tuple(np.float32(1 / math.factorial(k)) for k in range(6, -1, -1))
_kernel = partial(compile_cached, fastmath={"reassoc", "contract", "nsz"})


@_kernel
def row_scores(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """rows[:, :-1] @ weights, with no copy of the rows. Unsigned indices spare Numba's check for negative ones."""
    flat, size, scores = rows.reshape(-1), rows.shape[1], np.empty(len(rows), np.float32)
    padded = np.zeros(size, np.float32)
    padded[:-1] = weights
    for row in range(len(scores)):
        total = np.float32(0)
        for k in range(size):
            total += flat[np.uint64(row * size + k)] * padded[k]
        scores[row] = total
    return scores


@_kernel
def mask_unflagged(rows: np.ndarray, scores: np.ndarray) -> bool:
    """Rule out each action whose row ends in 0. Returns whether every flag is 0 or 1."""
    last, flags_are_sound = np.uint64(rows.shape[1] - 1), True
    for row in range(len(scores)):
        flag = rows[row, last]
        flags_are_sound &= (flag == 0) | (flag == 1)
        scores[row] = scores[row] if flag else UNFLAGGED
    return flags_are_sound


@_kernel
def mask_illegal(logits: np.ndarray, masks: np.ndarray) -> None:
    each, legal = logits.reshape(-1), masks.reshape(-1)
    for i in range(len(each)):
        each[i] = each[i] if legal[i] else ILLEGAL


@_kernel
def exponentiate(logits: np.ndarray) -> np.ndarray:
    """Shift each row in place so that its largest is 0, and return the exponentials.

    exp(x) = 2^n exp(r), and 0 below -60. NumPy's own takes a slow path for every masked action.
    """
    for state in range(len(logits)):
        best = ILLEGAL
        for action in range(logits.shape[1]):
            best = logits[state, action] if logits[state, action] > best else best
        for action in range(logits.shape[1]):
            logits[state, action] -= best
    flat, odds = logits.reshape(-1), np.empty(logits.size, np.float32)
    for i in range(len(flat)):
        x = flat[i] if flat[i] > _LEAST_LOGIT else _LEAST_LOGIT
        n = np.int32(x / _LOG_2 - np.float32(0.5))
        r, series = x - np.float32(n) * _LOG_2, np.float32(0)
        for term in _TAYLOR:
            series = series * r + term
        power = np.int32((n + 127) << 23).view(np.float32)
        odds[i] = np.float32(0) if flat[i] <= _LEAST_LOGIT else series * power
    return odds.reshape(logits.shape)


@_kernel
def draw(odds: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    actions, running = np.zeros(len(odds), np.int64), np.empty(odds.shape[1], np.float32)
    for state in range(len(odds)):
        total = np.float32(0)
        for action in range(len(running)):
            total += odds[state, action]
            running[action] = total
        for action in range(len(running) - 1):
            actions[state] += running[action] <= uniform[state] * total
    return actions


@_kernel
def weighted_gaps(weights: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """sum_a weights (first - second), for each row."""
    sums = np.empty(len(weights), np.float32)
    for state in range(len(weights)):
        total = np.float32(0)
        for action in range(weights.shape[1]):
            total += weights[state, action] * (first[state, action] - second[state, action])
        sums[state] = total
    return sums


@_kernel
def sum_by_row(places: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """A table of `count` rows, with each of `rows` added at its place. The places have been used as indices before."""
    sums = np.zeros((count, rows.shape[1]), np.float32)
    for i in range(len(places)):
        for column in range(rows.shape[1]):
            sums[places[i], column] += rows[i, column]
    return sums
