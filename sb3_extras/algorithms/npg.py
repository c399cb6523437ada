"""The natural policy gradient (Kakade 2001; Bagnell and Schneider 2003)."""

import math
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import GymEnv, Schedule

from nightmare_base.arguments import one_of, real_number, whole_number
from sb3_extras.algorithms.options import check_schedule
from sb3_extras.algorithms.policy_gradient import PolicyGradient
from sb3_extras.gradients.fisher import Fisher, PathFisher, StateFisher, conjugate_gradient, knows_fisher
from sb3_extras.gradients.surrogate import Surrogate, episode_scores

_SMALL_ACTOR, _MAX_DENSE = 64, 4096


class NPG(PolicyGradient):
    """Step along (F + damping I)^-1 g, as far as `target_kl` allows. The KL that was really moved is checked.

    :param learning_rate: The critic's, as in sb3-contrib's TRPO.
    :param target_kl: The step's mean KL per state, and its bound: 0.01 by default. A schedule is allowed.
    :param step_size: Take this multiple of the direction instead, bounded only if `target_kl` is given too.
    :param fisher: `"states"`, or `"paths"`, with each episode's scores summed.
    :param solver: `"exact"` or `"cg"`. By default exact for tables, linear action features, paths, and actors of
        up to 64 weights.
    :param cg_damping: Added to F's diagonal. By default 1e-4 for the exact solver and 0.1 for conjugate gradient.
    :param cg_max_steps: Conjugate gradient's iterations.
    :param sub_sampling_factor: The Fisher matrix over states uses one state in this many. By default, the largest
        factor that leaves 2,048 states, and 200 for each weight.
    :param line_search_shrinking_factor: A refused step shrinks by this factor, or more if it went far too far.
    :param line_search_max_iter: After this many refusals, the actor stays as it was.
    :param normalize_advantage: By default only with a critic and a step sized by KL.
    :param shared: The options of `PolicyGradient`.
    """

    default_returns = "gae"

    def __init__(
        self,
        policy: str | type[ActorCriticPolicy],
        env: GymEnv | str,
        learning_rate: float | Schedule = 1e-3,
        *,
        target_kl: float | Schedule | None = None,
        step_size: float | Schedule | None = None,
        fisher: str = "states",
        solver: str = "auto",
        cg_damping: float | None = None,
        cg_max_steps: int = 15,
        sub_sampling_factor: int | None = None,
        line_search_shrinking_factor: float = 0.8,
        line_search_max_iter: int = 10,
        normalize_advantage: bool | None = None,
        **shared: Any,
    ) -> None:
        self.target_kl = 0.01 if target_kl is None and step_size is None else target_kl
        self.step_size, self.fisher, self.solver = step_size, fisher, solver
        self.cg_damping, self.cg_max_steps, self.sub_sampling_factor = cg_damping, cg_max_steps, sub_sampling_factor
        self.line_search_shrinking_factor = line_search_shrinking_factor
        self.line_search_max_iter = line_search_max_iter
        super().__init__(policy, env, learning_rate, normalize_advantage=normalize_advantage, **shared)  # type: ignore[arg-type]

    def estimate_direction(self) -> np.ndarray:
        """Collect one batch and return its natural gradient, as `estimate_gradient` does the plain one."""
        surrogate = self._estimate(self.collect())[0]
        return self._solve(self._metric(surrogate), surrogate.gradient).double().cpu().numpy()

    def _update_actor(self, surrogate: Surrogate) -> tuple[float, float]:
        metric, gradient = self._metric(surrogate), surrogate.gradient
        direction = self._solve(metric, gradient)
        bent = metric.product(direction)
        residual = (bent + self._damping * direction - gradient).norm() / gradient.norm().clamp(min=1e-30)
        self._record(solver_residual=float(residual))
        bound = math.inf if self.target_kl is None else self._now(self.target_kl)
        if self.step_size is not None:
            return self._line_search(surrogate, direction, self._now(self.step_size), bound)
        if self.fisher == "paths" or self.discount_weighting:  # the bound is on the plain mean over states
            bent = self._state_fisher(surrogate, np.ones(len(surrogate.batch))).product(direction)
        curvature = float(direction.double() @ bent.double())
        # Aiming a little short saves a second pass over the batch, where the quadratic model is slightly off.
        size = math.sqrt(2 * 0.95 * bound / curvature) if curvature > 0 else 0.0
        return self._line_search(surrogate, direction, size, bound)

    def _metric(self, surrogate: Surrogate) -> Fisher:
        if self.fisher == "states":
            return self._state_fisher(surrogate, surrogate.weights)
        batch = surrogate.batch
        return PathFisher(episode_scores(self.actor, batch, np.full(len(batch), batch.n_episodes**-0.5)))

    def _state_fisher(self, surrogate: Surrogate, weights: np.ndarray) -> StateFisher:
        enough = max(200 * self.actor.size, 2048)
        every = self.sub_sampling_factor or max(len(surrogate.batch) // enough, 1)
        return StateFisher(self.actor, surrogate.batch, weights, every)

    def _solve(self, metric: Fisher, gradient: th.Tensor) -> th.Tensor:
        if self._exact:
            return metric.solve(gradient, self._damping)
        return conjugate_gradient(lambda v: metric.product(v) + self._damping * v, gradient, self.cg_max_steps)

    def _line_search(
        self, surrogate: Surrogate, direction: th.Tensor, size: float, bound: float
    ) -> tuple[float, float]:
        start, backtracks = self.actor.vector(), 0
        while backtracks < self.line_search_max_iter and (moved := start + size * direction).isfinite().all() and size:
            self.actor.assign(moved)
            objective, kl = surrogate.measure()
            if kl <= bound and math.isfinite(kl) and self._accepts(objective - surrogate.objective):
                self._record(step_size=size, backtracks=backtracks, is_line_search_success=1)
                return objective, kl
            quadratic = math.sqrt(bound / kl) if kl > bound else 1.0 if math.isfinite(kl) else 0.0
            size *= min(self.line_search_shrinking_factor, max(quadratic, 0.25))
            backtracks += 1
        self.actor.assign(start)
        self._record(step_size=0.0, backtracks=backtracks, is_line_search_success=0)
        return surrogate.objective, 0.0

    def _accepts(self, improvement: float) -> bool:
        """Whether to keep a step that is within the KL bound."""
        return True

    @property
    def _exact(self) -> bool:
        if self.solver == "auto":
            return self.fisher == "paths" or knows_fisher(self.actor) or self.actor.size <= _SMALL_ACTOR
        return self.solver == "exact"

    @property
    def _damping(self) -> float:
        return (1e-4 if self._exact else 0.1) if self.cg_damping is None else self.cg_damping

    def _choose_batch_size(self) -> None:
        if self.fisher == "paths" and self.n_steps is None and self.n_episodes is None:
            self.n_episodes = max(4 * self.n_envs, 32)
        super()._choose_batch_size()

    def _setup_model(self) -> None:
        if self.normalize_advantage is None:
            self.normalize_advantage = self.baseline == "value" and self.step_size is None
        super()._setup_model()
        if self._exact and self.fisher == "states" and not knows_fisher(self.actor) and self.actor.size > _MAX_DENSE:
            raise ValueError(f"solver='exact' takes {_MAX_DENSE:,} weights at most, not {self.actor.size:,}: use 'cg'.")

    def _check_options(self) -> None:
        super()._check_options()
        one_of("fisher", self.fisher, ("states", "paths"))
        one_of("solver", self.solver, ("auto", "exact", "cg"))
        whole_number("cg_max_steps", self.cg_max_steps, 1)
        whole_number("line_search_max_iter", self.line_search_max_iter, 1)
        whole_number("sub_sampling_factor", 1 if self.sub_sampling_factor is None else self.sub_sampling_factor, 1)
        for name in ("target_kl", "step_size"):
            check_schedule(name, getattr(self, name) or 0)
        real_number("cg_damping", self.cg_damping or 0, 0)
        real_number("line_search_shrinking_factor", self.line_search_shrinking_factor, 0, 1)
        if self.fisher == "paths" and self.n_steps is not None:
            raise ValueError("fisher='paths' needs whole episodes: give n_episodes, not n_steps.")
