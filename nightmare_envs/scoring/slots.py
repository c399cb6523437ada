"""Slots that each play one episode after another, from the nominal start. A slot with none left is not stepped."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

import gymnasium as gym
import numpy as np

from nightmare_base.masks import checked_masks, env_mask, mask_in
from nightmare_base.observations import stack
from nightmare_envs.core.actions import checked_batch
from nightmare_envs.core.rng import SeparateStreams, seed_streams
from nightmare_envs.core.world import World
from nightmare_envs.scoring.players import Turn

Outcome = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Rewards, terminations and truncations."""


class Slots(Protocol):
    count: int

    def reset(self, slots: np.ndarray, seeds: Sequence[int | None]) -> None: ...

    def turn(self, slots: np.ndarray, starts: np.ndarray) -> Turn: ...

    def step(self, slots: np.ndarray, actions: np.ndarray) -> Outcome: ...


class WorldSlots:
    """Rows of one array of states."""

    def __init__(self, world: World, count: int, use_masks: bool | None) -> None:
        self.world, self.count = world, count
        self._states, self._observations = np.empty((0, 0)), np.empty(0)
        self._is_masked = world.has_masks and use_masks is not False
        if use_masks and not world.has_masks:
            mask_in({})

    def reset(self, slots: np.ndarray, seeds: Sequence[int | None]) -> None:
        states = self.world.start_sampler()(SeparateStreams(seed_streams(seeds), np.arange(len(seeds))))
        if len(self._states):
            self._states[slots], self._observations[slots] = states, self.world.observe(states)
        else:
            self._states, self._observations = states, self.world.observe(states)

    def turn(self, slots: np.ndarray, starts: np.ndarray) -> Turn:
        states, observations = self._states[slots], self._observations[slots]
        masks = self.world.info_masks(states, observations).view(bool) if self._is_masked else None
        return Turn(observations, slots, starts, masks, states)

    def step(self, slots: np.ndarray, actions: np.ndarray) -> Outcome:
        states, actions = self._states[slots], checked_batch(actions, self.world.action_space, len(slots))
        self._observations[slots], rewards, terminated = self.world.advance(states, actions)
        self._states[slots] = states
        return rewards, terminated, np.zeros(len(slots), bool)


class EnvSlots:
    """Any envs, stepped one by one."""

    def __init__(self, envs: Sequence[gym.Env], use_masks: bool | None) -> None:
        self.envs, self.count, self._use_masks = envs, len(envs), use_masks
        self._observations: list[object] = [None] * len(envs)
        self._infos: list[dict[str, object]] = [{}] * len(envs)

    def reset(self, slots: np.ndarray, seeds: Sequence[int | None]) -> None:
        for slot, seed in zip(slots.tolist(), seeds, strict=True):
            with nominal_starts(self.envs[slot]):
                self._observations[slot], self._infos[slot] = self.envs[slot].reset(seed=seed)

    def turn(self, slots: np.ndarray, starts: np.ndarray) -> Turn:
        first, listed = self.envs[0], slots.tolist()
        observations, masks, states = (
            stack(first.observation_space, [self._observations[slot] for slot in listed]),
            None,
            None,
        )
        if (mask := env_mask(self.envs[listed[0]], self._infos[listed[0]], self._use_masks)) is not None:
            rest = [env_mask(self.envs[slot], self._infos[slot], self._use_masks) for slot in listed[1:]]
            masks = checked_masks([mask, *rest], first.action_space, len(listed))  # type: ignore[arg-type]
        if isinstance(first.unwrapped, World):
            states = np.concatenate([self.envs[slot].unwrapped.states for slot in listed])
        return Turn(observations, slots, starts, masks, states)

    def step(self, slots: np.ndarray, actions: np.ndarray) -> Outcome:
        if np.ndim(actions) == 0 or len(actions) != len(slots):
            raise ValueError(
                f"The policy must give an action for each of {len(slots)} observations, not {actions!r:.80}."
            )
        rewards, (terminated, truncated) = np.empty(len(slots)), np.empty((2, len(slots)), bool)
        for row, slot in enumerate(slots.tolist()):
            result = self.envs[slot].step(actions[row])
            self._observations[slot], reward, terminated[row], truncated[row], self._infos[slot] = result
            rewards[row] = np.asarray(reward).item()
        return rewards, terminated, truncated


@contextmanager
def nominal_starts(env: gym.Env) -> Iterator[None]:
    """Set on the world itself, since a wrapper or a subclass may not pass on the options of `reset`."""
    world = env.unwrapped
    if not isinstance(world, World):
        yield
        return
    before, world.nominal_only = world.nominal_only, True
    try:
        yield
    finally:
        world.nominal_only = before
