"""Everything that users may pass as a policy, as one kind of function."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

from nightmare_envs.core.validation import probability_rows
from nightmare_envs.core.world import World
from nightmare_envs.registry import WORLDS

Player = Callable[[Any, np.ndarray], np.ndarray]
"""From a batch of observations, and the world's states behind them, to actions."""


def scored_greedily(env: gym.Env) -> bool:
    """The registry's word; for other envs, sampling on Discrete observations and greedy play elsewhere."""
    if env.spec and env.spec.id in WORLDS:
        return WORLDS[env.spec.id].greedy
    return not isinstance(env.observation_space, spaces.Discrete)


def nominal_options(env: gym.Env) -> dict[str, Any]:
    return {"restart": "nominal"} if isinstance(env.unwrapped, World) else {}


def names_controller(policy: Any) -> bool:
    return isinstance(policy, Mapping) or (isinstance(policy, str) and policy != "random")


def as_player(policy: Any, env: gym.Env, greedy: bool, seed: int) -> Player:
    """`policy` is a model with `predict`, a controller's name or weights, `"random"`, a table of action
    probabilities with a row for each observation, or a function from one observation to one action."""
    generator = np.random.default_rng(seed)
    if names_controller(policy):
        if not isinstance(env.unwrapped, World):
            raise ValueError(f"{env.unwrapped} has no controller {policy!r}: only this package's worlds have them.")
        controller = env.unwrapped.controller(policy)
        return lambda _, states: controller(states)
    if isinstance(policy, str):
        space = copy.deepcopy(env.action_space)
        space.seed(seed)
        return lambda _, states: np.array([space.sample() for _ in states])
    if hasattr(policy, "predict"):
        return _from_model(policy, env, greedy)
    if callable(policy):
        batched = batch_space(env.observation_space)
        return lambda observations, _: np.array([policy(one) for one in iterate(batched, observations)])
    table = _checked_table(policy, env)
    if greedy:
        return lambda observations, _: table[observations].argmax(axis=1)
    return lambda observations, _: generator.multinomial(1, table[observations]).argmax(axis=1)


def check_fits(model: Any, env: gym.Env) -> None:
    for name in ("observation_space", "action_space"):
        ours, theirs = getattr(env, name), getattr(model, name, getattr(env, name))
        # Bounds may differ, and SB3 transposes images.
        if sorted(ours.shape or ()) != sorted(theirs.shape or ()) or getattr(ours, "n", 0) != getattr(theirs, "n", 0):
            raise ValueError(f"The model was made for another env: its {name} is {_brief(theirs)}, not {_brief(ours)}.")


def _from_model(model: Any, env: gym.Env, greedy: bool) -> Player:
    check_fits(model, env)
    normalizer = getattr(model, "get_vec_normalize_env", lambda: None)()
    normalize = normalizer.normalize_obs if normalizer else lambda observations: observations
    return lambda observations, _: model.predict(normalize(observations), deterministic=greedy)[0]


def _brief(space: spaces.Space) -> str:
    return f"a Box of shape {space.shape}" if isinstance(space, spaces.Box) else str(space)


def _checked_table(policy: Any, env: gym.Env) -> np.ndarray:
    table, shape = np.asarray(policy), (getattr(env.observation_space, "n", 0), getattr(env.action_space, "n", 0))
    if table.shape != shape or table.dtype.kind not in "iuf":
        raise ValueError(
            "A policy is a model with predict(), a controller's name, a function of the observation, or on Discrete "
            f"spaces a table with a row of probabilities for each observation. This is none of them: {policy!r:.80}"
        )
    return probability_rows(table)
