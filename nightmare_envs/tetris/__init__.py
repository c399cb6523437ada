"""Tetris under the research rules: the env, its features, and whole games in compiled code."""

from nightmare_envs.tetris.controllers import CONTROLLERS, controller_weights
from nightmare_envs.tetris.env import TetrisEnv
from nightmare_envs.tetris.features import FEATURE_SETS
from nightmare_envs.tetris.games import Games, play
from nightmare_envs.tetris.pieces import PIECES, placements
from nightmare_envs.tetris.splitting import Estimate, estimate

__all__ = [
    "CONTROLLERS",
    "FEATURE_SETS",
    "PIECES",
    "Estimate",
    "Games",
    "TetrisEnv",
    "controller_weights",
    "estimate",
    "placements",
    "play",
]
