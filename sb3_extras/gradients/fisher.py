"""The Fisher matrices, and solving with them."""

from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import numpy as np
import torch as th

from sb3_extras.networks.actor import Actor
from sb3_extras.policies.softmax import SoftmaxPolicy
from sb3_extras.rollouts.storage import Batch

_NOISE = 1e-5
"""Relative to the largest, a curvature below this is float32's rounding and counts as zero."""


class Fisher(Protocol):
    def product(self, vector: th.Tensor) -> th.Tensor: ...

    def solve(self, gradient: th.Tensor, damping: float) -> th.Tensor:
        """(F + damping I)^-1 gradient, with no part along directions in which that is singular."""


def knows_fisher(actor: Actor) -> bool:
    return isinstance(actor.policy, SoftmaxPolicy) and actor.policy.knows_fisher


class StateFisher:
    """E_s E_a[score score'] over every `every`-th state of the batch: the Hessian of the mean KL."""

    def __init__(self, actor: Actor, batch: Batch, weights: np.ndarray, every: int) -> None:
        self.actor, self.batch, self._chunks = actor, batch, list(batch.chunks(step=every))
        self._weights = batch.tensor(weights / weights[::every].sum())

    @cached_property
    def blocks(self) -> th.Tensor:
        """The matrix as its diagonal blocks, of shape (blocks, size, size), in float64."""
        policy, batch = self.actor.policy, self.batch
        if isinstance(policy, SoftmaxPolicy) and policy.knows_fisher:
            with th.no_grad():
                parts = (policy.fisher_blocks(batch.observations(rows), self._weights[rows]) for rows in self._chunks)
                return th.as_tensor(sum(part.double() for part in parts))
        basis = th.eye(self.actor.size, device=self.actor.device)
        return th.stack([self.product(vector) for vector in basis])[None].double()

    def product(self, vector: th.Tensor) -> th.Tensor:
        if knows_fisher(self.actor):
            return (self.blocks @ vector.double().view(len(self.blocks), -1, 1)).flatten().float()
        return self.actor.gradient(self._kl_gradient @ vector, retain_graph=True)

    def solve(self, gradient: th.Tensor, damping: float) -> th.Tensor:
        blocks = self.blocks + damping * th.eye(self.blocks.shape[1], device=gradient.device)
        scale = _unit_diagonal(blocks.diagonal(dim1=1, dim2=2))[:, :, None]
        inverse = th.linalg.pinv(scale * blocks * scale.mT, rtol=_NOISE, hermitian=True)
        return (scale * (inverse @ (scale * gradient.double().view_as(scale)))).flatten().float()

    @cached_property
    def _kl_gradient(self) -> th.Tensor:
        terms = []
        for rows in self._chunks:
            law, old = self.actor.law_and_copy(self.batch.observations(rows))
            terms.append(law.kl_from(old, self.batch.actions[rows]) @ self._weights[rows])
        return self.actor.gradient(th.stack(terms).sum(), create_graph=True)


class PathFisher:
    """root' root, where each row of `root` is one episode's summed score, scaled so that this is their mean."""

    def __init__(self, root: th.Tensor) -> None:
        self.root = root

    def product(self, vector: th.Tensor) -> th.Tensor:
        return self.root.T @ (self.root @ vector)

    def solve(self, gradient: th.Tensor, damping: float) -> th.Tensor:
        root, target = self.root.double(), gradient.double()
        if damping:  # the thin decomposition is small whether episodes or weights are the fewer
            _, singular, axes = th.linalg.svd(root, full_matrices=False)
            along = axes @ target
            return (axes.T @ (along / (singular.square() + damping)) + (target - axes.T @ along) / damping).float()
        scale = _unit_diagonal(root.square().sum(dim=0))
        inverse = th.linalg.pinv(root * scale, rtol=_NOISE)
        return (scale * (inverse @ (inverse.T @ (scale * target)))).float()


def _unit_diagonal(diagonal: th.Tensor) -> th.Tensor:
    """Scaled by this, what counts as singular does not depend on the units of the features."""
    return th.where(diagonal > 1e-12 * diagonal.amax(dim=-1, keepdim=True), diagonal.rsqrt(), 0)


def conjugate_gradient(product: Callable[[th.Tensor], th.Tensor], target: th.Tensor, max_steps: int) -> th.Tensor:
    """Solve A x = target. It stops early, with what it has, when solved or where A has no positive curvature."""
    solution, residual, direction = th.zeros_like(target), target.clone(), target.clone()
    error = first_error = float(target @ target)
    for _ in range(max_steps):
        if error <= 1e-10 * first_error:
            break
        bent = product(direction)
        if not (curvature := float(direction @ bent)) > 0:
            break
        solution += error / curvature * direction
        residual -= error / curvature * bent
        error, last_error = float(residual @ residual), error
        direction = residual + error / last_error * direction
    return solution
