"""A policy's distribution over actions at a batch of states.

The two common ones are written out, because `torch.distributions` costs more than a small network does.
"""

import copy
import math
from typing import Any, Protocol

import torch as th
from stable_baselines3.common.distributions import Distribution, kl_divergence


class Law(Protocol):
    def log_prob(self, actions: th.Tensor) -> th.Tensor: ...

    def entropy(self) -> th.Tensor | None:
        """None where there is no closed form."""

    def kl_from(self, old: Any, actions: th.Tensor) -> th.Tensor:
        """KL(old || self) at each state. `actions` were drawn from `old`."""


class Softmax:
    def __init__(self, log_p: th.Tensor) -> None:
        self.log_p = log_p

    def detach(self) -> "Softmax":
        return Softmax(self.log_p.detach())

    def log_prob(self, actions: th.Tensor) -> th.Tensor:
        return self.log_p.gather(1, actions.reshape(-1, 1)).squeeze(1)

    def entropy(self) -> th.Tensor:
        return -(self.log_p.softmax(dim=1) * self.log_p).sum(dim=1)

    def kl_from(self, old: "Softmax", actions: th.Tensor) -> th.Tensor:
        return (old.log_p.softmax(dim=1) * (old.log_p - self.log_p)).sum(dim=1)


class Gaussian:
    def __init__(self, mean: th.Tensor, log_std: th.Tensor) -> None:
        self.mean, self.log_std = mean, log_std.clone()  # the parameter itself changes in place

    def detach(self) -> "Gaussian":
        return Gaussian(self.mean.detach(), self.log_std.detach())

    def log_prob(self, actions: th.Tensor) -> th.Tensor:
        z = (actions.reshape(self.mean.shape) - self.mean) / self.log_std.exp()
        return -(0.5 * z.square() + self.log_std + 0.5 * math.log(2 * math.pi)).sum(dim=1)

    def entropy(self) -> th.Tensor:
        return (self.log_std + 0.5 * math.log(2 * math.pi * math.e)).sum().expand(len(self.mean))

    def kl_from(self, old: "Gaussian", actions: th.Tensor) -> th.Tensor:
        narrowing, shift = old.log_std - self.log_std, (old.mean - self.mean) / self.log_std.exp()
        return (0.5 * (th.expm1(2 * narrowing) + shift.square()) - narrowing).sum(dim=1)


class Stock:
    """Any distribution of SB3's, or of a custom policy."""

    def __init__(self, distribution: Distribution) -> None:
        self.distribution = copy.copy(distribution)  # a policy reuses its one object at the next call

    def log_prob(self, actions: th.Tensor) -> th.Tensor:
        return self.distribution.log_prob(actions.flatten(1) if actions.ndim > 1 else actions)

    def entropy(self) -> th.Tensor | None:
        return self.distribution.entropy()

    def kl_from(self, old: "Stock", actions: th.Tensor) -> th.Tensor:
        try:
            return kl_divergence(old.distribution, self.distribution).reshape(len(actions), -1).sum(dim=1)
        except NotImplementedError:
            # r - 1 - log r has the KL as its mean, is never negative, and has score score' as its Hessian at r = 1.
            log_ratio = self.log_prob(actions) - old.log_prob(actions)
            return th.expm1(log_ratio) - log_ratio
