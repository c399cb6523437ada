"""A scorecard for anyone's SB3-style algorithm."""

import hashlib
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import gymnasium as gym
import numpy as np

from nightmare_base.arguments import one_of, whole_number
from nightmare_envs import exact
from nightmare_envs.finite.env import FiniteMDPEnv
from nightmare_envs.lab.diagnosis.probes import GAMMA, PROBES, Probe
from nightmare_envs.lab.reports.intervals import Interval, bootstrap
from nightmare_envs.lab.reports.page import Section, Table, failure_sections, write_page
from nightmare_envs.lab.runs.models import spread_seed
from nightmare_envs.lab.runs.options import decoded
from nightmare_envs.lab.runs.runner import Runner, Task, failures, raise_failures
from nightmare_envs.lab.runs.store import Record, output_folder, to_json, write_file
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

    scores: dict[str, Interval]
    table: Table
    page: Path

    @property
    def failed(self) -> list[str]:
        return [name for name, score in self.scores.items() if score.mean < PASS]


def diagnose(
    algorithm: str | type,
    options: dict[str, Any] | None = None,
    *,
    policy: str = "MlpPolicy",
    steps: int = 10_000,
    seeds: int = 3,
    probes: Sequence[str] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    out: Path | None = None,
    overwrite: bool = False,
) -> Scorecard:
    """Train `algorithm(policy, env, gamma=0.9, seed=..., **options)` on each probe, and score what it learns.

    :param algorithm: `"module:Class"`, or a class that workers can import. It needs `learn(steps)`, and a
        `predict(observations, deterministic=...)` that takes a batch and returns the actions first.
    :param options: Plain data, as for `nightmare train --set`.
    """
    name = algorithm if isinstance(algorithm, str) else f"{algorithm.__module__}:{algorithm.__qualname__}"
    if name.startswith("__main__") or "<locals>" in name:
        raise ValueError(f"Worker processes cannot import {name}: put the class at the top of a module.")
    if fixed := {"gamma", "seed"} & set(options or ()):
        raise ValueError(f"The probes set {' and '.join(sorted(fixed))} themselves.")
    chosen = [one_of("probe", probe, PROBES) for probe in probes or PROBES]
    shared = {"algorithm": name, "options": options or {}, "policy": policy, "steps": whole_number("steps", steps, 1)}
    shared["source"] = _source_digest(resolve_name(name))
    counted = range(whole_number("seeds", seeds, 1))
    tasks = [
        Task.of(f"{probe}-seed{seed}", examine, probe=probe, seed=seed, **shared)
        for probe in chosen
        for seed in counted
    ]
    job = {"command": "diagnose", "probes": chosen, "seeds": seeds, **shared}
    with output_folder(out, f"diagnose-{name}", job, overwrite) as folder:
        outcomes = Runner(jobs, scheduler).run(tasks, folder)
        results: dict[str, list[float]] = {}
        for record in (outcome for outcome in outcomes if isinstance(outcome, Record)):
            results.setdefault(record.settings["probe"], []).append(record.result["score"])
        write_file(folder / "scores.json", to_json(results).encode())
        scores, failed = {probe: bootstrap(values) for probe, values in results.items()}, failures(tasks, outcomes)
        table = Table(["Probe", "Asks", "Score", "What to try"], [_row(*entry) for entry in scores.items()], _NOTE)
        lead = f"{seeds} seeds of {steps:,} samples on each probe, with {policy} and the options {options or {}}."
        page = write_page(folder, name, lead, [Section("Scorecard", tables=[table]), *failure_sections(failed)])
    raise_failures(failed, page)
    return Scorecard(scores, table, page)


def examine(
    probe: str, seed: int, algorithm: str, options: dict[str, Any], policy: str, steps: int, **_: Any
) -> dict[str, Any]:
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
    model = resolve_name(algorithm)(policy, env, gamma=GAMMA, seed=spread_seed(seed)[0], **decoded(options))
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


def _row(name: str, score: Interval) -> list[str]:
    return [name, PROBES[name].asks, str(score), "Passes." if score.mean >= PASS else PROBES[name].advice]


def _source_digest(algorithm: Any) -> str:
    """Of the modules beside each class that it is made of, so that a mended algorithm is not given its old scores."""
    classes = [
        base
        for base in getattr(algorithm, "__mro__", [algorithm])
        if base.__module__ not in ("builtins", "abc", "typing")
    ]
    folders = {Path(inspect.getfile(base)).parent for base in classes}
    return hashlib.sha256(
        b"".join(path.read_bytes() for folder in sorted(folders) for path in sorted(folder.glob("*.py")))
    ).hexdigest()[:12]
