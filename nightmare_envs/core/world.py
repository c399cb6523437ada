"""The Gymnasium env that every world is built on.

A world's state is one row of an array, and its methods work on any number of rows. `World` runs them on one row;
`NativeBatch` runs the same methods on many.
"""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from nightmare_base.arguments import one_of
from nightmare_envs.core.actions import checked_index, checked_vector
from nightmare_envs.core.restarts import Restarts, Sampler, from_list, from_pool, visited_states
from nightmare_envs.core.rng import RandomStreams, SharedStream
from nightmare_envs.core.scenes import History, Scene
from nightmare_envs.rendering.overlays import Overlay

if TYPE_CHECKING:
    from nightmare_envs.rendering.view import View

Controller = Callable[[np.ndarray], np.ndarray]
"""A hand-made policy: rows of states in, an action for each out."""


class World(gym.Env, ABC):
    """A subclass gives `advance`, `observe`, `nominal`, `uniform`, `parse_state` and `controller`.

    Options of every world:

    - `restart`: where episodes start. `"nominal"`, `"uniform"`, `"expert"` (states that the world's expert
      visits), a list of states, or a function from a NumPy generator to a state.
    - `nominal_share`: the chance of a nominal start instead.
    - `render_mode`: `"rgb_array"`, `"human"` or, for boards and grids, `"ansi"`.
    """

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 30}  # noqa: RUF012
    view_name: str
    """`module:Class` of the view, under `nightmare_envs.rendering`."""
    trail: ClassVar[int] = 64
    """How many recent states the view gets."""
    keyed = False
    """Whether there is chance within an episode, so that `deal` must give each a key."""
    start_options: ClassVar[tuple[str, ...]] = ("state",)
    restart_names: ClassVar[tuple[str, ...]] = ("nominal", "uniform", "expert")

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        *,
        restart: Any = "nominal",
        nominal_share: float = 0.0,
        render_mode: str | None = None,
        **unknown: Any,
    ) -> None:
        for name in unknown:
            one_of("option", name, _option_names(type(self)))
        self.observation_space, self.action_space = observation_space, action_space
        self.render_mode = render_mode and one_of("render_mode", render_mode, self.metadata["render_modes"])
        self.restarts = Restarts(self, restart, nominal_share)
        self.states: np.ndarray = np.empty((0, 0))
        self.overlays = Overlay()
        self._running = False
        self._history = History(1, self.trail)
        self._action_count = int(action_space.n) if isinstance(action_space, spaces.Discrete) else 0
        self._action = np.zeros(1, np.int64)

    # What a world is.

    @abstractmethod
    def advance(self, states: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Step `states` in place; return new arrays of observations, rewards and terminations.

        A batch also steps finished episodes, and then discards the result.
        """

    @abstractmethod
    def observe(self, states: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def nominal(self, rng: RandomStreams) -> np.ndarray:
        """States from the start distribution that scores are measured from."""

    @abstractmethod
    def uniform(self, rng: RandomStreams) -> np.ndarray:
        """States from all over the state space."""

    @abstractmethod
    def parse_state(self, state: Any) -> np.ndarray:
        """The row for a state as users write it."""

    @abstractmethod
    def controller(self, name: Any) -> Controller:
        """A hand-made policy. Every world has `"expert"`."""

    def expert(self, rng: RandomStreams) -> np.ndarray:
        """States that the expert visits."""
        return from_pool(self._expert_pool, rng)

    def own_restart(self, states: Any) -> Sampler:
        """The distribution that a user gave as data: by default a list of equally likely states."""
        return from_list(self, states)

    def parse_start(self, options: Mapping[str, Any]) -> np.ndarray:
        """The row that `reset(options=...)` asks for."""
        return self.parse_state(options["state"])

    def deal(self, states: np.ndarray, keys: np.ndarray) -> None:
        """Give each new episode its key."""
        raise NotImplementedError

    def playable(self, states: np.ndarray) -> np.ndarray:
        """Which states have a move left."""
        return np.ones(len(states), bool)

    def text(self, scene: Scene) -> str:
        """The `ansi` picture."""
        raise NotImplementedError

    @cached_property
    def _expert_pool(self) -> np.ndarray:
        return visited_states(self, self.controller("expert"))

    # The Gymnasium API.

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        start = self.restarts.choose(options)
        super().reset(seed=int(seed) if isinstance(seed, np.integer) else seed)
        self.states = start(SharedStream(self.np_random))
        self._running = True
        if self.render_mode:
            self._history.begin(slice(None), self.states)
            self._show_if_human()
        return self.observe(self.states)[0], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise gym.error.ResetNeeded("No episode is running: call reset() first, and again after each one ends.")
        if self._action_count:
            actions = self._action
            actions[0] = checked_index(action, self._action_count)
        else:
            actions = checked_vector(action, self.action_space)
        observations, rewards, terminations = self.advance(self.states, actions)
        terminated = terminations.item()
        self._running = not terminated
        if self.render_mode:
            self._history.add(self.states, actions, rewards, terminations)
            self._show_if_human()
        return observations[0], rewards.item(), terminated, False, {}

    def render(self) -> Any:
        if self.render_mode is None:
            gym.logger.warn("render() needs a render_mode, such as gym.make(id, render_mode='rgb_array').")
            return None
        return self.draw(self.scene)

    def close(self) -> None:
        if view := self.__dict__.pop("view", None):
            view.close()

    # Pictures.

    def overlay(self, *, policy: Any = None, value: Any = None, restart: bool = False) -> None:
        """Draw these over the world from now on. With no arguments, draw none.

        :param policy: Anything that `evaluate` takes.
        :param value: A function from a batch of observations to their values; on a finite world, also an array
            with one for each state.
        :param restart: Whether to show the restart distribution.
        """
        self.overlays = Overlay(policy, value, restart)
        self.close()

    @property
    def scene(self) -> Scene:
        self._require_reset()
        return self._history.scene(0)

    @cached_property
    def view(self) -> "View":
        return resolve_name(f"nightmare_envs.rendering.{self.view_name}")(self)

    def draw(self, scene: Scene) -> Any:
        if self.render_mode == "ansi":
            return self.text(scene)
        return self.view.show(scene) if self.render_mode == "human" else self.view.frame(scene)

    def _show_if_human(self) -> None:
        if self.render_mode == "human":
            self.render()

    def _require_reset(self) -> None:
        if not len(self.states):
            raise gym.error.ResetNeeded("The env has no state yet: call reset() first.")

    def __getstate__(self) -> dict[str, Any]:
        """A view holds surfaces and a window, which cannot be copied; a twin makes its own."""
        return {name: value for name, value in self.__dict__.items() if name != "view"}


def _option_names(kind: type) -> list[str]:
    named = (inspect.signature(base).parameters.values() for base in (kind, World))
    return [one.name for each in named for one in each if one.default is not one.empty]
