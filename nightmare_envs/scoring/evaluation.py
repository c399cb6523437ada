"""The one way that policies are scored."""

import copy
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from nightmare_base.arguments import whole_number
from nightmare_envs.batch import NativeBatch
from nightmare_envs.core.rng import SeparateStreams, seed_streams
from nightmare_envs.core.world import World
from nightmare_envs.scoring.players import Player, as_player, names_controller, nominal_options, scored_greedily

MAX_STEPS, MAX_EPISODES = 10**6, 10**6
_NATIVE_SLOTS, _OTHER_SLOTS = 256, 16


@dataclass(frozen=True)
class Evaluation:
    """For each episode, its undiscounted return, its length, and whether a limit cut it short."""

    returns: np.ndarray
    lengths: np.ndarray
    capped: np.ndarray
    greedy: bool

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def standard_error(self) -> float:
        count = len(self.returns)
        return float(self.returns.std(ddof=1) / np.sqrt(count)) if count > 1 else np.nan

    def __str__(self) -> str:
        digits = 0 if abs(self.mean) >= 1000 else 2
        return (
            f"{self.mean:,.{digits}f} +- {self.standard_error:,.{digits}f} over {len(self.returns):,} episodes, "
            f"{'greedy' if self.greedy else 'sampled'}, {self.capped.sum():,} capped"
        )


def evaluate(
    env: str | gym.Env,
    policy: Any,
    episodes: int = 100,
    *,
    seed: int = 0,
    greedy: bool | None = None,
    max_steps: int = MAX_STEPS,
    **env_kwargs: Any,
) -> Evaluation:
    """Score a policy from the nominal start, whatever the env's `restart`.

    Each episode's seed is fixed before any is played, and every one is played out, so short ones are not favoured.
    A model that samples draws from its own source of chance, which `seed` does not set.

    :param env: An id, with `env_kwargs`, or an env. An env with wrappers of your own is played itself.
    :param policy: A model with `predict`; a controller's name or weights; `"random"`; a table of action
        probabilities; or a function from one observation to one action.
    :param greedy: Whether to play the likeliest action. By default, as the registry says for this id.
    :param max_steps: Where an episode is stopped and counted as capped, if the env's own limit is not lower.
    """
    if env_kwargs and not isinstance(env, str):
        raise ValueError(f"{', '.join(env_kwargs)} can only be given with an id, not with an env that is already made.")
    single = gym.make(env, **env_kwargs) if isinstance(env, str) else env
    whole_number("max_steps", max_steps, 1, 2**62)
    sequence = np.random.SeedSequence(whole_number("seed", seed, 0))
    seeds = sequence.generate_state(whole_number("episodes", episodes, 1, MAX_EPISODES), np.uint64).tolist()
    greedy = scored_greedily(single) if greedy is None else greedy
    world, limit = _bare_world(single, max_steps)
    if world and names_controller(policy) and hasattr(world, "play_out"):
        rng = SeparateStreams(seed_streams(seeds), np.arange(episodes))
        returns, lengths, capped = world.play_out(world.controller(policy), rng, limit)
        return Evaluation(returns.astype(float), lengths, capped, greedy=True)
    envs: Any
    if world:
        envs = NativeBatch(world, min(episodes, _NATIVE_SLOTS), autoreset_mode=AutoresetMode.DISABLED)
    else:
        more = [gym.make(env, **env_kwargs) for _ in seeds[1:_OTHER_SLOTS]] if isinstance(env, str) else []
        envs = SyncVectorEnv([lambda one=one: one for one in (single, *more)], autoreset_mode=AutoresetMode.DISABLED)
    played = _play(envs, as_player(policy, single, greedy, seed), seeds, limit, nominal_options(single))
    return Evaluation(*played, greedy=greedy)


def _bare_world(env: gym.Env, limit: int) -> tuple[World | None, int]:
    """The world inside, if no wrapper changes it, and the lowest limit on steps."""
    while type(env) in (OrderEnforcing, PassiveEnvChecker, TimeLimit):
        limit, env = min(limit, vars(env).get("_max_episode_steps", limit)), env.env  # type: ignore[attr-defined]
    if not isinstance(env, World):
        return None, limit
    world = copy.copy(env)
    world.render_mode = None
    return world, limit


def _play(
    envs: Any, player: Player, seeds: list[int], limit: int, options: dict[str, Any]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each slot of the batch takes the next episode when its own ends. Slots with none left idle along."""
    count, slots = len(seeds), envs.num_envs
    returns, lengths, capped = np.zeros(count), np.zeros(count, np.int64), np.zeros(count, bool)
    episode, dealt = np.arange(slots), slots
    observations, _ = envs.reset(seed=seeds[:slots], options=dict(options) or None)
    actions = envs.action_space.sample()
    while len(busy := np.flatnonzero(episode < count)):
        playing = episode[busy]
        seen = {k: v[busy] for k, v in observations.items()} if isinstance(observations, dict) else observations[busy]
        actions[busy] = player(seen, _states(envs)[busy])
        observations, rewards, terminated, truncated, _ = envs.step(actions)
        returns[playing] += rewards[busy]
        lengths[playing] += 1
        truncated[busy] |= lengths[playing] >= limit
        capped[playing] = (truncated & ~terminated)[busy]
        if (done := terminated | truncated).any():
            episode[done] = dealt + np.arange(done.sum())
            dealt += done.sum()
            fresh = [seeds[number] if number < count else None for number in episode.tolist()]
            observations, _ = envs.reset(seed=fresh, options={**options, "reset_mask": done})
    return returns, lengths, capped


def _states(envs: Any) -> np.ndarray:
    if isinstance(envs, NativeBatch):
        return envs.states
    return np.concatenate([getattr(env.unwrapped, "states", [0]) for env in envs.envs])
