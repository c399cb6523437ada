"""Tetris behind the Gymnasium API."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from nightmare_base.arguments import one_of
from nightmare_envs.core.restarts import from_pool
from nightmare_envs.core.rng import RandomStreams, draw_keys
from nightmare_envs.core.scenes import Scene
from nightmare_envs.core.world import World
from nightmare_envs.tetris import features as named
from nightmare_envs.tetris.controllers import CONTROLLERS, LinearController
from nightmare_envs.tetris.games import play_keys
from nightmare_envs.tetris.kernels import stepping
from nightmare_envs.tetris.kernels.rules import begin_games, outcome_scratch
from nightmare_envs.tetris.pieces import PIECES, action_count, shape_table
from nightmare_envs.tetris.starts import dangerous_states, random_boards
from nightmare_envs.tetris.state import MAX_SIZE, PIECE, checked_size, empty_states, parse_board, to_boards, to_states


class TetrisEnv(World):
    """Tetris under the research rules: one action places one piece.

    Pieces are independent and uniform, with no preview, and fall straight down. The reward is the lines cleared;
    with `reward="survival"` it is -1 when the game ends, and otherwise 0.
    A placement that lands above the top row ends the game before any line clears, with reward 0. The game also
    ends as soon as the new piece has no placement that fits.

    With `rules="steered"` a piece appears at the top centre, and is turned and slid from there before it falls.
    A placement that the stack bars the way to counts as an overflow, so the game ends when a piece cannot appear.

    **Actions** are `Discrete(4 * width - 6)`. A piece's distinct placements are numbered by rotation, then column,
    and action `a` plays placement `a % count`, so every action is a real move.

    **Observations** are flat float32. With `observation="features"`, `obs.reshape(actions, -1)` has a row per
    action: the `features` of the board that it leads to, then a flag that is 1 where the action is distinct and
    fits. A repeated placement shows its twin's features, and one that overflows shows each feature's worst value.
    With `observation="board"` they are the cells, top row first, then the piece one-hot in the order `IOTSZJL`.

    **Starts**: `reset(options={"board": rows, "piece": "T"})`. `restart="uniform"` draws a stack of any height
    with 7 in 10 of its cells filled, `"expert"` a board from DT-10's play, and `"dangerous"` a high stack that
    DT-10 built while half of its moves were random.
    """

    metadata = {"render_modes": ["human", "rgb_array", "ansi"], "render_fps": 8}  # noqa: RUF012
    view_name = "tetris:TetrisView"
    trail = 2
    keyed = True
    start_options = ("board", "piece")
    restart_names = (*World.restart_names, "dangerous")

    def __init__(
        self,
        width: int = 10,
        height: int = 20,
        features: str | Iterable[str] = "dt",
        observation: str = "features",
        reward: str = "lines",
        rules: str = "research",
        **options: Any,
    ) -> None:
        self.width, self.height = width, height = checked_size(width, height)
        self.feature_names = named.feature_names(features, width)
        self.observation = one_of("observation", observation, ("features", "board"))
        self.reward = one_of("reward", reward, ("lines", "survival"))
        shapes, worst = shape_table(width, rules), named.worst_values(width, height)
        self.rules = rules
        self._rules = shapes, height, outcome_scratch(shapes, width)[0]
        self._measures = (
            named.measurement_scratch(width),
            *named.feature_rows(self.feature_names, width),
            np.array([*(worst[name] for name in self.feature_names), 0], np.float32),
        )
        high = self._upper_bounds().astype(np.float32)
        self._observation_size = len(high)
        super().__init__(spaces.Box(np.zeros_like(high), high), spaces.Discrete(action_count(width)), **options)

    @property
    def board(self) -> np.ndarray:
        """The filled cells, with row 0 on top."""
        self._require_reset()
        return to_boards(self.states[0], self.width, self.height)

    @property
    def piece(self) -> str:
        """The letter of the piece to place."""
        self._require_reset()
        return PIECES[self.states[0, PIECE]]

    def action_masks(self) -> np.ndarray:
        """Which actions are distinct and fit."""
        self._require_reset()
        return self._masks(self.states)[0]

    def advance(self, states: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        lines = np.empty(len(states))
        stepping.place(*self._rules, states, actions, lines)
        if self.observation == "board":
            observations, over = self.observe(states), ~self.playable(states)
        else:
            observations, over = self._observe_features(states)
        return observations, lines if self.reward == "lines" else 0.0 - over, over

    def observe(self, states: np.ndarray) -> np.ndarray:
        if self.observation == "features":
            return self._observe_features(states)[0]
        observations = np.zeros((len(states), self._observation_size), np.float32)
        stepping.observe_cells(self.width, self.height, states, observations)
        return observations

    def nominal(self, rng: RandomStreams) -> np.ndarray:
        return empty_states(rng.count, self.width)

    def uniform(self, rng: RandomStreams) -> np.ndarray:
        return to_states(random_boards(rng, self.width, self.height))

    def expert(self, rng: RandomStreams) -> np.ndarray:
        return to_states(to_boards(super().expert(rng), self.width, self.height))

    def dangerous(self, rng: RandomStreams) -> np.ndarray:
        return from_pool(self._dangerous_pool, rng)

    def parse_state(self, state: Any) -> np.ndarray:
        return self.parse_start(state if isinstance(state, Mapping) else {"board": state})

    def parse_start(self, options: Mapping[str, Any]) -> np.ndarray:
        for name in options:
            one_of("part of a start", name, self.start_options)
        state = parse_board(options.get("board", []), self.width, self.height)
        if "piece" in options:
            state[PIECE] = PIECES.index(one_of("piece", options["piece"], PIECES))
        return state

    def deal(self, states: np.ndarray, keys: np.ndarray) -> None:
        begin_games(states, keys)

    def playable(self, states: np.ndarray) -> np.ndarray:
        return np.asarray(self._masks(states).any(axis=1))

    def controller(self, name: Any) -> LinearController:
        """`"expert"` (DT-10), `"best"`, a published controller's name, or weights by feature name."""
        if not isinstance(name, Mapping) and one_of("controller", name, ("expert", "best", *CONTROLLERS)) == "expert":
            name = "dt10"
        return LinearController(name, self.width, self.height, self.rules)

    def play_out(
        self, controller: Any, rng: RandomStreams, max_steps: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`evaluate`'s fast path: returns, lengths and caps of whole games in compiled code."""
        lines, pieces, capped = play_keys(controller, draw_keys(rng), max_steps, threads=None)
        return lines if self.reward == "lines" else capped - 1.0, pieces, capped

    def text(self, scene: Scene) -> str:
        board = to_boards(scene.states[-1], self.width, self.height)
        status = "game over" if scene.terminated else f"piece {PIECES[scene.states[-1, PIECE]]}"
        return "\n".join([*map("".join, np.where(board, "#", ".")), f"{status}, lines {scene.score:.0f}"])

    @cached_property
    def _dangerous_pool(self) -> np.ndarray:
        return dangerous_states(self, self.width, self.height)

    def _upper_bounds(self) -> np.ndarray:
        if self.observation == "board":
            return np.ones(self.height * self.width + len(PIECES))
        bounds = named.upper_bounds(self.width, MAX_SIZE)  # the same space at every height, so that models carry over
        return np.tile([*(bounds[name] for name in self.feature_names), 1], action_count(self.width))

    def _observe_features(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        observations, stuck = np.empty((len(states), self._observation_size), np.float32), np.empty(len(states), bool)
        stepping.observe_features(*self._rules, *self._measures, states, observations, stuck)
        return observations, stuck

    def _masks(self, states: np.ndarray) -> np.ndarray:
        masks = np.zeros((len(states), self._action_count), bool)
        stepping.mark_fitting(*self._rules, states, masks)
        return masks
