"""Tetris behind the Gymnasium API."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Unpack

import numpy as np
from gymnasium import spaces

from nightmare_base.arguments import one_of
from nightmare_base.masks import INFO_KEY
from nightmare_base.observations import with_options
from nightmare_base.overrides import overridden
from nightmare_envs.core.dynamics import Transition, from_pool
from nightmare_envs.core.reporting import Episodes, Level, PolicyForms, ReportFacts
from nightmare_envs.core.rng import RandomStreams, draw_keys
from nightmare_envs.core.scenes import Scene
from nightmare_envs.core.world import Info, World, WorldOptions
from nightmare_envs.tetris import features as named
from nightmare_envs.tetris.controllers import CONTROLLERS, LinearController
from nightmare_envs.tetris.games import play, play_keys
from nightmare_envs.tetris.kernels import stepping
from nightmare_envs.tetris.kernels.rules import begin_games, outcome_scratch
from nightmare_envs.tetris.kernels.shapes import shape_table
from nightmare_envs.tetris.pieces import PIECES, action_count
from nightmare_envs.tetris.starts import dangerous_states, random_boards
from nightmare_envs.tetris.state import MAX_SIZE, PIECE, checked_size, empty_states, parse_board, to_boards, to_states

_SMALL_BOARD_GAMES = 300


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
    `action_masks()` and `info["action_mask"]` say which are distinct and fit.

    **Observations** are flat float32. With `observation="features"`, `obs.reshape(actions, -1)` has a row per
    action: the `features` of the board that it leads to, then a flag that is 1 where the action is distinct and
    fits. A repeated placement shows its twin's features, and one that overflows shows each feature's worst value.
    With `observation="board"` they are the cells, top row first, then the piece one-hot in the order `IOTSZJL`.

    **Starts**: `reset(options={"board": rows, "piece": "T"})`. `restart="uniform"` draws a stack of any height
    with 7 in 10 of its cells filled, `"expert"` a board from DT-10's play, and `"dangerous"` a high stack that
    DT-10 built while half of its moves were random.
    """

    metadata = {**World.metadata, "render_fps": 8}  # noqa: RUF012
    view_name = "nightmare_envs.rendering.tetris:TetrisView"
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
        **options: Unpack[WorldOptions],
    ) -> None:
        self.width, self.height = width, height = checked_size(width, height)
        self.feature_names = named.feature_names(features, width)
        self.observation = one_of("observation", observation, ("features", "board"))
        self.reward = one_of("reward", reward, ("lines", "survival"))
        shapes, worst = shape_table(width, rules), named.worst_values(width, height)
        self.rules = rules
        self._rules = shapes, height, outcome_scratch(shapes, width)[0]
        self._tables = (
            *self._rules,
            named.measurement_scratch(width),
            *named.feature_rows(self.feature_names, width),
            np.array([*(worst[name] for name in self.feature_names), 0], np.float32),
        )
        high = self._upper_bounds().astype(np.float32)
        self._observation_size = len(high)
        self._fused = observation == "features" and not overridden(self, TetrisEnv, ["observe", "masks", "playable"])
        row = len(self.feature_names) + 1
        self._flags = (
            slice(row - 1, None, row) if self._fused and not overridden(self, TetrisEnv, ["advance"]) else None
        )
        meaning = {"features": list(self.feature_names)} if observation == "features" else {"height": height}
        space = with_options(spaces.Box(np.zeros_like(high), high), observation=observation, width=width, **meaning)
        super().__init__(space, spaces.Discrete(action_count(width)), **options)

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

    def masks(self, states: np.ndarray) -> np.ndarray:
        """Which actions are distinct and fit."""
        masks = np.zeros((len(states), self._action_count), bool)
        stepping.mark_fitting(*self._rules, states, masks)
        return masks

    def info_masks(self, states: np.ndarray, observations: np.ndarray) -> np.ndarray:
        return (observations[:, self._flags] if self._flags else self.masks(states)).astype(np.int8)

    def _mask_info(self, observations: np.ndarray) -> Info:
        if self._flags and not self._own_action_masks:
            return {INFO_KEY: observations[0, self._flags].astype(np.int8)}
        return super()._mask_info(observations)

    def advance(self, states: np.ndarray, actions: np.ndarray) -> Transition:
        count = len(states)
        lines = np.empty(count)
        if self._fused:
            observations, over = np.empty((count, self._observation_size), np.float32), np.empty(count, bool)
            stepping.place_and_observe(*self._tables, states, actions, lines, observations, over)
        else:
            stepping.place(*self._rules, states, actions, lines)
            observations, over = self.observe(states), ~self.playable(states)
        return observations, lines if self.reward == "lines" else 0.0 - over, over

    def observe(self, states: np.ndarray) -> np.ndarray:
        if self.observation == "features":
            observations = np.empty((len(states), self._observation_size), np.float32)
            stepping.observe_features(*self._tables, states, observations, np.empty(len(states), bool))
        else:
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

    def parse_state(self, state: object) -> np.ndarray:
        return self.parse_start(state if isinstance(state, Mapping) else {"board": state})

    def parse_start(self, options: Mapping[str, object]) -> np.ndarray:
        for name in options:
            one_of("part of a start", name, self.start_options)
        state = parse_board(options.get("board", []), self.width, self.height)
        if "piece" in options:
            state[PIECE] = PIECES.index(one_of("piece", options["piece"], PIECES))
        return state

    def deal(self, states: np.ndarray, keys: np.ndarray) -> None:
        begin_games(states, keys)

    @property
    def controller_names(self) -> tuple[str, ...]:
        return ("expert", "best", *CONTROLLERS)

    def controller(self, name: str | Mapping[str, float]) -> LinearController:
        """`"expert"` (DT-10), `"best"`, a published controller's name, or weights by feature name."""
        if not isinstance(name, Mapping) and one_of("controller", name, self.controller_names) == "expert":
            name = "dt10"
        return LinearController(name, self.width, self.height, self.rules)

    def play_out(self, policy: PolicyForms, rng: RandomStreams, max_steps: int) -> Episodes | None:
        weights = self._named_weights(policy)
        controller = policy.as_controller() if weights is None else self.controller(weights)
        if type(controller) is not LinearController or not self._is_stock:
            return None
        lines, pieces, capped = play_keys(controller, draw_keys(rng), max_steps, threads=None)
        return Episodes(lines.astype(float) if self.reward == "lines" else capped - 1.0, pieces, capped)

    def report_facts(self, limit: int | None) -> ReportFacts:
        in_lines = self.reward == "lines" and self._is_stock
        return ReportFacts(
            "Lines" if in_lines else "Return",
            Level(limit * 4 / self.width, f"ceiling: {limit:,} pieces") if limit and in_lines else None,
            {"small_board_score": f"Lines on {self.width} x 10, uncapped"},
            known_weights={"Dellacherie": CONTROLLERS["dellacherie"]},
        )

    def measure(self, policy: PolicyForms, limit: int | None, seed: int) -> dict[str, object]:
        """A linear policy's weights; and where games are capped, its score on a board on which they end."""
        if (weights := self._named_weights(policy)) is None:
            return {}
        if limit is None or not self._is_stock:
            return {"weights": weights}
        games = play(weights, _SMALL_BOARD_GAMES, width=self.width, seed=seed, max_pieces=10**6, rules=self.rules)
        return {"weights": weights, "small_board_score": games.lines.mean()}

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

    @property
    def _is_stock(self) -> bool:
        """Whether the game is the one that the compiled games play."""
        rules = "advance", "observe", "masks", "playable", "nominal", "deal", "begin"
        return self.is_batchable and not overridden(self, TetrisEnv, rules)

    def _named_weights(self, policy: PolicyForms) -> dict[str, float] | None:
        if not self._fused or (weights := policy.as_feature_weights()) is None:
            return None
        return {name: float(weights[np.equal(self.feature_names, name)].sum()) for name in self.feature_names}
