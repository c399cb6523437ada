"""The one env that runs any `FiniteMDP`."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Unpack, cast

import numpy as np
from gymnasium import spaces

from nightmare_base.arguments import one_of, whole_number
from nightmare_base.overrides import overridden
from nightmare_envs import exact
from nightmare_envs.core.dynamics import Controller, Sampler, Transition
from nightmare_envs.core.jit import kernel
from nightmare_envs.core.reporting import Level, PolicyForms, ReportFacts
from nightmare_envs.core.rng import RandomStreams, next_uniform
from nightmare_envs.core.scenes import Scene
from nightmare_envs.core.world import World, WorldOptions
from nightmare_envs.exact.arrays import Distribution
from nightmare_envs.exact.mdp import Source, as_mdp
from nightmare_envs.exact.policies import Policy, as_table

STATE, _KEY = 0, 1


class FiniteMDPEnv(World):
    """Runs `mdp`, with Discrete observations and actions.

    Start in a chosen state with `reset(options={"state": s})`. `restart="uniform"` covers every live state, and
    `"expert"` is the optimal policy's occupancy. Your own distribution is a probability for each state,
    `{state: probability}`, or a function from a NumPy generator to a state.

    Where the MDP has unavailable actions, the env has `action_masks()`. An agent that takes one all the same gets
    the state's first available action.
    """

    metadata = {**World.metadata, "render_fps": 8}  # noqa: RUF012
    view_name = "nightmare_envs.rendering.graph:GraphView"
    videos_show_policy = True

    def __init__(self, mdp: Source, **options: Unpack[WorldOptions]) -> None:
        mdp = as_mdp(mdp)
        self.mdp, (firsts, arrivals, probabilities, rewards) = mdp, mdp.outcomes
        self.keyed = len(arrivals) > mdp.rewards.size
        self._tables = firsts.astype(np.int64), arrivals.astype(np.int64), probabilities, rewards
        self.has_masks = not mdp.available.all() or bool(overridden(self, FiniteMDPEnv, ["masks"]))
        self._nominal = _sampler(mdp.start)
        self._own_observe = bool(overridden(self, FiniteMDPEnv, ["observe"]))
        super().__init__(spaces.Discrete(mdp.n_observations), spaces.Discrete(mdp.n_actions), **options)

    @property
    def state(self) -> int:
        """The true state, which the observation may hide."""
        self._require_reset()
        return int(self.states[0, STATE])

    @property
    def restart_distribution(self) -> np.ndarray:
        """The probability of starting in each state, under this env's `restart` and `nominal_share`."""
        restart, share = self.restarts.restart, self.restarts.nominal_share
        if callable(restart):
            raise ValueError("A restart given as a function has no known probabilities: give them as an array.")
        probabilities = (
            self._named(restart)
            if isinstance(restart, str)
            else self.mdp.distribution("restart", cast(Distribution, restart))
        )
        return share * self.mdp.start + (1 - share) * probabilities

    @property
    def mismatch_coefficient(self) -> float:
        """The most that this env's restarts can cost: see `exact.mismatch`."""
        return exact.mismatch(self.mdp, self.restart_distribution)

    def advance(self, states: np.ndarray, actions: np.ndarray) -> Transition:
        count, mdp = len(states), self.mdp
        results = np.empty(count, np.int64), np.empty(count), np.empty(count, bool)
        _advance(*self._tables, mdp.terminal, mdp.observations, mdp.n_actions, states, actions, *results)
        return (self.observe(states), *results[1:]) if self._own_observe else results

    def observe(self, states: np.ndarray) -> np.ndarray:
        return self.mdp.observations[states[:, STATE]]

    def masks(self, states: np.ndarray) -> np.ndarray:
        return self.mdp.available[states[:, STATE]]

    def nominal(self, rng: RandomStreams) -> np.ndarray:
        return self._nominal(rng)

    def uniform(self, rng: RandomStreams) -> np.ndarray:
        return self._uniform(rng)

    def expert(self, rng: RandomStreams) -> np.ndarray:
        return self._expert(rng)

    def own_restart(self, states: object) -> Sampler:
        return _sampler(self.mdp.distribution("restart", cast(Distribution, states)))

    def parse_state(self, state: object) -> np.ndarray:
        return to_rows(whole_number("state", state, 0, self.mdp.n_states - 1))[0]

    def deal(self, states: np.ndarray, keys: np.ndarray) -> None:
        states[:, _KEY] = keys

    def playable(self, states: np.ndarray) -> np.ndarray:
        return ~self.mdp.terminal[states[:, STATE]]

    @property
    def controller_names(self) -> tuple[str, ...]:
        return ("expert",)

    def controller(self, name: str | Mapping[str, float]) -> Controller:
        """`"expert"`: an optimal policy, which sees the true state."""
        one_of("controller", name, self.controller_names)
        actions = np.asarray(exact.solve(self.mdp, tolerance=0).actions)
        return lambda states: actions[states[:, STATE]]

    def table_by_state(self, policy: object) -> np.ndarray | None:
        """It reads whatever `exact` does, in the same way."""
        if not self.follows_mdp:
            return None
        table = as_table(self.mdp, cast(Policy, policy))
        return np.asarray(table.probabilities[table.rows])

    @property
    def follows_mdp(self) -> bool:
        """Whether `mdp` still describes this env, which it may not in a subclass."""
        return self.is_batchable and not overridden(self, FiniteMDPEnv, ["advance", "observe", "nominal", "masks"])

    def report_facts(self, limit: int | None) -> ReportFacts:
        if not self.follows_mdp:
            return ReportFacts()
        mdp, reference, note = self.mdp, None, ""
        live = mdp.observations[~mdp.terminal]
        if len(np.unique(live)) < len(live):
            summed = mdp.replace(gamma=1)
            best = exact.expected_return(summed, exact.best_reactive(summed, limit), limit)
            reference = Level(best, "best reactive policy")
        if mdp.gamma < 1:
            best = mdp.start @ exact.solve(mdp).values
            note = f"The exact value is discounted by {mdp.gamma:g}; the optimum is {best:,.4g}."
        return ReportFacts(reference=reference, columns={"exact_value": "Exact value"}, note=note)

    def describe_restarts(self) -> str:
        if not self.follows_mdp or callable(self.restarts.restart):
            return ""
        coefficient, missed = self.mismatch_coefficient, "infinite: they miss states that the optimal policy visits"
        return f"The mismatch coefficient of its starts is {f'{coefficient:,.4g}' if coefficient < np.inf else missed}."

    def measure(self, policy: PolicyForms, limit: int | None, seed: int) -> dict[str, object]:
        masks = exact.uniform_policy(self.mdp) > 0 if self.has_masks else None
        if not self.follows_mdp or (table := policy.as_table(masks)) is None:
            return {}
        horizon = limit if self.mdp.gamma == 1 else None
        return {"exact_value": exact.expected_return(self.mdp, exact.by_observation(table), horizon), "table": table}

    def text(self, scene: Scene) -> str:
        return f"state {scene.states[-1, STATE]}, return {scene.score:g}"

    def _named(self, restart: str) -> np.ndarray:
        live = ~self.mdp.terminal
        named: Mapping[str, np.ndarray] = {"nominal": self.mdp.start, "uniform": live / live.sum()}
        return named[restart] if restart in named else exact.optimal_occupancy(self.mdp)

    @cached_property
    def _uniform(self) -> Sampler:
        return _sampler(self._named("uniform"))

    @cached_property
    def _expert(self) -> Sampler:
        return _sampler(self._named("expert"))


