"""A scorecard for anyone's SB3-style algorithm."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

import gymnasium as gym
import numpy as np

from nightmare_base.arguments import one_of, whole_number
from nightmare_envs import exact
from nightmare_envs.finite.env import FiniteMDPEnv
from nightmare_envs.lab.diagnosis.probes import GAMMA, PROBES, Probe
from nightmare_envs.lab.reports.intervals import SHARE, Interval, interval
from nightmare_envs.lab.reports.page import Page, Section, Table, failure_sections
from nightmare_envs.lab.runs.code import Code
from nightmare_envs.lab.runs.folders import Out, claimed, folder_for
from nightmare_envs.lab.runs.models import spread_seed
from nightmare_envs.lab.runs.options import decoded
from nightmare_envs.lab.runs.runner import MOST_SEEDS, Runner, failures, raise_failures
from nightmare_envs.lab.runs.store import Record, to_json, write_file
from nightmare_envs.lab.runs.tasks import Task
from nightmare_envs.lab.settings.names import ALGORITHMS, algorithm_label, by_name, known_algorithm
from nightmare_envs.lab.settings.run import Named, Options
from nightmare_envs.lab.settings.values import coerced, parameters_of
from sb3_extras.models.tables import sampled_probabilities

PASS = 0.7
_NOTE = (
    f"A score of 1 is the best that a policy can do, and 0 is the tempting mistake or the uniform policy. "
    f"{PASS} passes. "
    "It is the exact value of the policy, sampled or greedy, whichever is higher. Faults in the first five probes are "
    "usually bugs, or too few steps. The rest are hard for sound algorithms too."
)


@dataclass(frozen=True)
class Scorecard:
    """Each probe's score over the seeds, the same as a table with advice, and the report."""

    scores: dict[str, Interval[float]]
    table: Table
    page: Path

    @property
    def failed(self) -> list[str]:
        return [name for name, score in self.scores.items() if score.mean < PASS]


def diagnose(
    algorithm: Named,
    options: Options | None = None,
    *,
    policy: str = "MlpPolicy",
    steps: int = 10_000,
    seeds: int = 3,
    probes: Sequence[str] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    out: Out = None,
    overwrite: bool = False,
) -> Scorecard:
    """Train `algorithm(policy, env, gamma=0.9, seed=..., **options)` on each probe, and score what it learns.

    :param algorithm: `"module:Class"`, a name such as `"ppo"`, or a class. It needs `learn(steps)`, and a
        `predict(observations, deterministic=...)` that takes a batch and returns the actions first.
    :param options: Plain data, as for `nightmare train --set`.
    """
    named = known_algorithm(algorithm) if isinstance(algorithm, str) else by_name(algorithm)
    named = ALGORITHMS.get(named, named) if isinstance(named, str) else named
    name = named if isinstance(named, str) else algorithm_label(named)
    with Code.of(named).loaded():
        options = coerced(options or {}, parameters_of(_class_of(named)))
    if fixed := {"gamma", "seed"} & set(options):
        raise ValueError(f"The probes set {' and '.join(sorted(fixed))} themselves.")
    chosen = [one_of("probe", probe, PROBES) for probe in probes or PROBES]
    shared = {"algorithm": named, "options": options, "policy": policy, "steps": whole_number("steps", steps, 1)}
    counted = range(whole_number("seeds", seeds, 1, MOST_SEEDS))
    tasks = [
        Task.of(f"{probe}-seed{seed}", examine, probe=probe, seed=seed, **shared)
        for probe in chosen
        for seed in counted
    ]
    job = {"command": "diagnose", "probes": chosen, "seeds": seeds, **shared}
    runner, place = Runner(jobs, scheduler, redo=overwrite), folder_for(out, f"diagnose-{name}", job)
    with claimed(place, job, overwrite) as folder, runner:
        outcomes = runner.run(tasks, folder)
        results: dict[str, list[float]] = {}
        for record in (outcome for outcome in outcomes if isinstance(outcome, Record)):
            results.setdefault(record.settings["probe"], []).append(record.result["score"])
        write_file(folder / "scores.json", to_json(results).encode())
        scores, failed = (
            {probe: interval(values, SHARE) for probe, values in results.items()},
            failures(tasks, outcomes),
        )
        table = Table(["Probe", "Asks", "Score", "What to try"], [_row(*entry) for entry in scores.items()], _NOTE)
        lead = f"{seeds} seeds of {steps:,} samples on each probe, with {policy} and the options {options}."
        page = Page(name, lead, [Section("Scorecard", tables=[table]), *failure_sections(failed)]).write(folder)
    raise_failures(failed, page)
    return Scorecard(scores, table, page)


def examine(probe: str, seed: int, algorithm: Named, options: Options, policy: str, steps: int) -> dict[str, object]:
    test = PROBES[probe]
    mdp = test.mdp()
    env: gym.Env = FiniteMDPEnv(mdp)
    seen = test.features() if test.features else np.arange(mdp.n_observations)
    if test.features:
        env = gym.wrappers.TransformObservation(
            env, lambda state: seen[state].copy(), gym.spaces.Box(-1, 1, seen.shape[1:])
        )
    if test.limit:
        env = gym.wrappers.TimeLimit(env, test.limit)
    model = _class_of(algorithm)(
        policy, env, gamma=GAMMA, seed=spread_seed(seed)[0], **decoded(options, env.action_space)
    )
    model.learn(steps)
    tables = [sampled_probabilities(model, seen, mdp.n_actions, deterministic) for deterministic in (False, True)]
    return {"score": max(_score(test, table) for table in tables), "tables": tables}


def _score(probe: Probe, table: np.ndarray) -> float:
    mdp = probe.mdp()
    best = (
        exact.best_reactive(mdp, starts=1) if mdp.n_observations < mdp.n_states else exact.policy_iteration(mdp).policy
    )
    floor = exact.uniform_policy(mdp) if probe.lure is None else np.eye(mdp.n_actions)[[probe.lure] * len(table)]
    low, value, high = (exact.expected_return(mdp, policy) for policy in (floor, table, best))
    return round(float(np.clip((value - low) / (high - low), 0, 1)), 3)


def _row(name: str, score: Interval[float]) -> list[str]:
    return [name, PROBES[name].asks, str(score), "Passes." if score.mean >= PASS else PROBES[name].advice]


def _class_of(algorithm: Named) -> type:
    return resolve_name(algorithm) if isinstance(algorithm, str) else algorithm
