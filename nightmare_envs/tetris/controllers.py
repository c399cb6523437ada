"""Controllers that play the placement with the highest weighted sum of features."""

import json
from collections.abc import Mapping
from importlib import resources

import numpy as np

from nightmare_base.arguments import one_of, real_number, whole_number
from nightmare_envs.tetris.features import feature_names, feature_rows, measurement_scratch
from nightmare_envs.tetris.kernels.choosing import Search, Workbench, choose_all
from nightmare_envs.tetris.kernels.lanes import LANES
from nightmare_envs.tetris.kernels.rules import outcome_scratch
from nightmare_envs.tetris.kernels.shapes import shape_table
from nightmare_envs.tetris.pieces import action_count
from nightmare_envs.tetris.state import checked_size, empty_states

_PUBLISHED = {
    "dellacherie": (-1, 1, -1, -1, -4, -1),
    "bcts": (-12.63, 6.60, -9.22, -19.77, -13.08, -10.49, -1.61, -24.04),
    "dt10": (-2.18, 2.42, -2.17, -3.31, 0.95, -2.22, -0.81, -9.65, 1.27),
    "dt20": (-2.68, 1.38, -2.41, -6.32, 2.03, -2.71, -0.43, -9.48, 0.89),
}
CONTROLLERS: dict[str, dict[str, float]] = {
    name: dict(zip(feature_names("dt", 10), weights, strict=False)) for name, weights in _PUBLISHED.items()
}
"""The published weights by feature name."""


def controller_weights(name: str, height: int = 10) -> dict[str, float]:
    """A controller's weights by feature name. `"best"` has one set for boards of up to 12 rows, and one for taller."""
    if one_of("controller", name, (*CONTROLLERS, "best")) in CONTROLLERS:
        return dict(CONTROLLERS[name])
    boards = json.loads(resources.files(__package__).joinpath("best.json").read_bytes())
    return boards["10 x 10" if height <= 12 else "10 x 20"]


class LinearController:
    """Plays the best placement that fits; among equals, the lowest action.

    With `lookahead`, it takes that many of the best placements. Each keeps its landing height and eroded cells, but
    its board is judged by the mean, over the seven pieces that may come next, of their best scores there.
    """

    def __init__(
        self, controller: str | Mapping[str, float], width: int, height: int, rules: str, lookahead: int = 0
    ) -> None:
        self.width, self.height = checked_size(width, height)
        self.shapes = shape_table(self.width, rules)
        self.lookahead = whole_number("lookahead", lookahead, 0, action_count(width))
        if not isinstance(controller, Mapping):
            controller = controller_weights(controller, height)
        names = sorted(feature_names(list(controller), width))
        weights = np.array([real_number(f"The weight of {name}", controller[name]) for name in names])
        # Scaling by a power of two changes no choice, and keeps any weights within float32.
        self.weights = np.ldexp(weights, -np.frexp(np.abs(weights).max())[1]).astype(np.float32)
        self.rows, self.groups = feature_rows(names, width)

    def __call__(self, states: np.ndarray) -> np.ndarray:
        actions = np.empty(len(states), np.int64)
        choose_all(self.workbench(), states, actions)
        return actions

    def workbench(self) -> Workbench:
        """What the kernels need, with scratch space of its own, so that each thread can have one."""
        scores = np.zeros((self.shapes.shape[1], LANES), np.float32)
        scratch = outcome_scratch(self.shapes, self.width), measurement_scratch(self.width), scores
        return Workbench(self.shapes, self.height, self.rows, self.groups, self.weights, *scratch)

    def search(self) -> Search | None:
        """What looking ahead needs besides. For None, the kernels are compiled without it."""
        return Search(self.lookahead, self.workbench(), empty_states(1, self.width)[0]) if self.lookahead else None
