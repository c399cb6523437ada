"""The Fisher matrices, and solving with them."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Protocol

import numpy as np
import torch as th

from nightmare_base.observations import Rows
from sb3_extras.networks.actor import Actor, Curvature
from sb3_extras.policies import TabularPolicy
from sb3_extras.rollouts.storage import Batch

_NOISE = 1e-5
"""Relative to the largest, a curvature below this is float32's rounding and counts as zero."""
_MAX_KEPT_BYTES, _MAX_TABLE_ITERATIONS = 2**26, 100


class Fisher(Protocol):
    def product(self, vector: th.Tensor) -> th.Tensor: ...

    def solve(self, gradient: th.Tensor, damping: float) -> th.Tensor:
        """(F + damping I)^-1 gradient, with no part along directions in which that is singular."""


class StateFisher:
    """E_s E_a[score score'] over some rows of the batch, or all: the Hessian of the mean KL."""

    def __init__(self, actor: Actor, batch: Batch, weights: np.ndarray, rows: np.ndarray | None = None) -> None:
        self.actor, self.batch = actor, batch
        self._rows: Rows = slice(None) if rows is None else rows
        self._chunks: list[Rows] = (
            [*batch.chunks()] if rows is None else [rows[part] for part in batch.chunks(stop=len(rows))]
        )
        self._weights = weights / max(weights[self._rows].sum(), 1e-300)
        self._kept: list[Curvature] = []
        self._room = _MAX_KEPT_BYTES

    def product(self, vector: th.Tensor) -> th.Tensor:
        if "matrix" in vars(self):
            return (self.matrix @ vector.double()).float()
        return sum((part.product(vector) for part in self._parts()), th.zeros_like(vector))

    def solve(self, gradient: th.Tensor, damping: float) -> th.Tensor:
        if is_table(self.actor):
            return self._solve_table(gradient, damping)
        return _solve_blocks(self.matrix[None], gradient[None], damping)[0]

    @cached_property
    def matrix(self) -> th.Tensor:
        """In float64."""
        basis = th.eye(self.actor.size, device=self.actor.device)
        total = th.zeros_like(basis, dtype=th.float64)
        for part in self._parts():
            matrix = part.matrix()
            total += th.stack([part.product(vector) for vector in basis]) if matrix is None else matrix
        return total

    def _solve_table(self, gradient: th.Tensor, damping: float) -> th.Tensor:
        """No two states share a weight, so F has a block for each, and one product gives a column of every block."""
        steps = self.batch.steps(self._rows)
        if (solution := self.actor.solve_fisher(steps, self._weights[self._rows], gradient, damping)) is not None:
            return solution
        pull, visited = (
            gradient.view_as(self.actor.parameters[0]),
            th.as_tensor(np.unique(np.asarray(steps.observations))),
        )
        basis = th.eye(pull.shape[1], device=pull.device)
        blocks = th.stack([self.product(row.repeat(len(pull))).view_as(pull)[visited] for row in basis], dim=1)
        whole, within = self.product(gradient), th.zeros_like(pull)
        within[visited] = (pull[visited, None] @ blocks)[:, 0]
        if (whole - within.flatten()).norm() > 1e-3 * whole.norm() + 1e-6 * gradient.norm():  # a subclass mixes rows
            return conjugate_gradient(lambda v: self.product(v) + damping * v, gradient, _MAX_TABLE_ITERATIONS)
        solution = pull / damping if damping else th.zeros_like(pull)
        solution[visited] = _solve_blocks(blocks.double(), pull[visited], damping)
        return solution.flatten()

    def _parts(self) -> Iterator[Curvature]:
        """The first are kept for the next product, as far as there is room. The rest are computed again."""
        for place, rows in enumerate(self._chunks):
            if place < len(self._kept):
                yield self._kept[place]
                continue
            part = self.actor.curvature(self.batch.steps(rows), self._weights[rows])
            if place == len(self._kept) and part.nbytes <= self._room:
                self._kept.append(part)
                self._room -= part.nbytes
            yield part


def is_table(actor: Actor) -> bool:
    return isinstance(actor.policy, TabularPolicy) and [id(actor.policy.table)] == list(map(id, actor.parameters))


def _solve_blocks(blocks: th.Tensor, targets: th.Tensor, damping: float) -> th.Tensor:
    """For each block, (block + damping I)^-1 target."""
    moving = blocks.any(dim=1)  # a hook may zero a weight's gradient, and then that weight stays out of the solve
    blocks = blocks * moving[:, :, None] + damping * th.eye(blocks.shape[1], device=blocks.device)
    scale = _unit_diagonal(blocks.diagonal(dim1=1, dim2=2))[:, :, None]
    inverse = th.linalg.pinv(scale * blocks * scale.mT, rtol=_NOISE, hermitian=True)
    return (scale * (inverse @ (scale * targets.double()[:, :, None])))[:, :, 0].float()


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