def to_rows(states: int | np.ndarray) -> np.ndarray:
    """State numbers as the rows that the env's methods work on."""
    rows = np.zeros((np.size(states), 2), np.int64)
    rows[:, STATE] = states
    return rows


def _sampler(probabilities: np.ndarray) -> Sampler:
    support = np.flatnonzero(probabilities)
    return partial(_draw, to_rows(support), probabilities[support].cumsum()[:-1])


def _draw(rows: np.ndarray, thresholds: np.ndarray, rng: RandomStreams) -> np.ndarray:
    if not len(thresholds):
        return rows.repeat(rng.count, axis=0)
    return rows.take(thresholds.searchsorted(rng.random(1)[:, 0], side="right"), axis=0)


@kernel
def _advance(
    first_outcome: np.ndarray,
    arrivals: np.ndarray,
    probabilities: np.ndarray,
    pay: np.ndarray,
    terminal: np.ndarray,
    seen: np.ndarray,
    n_actions: int,
    states: np.ndarray,
    actions: np.ndarray,
    observations: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
) -> None:
    for i in range(len(states)):
        move = states[i, STATE] * n_actions + actions[i]
        outcome, last = first_outcome[move], first_outcome[move + 1] - 1
        if outcome < last:
            left = next_uniform(states[i], _KEY)
            for candidate in range(outcome, last):
                left -= probabilities[candidate]
                outcome += left >= 0
        states[i, STATE] = arrival = arrivals[outcome]
        observations[i], rewards[i], terminated[i] = seen[arrival], pay[outcome], terminal[arrival]
