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

from sb3_extras.policies.action_feature import RESCALED_FLAGS, ActionFeaturePolicy
from sb3_extras.policies.softmax import MASKED
from sb3_extras.surrogate import Surrogate

_MAX_FEATURES = 128
_LEAST_LOGIT, _LOG_2 = np.float32(-60), np.float32(math.log(2))
_TAYLOR = tuple(np.float32(1 / math.factorial(k)) for k in range(6, -1, -1))
_kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})


def has_linear_rows(policy: Any) -> bool:
    linear = type(policy) is ActionFeaturePolicy and policy.is_linear
    return linear and policy.device.type == "cpu" and policy.n_features <= _MAX_FEATURES


def row_sampler(policy: Any, generator: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
    weights = tuple(policy.weights)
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
        logits = _logits(observations, tuple(self.actor.vector().numpy()))
        odds = _exp(logits)
        totals = odds @ np.ones(odds.shape[1], np.float32)
        taken = logits[np.arange(len(logits)), self.batch.actions.numpy()[rows]] - np.log(totals)
        return observations, logits, odds, totals, taken


def _logits(observations: np.ndarray, weights: tuple[np.float32, ...]) -> np.ndarray:
    """Masked logits whose largest is 0 at each state. As a tuple, the weights' number is known to the compiler."""
    flat = np.ascontiguousarray(observations, np.float32).ravel()
    logits = np.empty((len(observations), len(flat) // len(observations) // (len(weights) + 1)), np.float32)
    if not _fill_logits(flat, weights, logits):
        raise ValueError(RESCALED_FLAGS)
    return logits


@_kernel
def _fill_logits(flat: np.ndarray, weights: tuple[np.float32, ...], logits: np.ndarray) -> bool:
    size, each, flags_are_sound = len(weights) + 1, logits.reshape(-1), True
    for row in range(len(each)):
        score, flag = np.float32(0), flat[row * size + size - 1]
        for k in range(size - 1):
            score += flat[row * size + k] * weights[k]
        flags_are_sound &= (flag == 0) | (flag == 1)
        each[row] = score if flag else np.float32(MASKED)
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
