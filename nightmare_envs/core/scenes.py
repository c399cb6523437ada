"""What a world hands to its view: the recent past of an episode, and what to draw over it."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Scene:
    """All that a view draws from. `states` ends with the present one; `action` and `reward` led to it."""

    states: np.ndarray
    action: np.ndarray | None
    reward: float
    score: float
    steps: int
    terminated: bool


@dataclass(frozen=True)
class Overlay:
    """The arguments of `World.overlay`."""

    policy: object = None
    value: Callable[[np.ndarray], ArrayLike] | ArrayLike | None = None
    restart: bool = False


class Viewer(Protocol):
    """What a world asks of its view. `rendering.view.View` is the base of ours."""

    def frame(self, scene: Scene) -> np.ndarray: ...

    def show(self, scene: Scene) -> None: ...

    def lead_in(self, scene: Scene) -> Iterator[np.ndarray]: ...

    def close(self) -> None: ...


class History:
    """Keeps the last `memory` states of each env, in a fixed amount of memory."""

    def __init__(self, count: int, memory: int) -> None:
        self._states: deque[np.ndarray] = deque(maxlen=memory)
        self._actions = np.zeros(count)
        self._rewards, self._scores = np.zeros(count), np.zeros(count)
        self._steps, self._terminated = np.zeros(count, int), np.zeros(count, bool)

    def begin(self, rows: np.ndarray | slice, states: np.ndarray) -> None:
        """New episodes start in `rows`. `states` holds every env's state."""
        if self._states:
            self._states.pop()
        self._states.append(states.copy())
        for tally in (self._rewards, self._scores, self._steps, self._terminated):
            tally[rows] = 0

    def add(self, states: np.ndarray, actions: np.ndarray, rewards: np.ndarray, terminated: np.ndarray) -> None:
        self._states.append(states.copy())
        self._actions, self._rewards, self._terminated = actions.copy(), rewards.copy(), terminated.copy()
        self._scores += rewards
        self._steps += 1

    def scene(self, row: int) -> Scene:
        steps = int(self._steps[row])
        states = np.array([states[row] for states in self._states][-steps - 1 :])
        action = self._actions[row] if steps else None
        reward, score = float(self._rewards[row]), float(self._scores[row])
        return Scene(states, action, reward, score, steps, bool(self._terminated[row]))
