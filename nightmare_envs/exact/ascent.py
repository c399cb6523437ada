"""Following the exact gradient, plain or natural."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import integrate, optimize

from nightmare_base.arguments import real_number, whole_number
from nightmare_envs.exact.gradients import gradient, natural_gradient
from nightmare_envs.exact.linear import Unanswerable
from nightmare_envs.exact.long_run import average_reward
from nightmare_envs.exact.mdp import FiniteMDP
from nightmare_envs.exact.policies import Softmax, uniform_policy
from nightmare_envs.exact.policy_values import expected_return

_MAX_SEARCHED = 1000


class Ascent(NamedTuple):
    """The path taken: at each of `times`, the parameters and the objective. `policy` is where it ends."""

    times: np.ndarray
    parameters: np.ndarray
    objectives: np.ndarray
    policy: Softmax


class _Landscape:
    def __init__(
        self,
        mdp: FiniteMDP,
        policy: Any,
        natural: bool = False,
        horizon: int | None = None,
        average: bool = False,
        **metric: Any,
    ) -> None:
        if metric and not natural:
            raise ValueError(f"{', '.join(metric)} needs natural=True.")
        with np.errstate(divide="ignore"):
            self.first = policy if isinstance(policy, Softmax) else Softmax(np.log(policy))
        self.mdp, self.horizon, self.average, self.metric = mdp, horizon, average, metric
        self._direction: Callable[..., np.ndarray] = natural_gradient if natural else gradient

    def policy(self, flat: np.ndarray) -> Softmax:
        return Softmax(flat.reshape(self.first.parameters.shape), self.first.features)

    def height(self, flat: np.ndarray) -> float:
        policy = self.policy(flat)
        return average_reward(self.mdp, policy) if self.average else expected_return(self.mdp, policy, self.horizon)

    def slope(self, flat: np.ndarray) -> np.ndarray:
        return self._direction(self.mdp, self.policy(flat), self.horizon, average=self.average, **self.metric).ravel()

    def path(self, times: np.ndarray, points: np.ndarray) -> Ascent:
        parameters = points.reshape(-1, *self.first.parameters.shape)
        return Ascent(times, parameters, np.array([self.height(point) for point in points]), self.policy(points[-1]))


def ascend(mdp: FiniteMDP, policy: Any, step_size: float, steps: int, **options: Any) -> Ascent:
    """Fixed steps along the gradient. Options: `natural=True`, and those of `gradient` or `natural_gradient`."""
    landscape, step_size = _Landscape(mdp, policy, **options), real_number("step_size", step_size, 0)
    points = [landscape.first.parameters.ravel()]
    for _ in range(whole_number("steps", steps, 0, 10**6)):
        points.append(points[-1] + step_size * landscape.slope(points[-1]))
    return landscape.path(step_size * np.arange(steps + 1), np.array(points))


def flow(mdp: FiniteMDP, policy: Any, duration: float, *, until: float | None = None, **options: Any) -> Ascent:
    """The limit of `ascend` for small steps. It stops early where the objective reaches `until`."""
    landscape = _Landscape(mdp, policy, **options)

    def shortfall(_: float, flat: np.ndarray) -> float:
        return 1.0 if until is None else until - landscape.height(flat)

    shortfall.terminal = True  # type: ignore[attr-defined]
    span, first = (0, real_number("duration", duration, 0)), landscape.first.parameters.ravel()
    solved = integrate.solve_ivp(
        lambda _, flat: landscape.slope(flat), span, first, events=shortfall, rtol=1e-8, atol=1e-9
    )
    if not solved.success:
        raise Unanswerable(f"The flow could not be followed: {solved.message}")
    return landscape.path(solved.t, solved.y.T)


def best_reactive(mdp: FiniteMDP, horizon: int | None = None, *, starts: int = 8) -> np.ndarray:
    """The best table of probabilities by observation that a search from several starts finds.

    Where states look alike the problem has local optima, so unlike the other answers this one is a lower bound.
    """
    uniform, generator = uniform_policy(mdp), np.random.default_rng(0)
    if uniform.size > _MAX_SEARCHED:
        raise Unanswerable(
            f"The search takes {_MAX_SEARCHED:,} logits at most. Where states differ, use policy_iteration."
        )
    landscape = _Landscape(mdp, uniform, horizon=horizon)
    results = [
        optimize.minimize(
            lambda flat: (-landscape.height(flat), -landscape.slope(flat)),
            generator.normal(size=uniform.size) * (start > 0),
            jac=True,
            bounds=[(-8, 8)] * uniform.size,
            tol=1e-14,
        )
        for start in range(whole_number("starts", starts, 1))
    ]
    return landscape.policy(min(results, key=lambda result: result.fun).x).probabilities
