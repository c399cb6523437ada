"""Everything that users may pass as a policy, as one kind of object."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple, Self

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from nightmare_base.masks import choice_counts
from nightmare_base.observations import Observations, take
from nightmare_envs.core.dynamics import Controller
from nightmare_envs.core.reporting import PolicyForms
from nightmare_envs.core.validation import probability_rows


class Turn(NamedTuple):
    """What there is to know in some slots, each of which plays one episode after another."""

    observations: Observations
    slots: np.ndarray
    starts: np.ndarray
    """Whether each begins an episode."""
    masks: np.ndarray | None
    states: np.ndarray | None
    """A world's true states."""


class Player(PolicyForms, ABC):
    use_masks: bool | None = False
    """Which masks it is to be given: see `nightmare_base.masks`."""

    @abstractmethod
    def __call__(self, turn: Turn) -> np.ndarray:
        """An action for each slot."""

    def session(self) -> AbstractContextManager[None]:
        """To be entered for as long as it plays."""
        return nullcontext()


class ControllerPlayer(Player):
    """`to_outer` turns the world's actions into those of the wrappers around it."""

    def __init__(self, controller: Controller, to_outer: Callable[[np.ndarray], np.ndarray]) -> None:
        self._controller, self._to_outer = controller, to_outer

    def __call__(self, turn: Turn) -> np.ndarray:
        assert turn.states is not None
        return self._to_outer(self._controller(turn.states))

    def as_controller(self) -> Controller:
        return self._controller


class FunctionPlayer(Player):
    def __init__(self, function: Callable[[Observations], object]) -> None:
        self._function = function

    def __call__(self, turn: Turn) -> np.ndarray:
        return _as_batch([self.act(take(turn.observations, row)) for row in range(len(turn.slots))])

    def act(self, observation: Observations) -> object:
        action = self._function(observation)
        return action if isinstance(action, int | tuple | dict) else np.asarray(action)[()]


class RandomPlayer(Player):
    """Uniform over the legal actions."""

    def __init__(self, space: spaces.Space, seed: int, use_masks: bool | None) -> None:
        self._space, self.use_masks = copy.deepcopy(space), use_masks
        self._space.seed(seed)

    def __call__(self, turn: Turn) -> np.ndarray:
        space = self._space
        if turn.masks is None:
            return _as_batch([space.sample() for _ in turn.slots])
        luck = np.where(turn.masks, space.np_random.random(turn.masks.shape), -1)
        choices = [part.argmax(axis=1) for part in np.split(luck, np.cumsum(choice_counts(space))[:-1], axis=1)]
        return (np.column_stack(choices).reshape(-1, *(space.shape or ())) + getattr(space, "start", 0)).astype(
            space.dtype
        )


class TablePlayer(Player):
    """Under masks, each row is scaled up to a distribution over the legal actions.

    :param first_observation: That of the first row; or None if there is a row for each of a world's states.
    """

    def __init__(
        self,
        table: np.ndarray,
        first_observation: int | None,
        first_action: int,
        greedy: bool,
        seed: int,
        use_masks: bool | None,
    ) -> None:
        self._table, self._first_observation, self._first_action = table, first_observation, first_action
        self._greedy, self._generator, self.use_masks = greedy, np.random.default_rng(seed), use_masks

    @classmethod
    def by_observation(cls, given: object, env: gym.Env, greedy: bool, seed: int, use_masks: bool | None) -> Self:
        """From a row of probabilities, or one action, for each observation."""
        table, seen, played = np.asarray(given), env.observation_space, env.action_space
        if isinstance(seen, spaces.Discrete) and isinstance(played, spaces.Discrete) and table.dtype.kind in "iuf":
            if table.shape == (seen.n,) and all(map(played.contains, table)):
                table = table[:, None] == played.start + np.arange(played.n)
            if table.shape == (seen.n, played.n):
                return cls(probability_rows(table), int(seen.start), int(played.start), greedy, seed, use_masks)
            raise ValueError(
                f"A table needs a row of {played.n} probabilities, or one action, for each of the {seen.n} "
                f"observations. This one has shape {table.shape}."
            )
        raise ValueError(
            "A policy is a model with predict() or its file, a controller's name, a function of the observation, "
            "or on Discrete spaces a table with a row of probabilities for each observation. "
            f"This is none of them: {given!r:.80}"
        )

    def __call__(self, turn: Turn) -> np.ndarray:
        if self._first_observation is None:
            places = np.asarray(turn.states)[:, 0]
        else:
            places = np.asarray(turn.observations) - self._first_observation
        rows = _within(self._table[places], turn.masks)
        return (rows if self._greedy else self._generator.multinomial(1, rows)).argmax(axis=1) + self._first_action

    def as_table(self, masks: np.ndarray | None = None) -> np.ndarray:
        rows = _within(self._table, masks)
        return (rows.argmax(axis=1)[:, None] == np.arange(rows.shape[1])).astype(float) if self._greedy else rows


def _within(rows: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
    if masks is None:
        return rows
    totals = (legal := rows * masks).sum(axis=1, keepdims=True)
    if not totals.all():
        raise ValueError("The table gives all its probability to illegal actions in a state that was reached.")
    return legal / totals


def _as_batch(actions: list[object]) -> np.ndarray:
    """Actions of a Tuple or a Dict space stay as they are."""
    if isinstance(actions[0], tuple | dict):
        return np.fromiter(actions, object, len(actions))
    return np.array(actions)
