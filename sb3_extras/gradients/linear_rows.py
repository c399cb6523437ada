"""A linear `ActionFeaturePolicy` on the CPU, in compiled code.

Its work is a few multiplications for each action, so in torch nearly all the time goes into passes over
temporary tensors. The tests hold everything here equal to the torch version, which serves every other case.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch as th

from sb3_extras.gradients.surrogate import Surrogate
from sb3_extras.policies.action_feature import RESCALED_FLAGS, ActionFeaturePolicy
from sb3_extras.policies.softmax import MASKED

_LEAST_LOGIT, _LOG_2 = np.float32(-60), np.float32(math.log(2))
_TAYLOR = tuple(np.float32(1 / math.factorial(k)) for k in range(6, -1, -1))
_kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})


def has_linear_rows(policy: Any) -> bool:
    return type(policy) is ActionFeaturePolicy and policy.is_linear and policy.device.type == "cpu"


def row_sampler(policy: Any, generator: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
    weights = _padded_weights(policy)
    return lambda observations: _draw(_exp(_logits(observations, weights)), generator.random(len(observations)))


class RowSurrogate(Surrogate):
    """The surrogate without an entropy bonus. Its old policy is kept as arrays of logits and their exponentials."""

    _old: list[Any]

    def mean_entropy(self) -> float:
        return -sum(float(taken.sum()) for *_, taken in self._old) / len(self.batch)

    def measure(self) -> tuple[float, float]:
        objective = kl = 0.0
        for rows, old_logits, old_odds, old_totals, old_taken in self._old:
            _, logits, _, totals, taken = self._forward(rows)
            objective += float(np.exp(taken - old_taken) @ self._factors(rows))
            kl += _mean_gaps(old_odds, old_totals, old_logits, logits) + float(np.log(totals / old_totals).sum())
        return objective, kl / len(self.batch)

    def _differentiate_chunk(self, rows: slice) -> th.Tensor:
        observations, logits, odds, totals, taken = self._forward(rows)
        self._old.append((rows, logits, odds, totals, taken))
        factors = self._factors(rows)
        self.objective += float(factors.sum())
        pulls = odds * (-factors / totals)[:, None]  # the score is sum_a (1[a was played] - pi(a)) features(a)
        pulls[np.arange(len(pulls)), self.batch.actions.numpy()[rows]] += factors
        return th.from_numpy(pulls.ravel() @ observations.reshape(pulls.size, -1))[:-1]

    def _factors(self, rows: slice) -> np.ndarray:
        return self._weights.numpy()[rows] * self._advantages.numpy()[rows]

    def _forward(self, rows: slice) -> tuple[np.ndarray, ...]:
        observations = self.batch.observations(rows).float().numpy()
        logits = _logits(observations, _padded_weights(self.actor.policy))
        odds = _exp(logits)
        totals = odds @ np.ones(odds.shape[1], np.float32)
        taken = logits[np.arange(len(logits)), self.batch.actions.numpy()[rows]] - np.log(totals)
        return observations, logits, odds, totals, taken


def _logits(observations: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Masked logits whose largest is 0 at each state. `weights` ends with a zero, for the flag."""
    rows = np.ascontiguousarray(observations, np.float32).reshape(-1, len(weights))
    logits = (rows @ weights).reshape(len(observations), -1)
    if not _mask_and_shift(rows, logits):
        raise ValueError(RESCALED_FLAGS)
    return logits


def _padded_weights(policy: Any) -> np.ndarray:
    return np.append(policy.weights, np.float32(0))


@_kernel
def _mask_and_shift(rows: np.ndarray, logits: np.ndarray) -> bool:
    each, last, flags_are_sound = logits.reshape(-1), np.uint64(rows.shape[1] - 1), True
    for row in range(len(each)):
        flag = rows[row, last]
        flags_are_sound &= (flag == 0) | (flag == 1)
        each[row] = each[row] if flag else np.float32(MASKED)
    for state in range(len(logits)):
        best = np.float32(MASKED)
        for action in range(logits.shape[1]):
            best = logits[state, action] if logits[state, action] > best else best
        for action in range(logits.shape[1]):
            logits[state, action] -= best
    return flags_are_sound


@_kernel
def _exp(logits: np.ndarray) -> np.ndarray:
    """exp(x) = 2^n exp(r) for x <= 0, and 0 below -60. NumPy's takes a slow path for every masked action."""
    flat, odds = logits.ravel(), np.empty(logits.size, np.float32)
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
def _draw(odds: np.ndarray, uniform: np.ndarray) -> np.ndarray:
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
def _mean_gaps(old_odds: np.ndarray, old_totals: np.ndarray, old_logits: np.ndarray, logits: np.ndarray) -> float:
    """The sum over states of E_old[old logit - new logit]."""
    result = 0.0
    for state in range(len(logits)):
        gap = np.float32(0)
        for action in range(logits.shape[1]):
            gap += old_odds[state, action] * (old_logits[state, action] - logits[state, action])
        result += gap / old_totals[state]
    return result
