"""Distributions as functions of a network's outputs. Derivatives are with respect to those outputs."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Self

import numpy as np

from sb3_extras.networks.fast import kernels


class Head(ABC):
    @abstractmethod
    def __init__(self, outputs: np.ndarray, masks: np.ndarray | None) -> None:
        """It takes over `outputs`, and may write to them."""

    @abstractmethod
    def sample(self, generator: np.random.Generator) -> np.ndarray: ...

    @abstractmethod
    def log_prob(self, actions: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def entropy(self) -> np.ndarray: ...

    @abstractmethod
    def kl_from(self, old: Self) -> np.ndarray: ...

    @abstractmethod
    def score(self, actions: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The derivative of weights . log_prob."""

    @abstractmethod
    def entropy_slope(self) -> np.ndarray: ...

    @abstractmethod
    def fisher_product(self, tangent: np.ndarray) -> np.ndarray:
        """E_a[score score'] tangent, at each step."""

    def fisher_root(self, jacobian: np.ndarray) -> np.ndarray:
        """R of the same shape, such that R'R is the Fisher matrix of the weights at each step."""
        raise NotImplementedError


class Categorical(Head):
    """pi(a) = odds(a) / total, where the odds are exp(logits), and 0 for an illegal action."""

    def __init__(self, outputs: np.ndarray, masks: np.ndarray | None) -> None:
        if masks is not None:
            kernels.mask_illegal(outputs, np.ascontiguousarray(masks))
        self.logits, self.odds = outputs, kernels.exponentiate(outputs)

    @cached_property
    def totals(self) -> np.ndarray:
        return self.odds @ np.ones(self.odds.shape[1], np.float32)

    @cached_property
    def probabilities(self) -> np.ndarray:
        return self.odds / self.totals[:, None]

    def sample(self, generator: np.random.Generator) -> np.ndarray:
        return kernels.draw(self.odds, generator.random(len(self.odds)))

    def log_prob(self, actions: np.ndarray) -> np.ndarray:
        return self.logits[np.arange(len(actions)), actions] - np.log(self.totals)

    def entropy(self) -> np.ndarray:
        return np.log(self.totals) - np.vecdot(self.odds, self.logits) / self.totals

    def kl_from(self, old: Self) -> np.ndarray:
        return kernels.weighted_gaps(old.odds, old.logits, self.logits) / old.totals + np.log(self.totals / old.totals)

    def score(self, actions: np.ndarray, weights: np.ndarray) -> np.ndarray:
        pull = self.odds * (-weights / self.totals)[:, None]  # 1[a was played] - pi(a)
        pull[np.arange(len(actions)), actions] += weights
        return pull

    def entropy_slope(self) -> np.ndarray:
        return -self.probabilities * self._centred(self.logits[:, :, None])[:, :, 0]

    def fisher_product(self, tangent: np.ndarray) -> np.ndarray:
        return self.probabilities * self._centred(tangent[:, :, None])[:, :, 0]

    def fisher_root(self, jacobian: np.ndarray) -> np.ndarray:
        root = self._centred(jacobian)
        root *= np.sqrt(self.probabilities)[:, :, None]
        return root

    def _centred(self, by_action: np.ndarray) -> np.ndarray:
        """x - E_a[x], for x of shape (steps, actions, any)."""
        return by_action - self.probabilities[:, None] @ by_action


class Gaussian(Head):
    """The outputs are the means, and then the log standard deviations."""

    def __init__(self, outputs: np.ndarray, masks: None) -> None:
        size = outputs.shape[1] // 2
        self.mean, self.log_std = outputs[:, :size], outputs[:, size:]
        self.std = np.exp(self.log_std)

    def sample(self, generator: np.random.Generator) -> np.ndarray:
        return self.mean + self.std * generator.standard_normal(self.mean.shape, np.float32)

    def log_prob(self, actions: np.ndarray) -> np.ndarray:
        return -(0.5 * self._standardized(actions) ** 2 + self.log_std + 0.5 * math.log(2 * math.pi)).sum(axis=1)

    def entropy(self) -> np.ndarray:
        return (self.log_std + 0.5 * math.log(2 * math.pi * math.e)).sum(axis=1)

    def kl_from(self, old: Self) -> np.ndarray:
        narrowing = old.log_std - self.log_std
        return (0.5 * (np.expm1(2 * narrowing) + self._standardized(old.mean) ** 2) - narrowing).sum(axis=1)

    def score(self, actions: np.ndarray, weights: np.ndarray) -> np.ndarray:
        z = self._standardized(actions)
        return np.hstack([z / self.std, z * z - 1]) * weights[:, None]

    def entropy_slope(self) -> np.ndarray:
        return np.hstack([np.zeros_like(self.mean), np.ones_like(self.mean)])

    def fisher_product(self, tangent: np.ndarray) -> np.ndarray:
        return tangent * self._information

    @cached_property
    def _information(self) -> np.ndarray:
        return np.hstack([self.std**-2, np.full_like(self.std, 2)])

    def _standardized(self, actions: np.ndarray) -> np.ndarray:
        return (actions.reshape(self.mean.shape) - self.mean) / self.std
