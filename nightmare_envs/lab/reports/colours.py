"""The colour of each learner, which is the same on every page."""

import re
import zlib
from collections.abc import Sequence

from matplotlib import colors

GREY, ACCENT = "#666666", "#d55e00"
SERIES = ("#332288", "#aa4499", "#999933", "#44aa99", "#882255", "#cc9966", "#555555")
"""For curves that are not learners."""
_LEARNERS = {
    "NPG": "#0072b2",
    "PPO": "#009e73",
    "REINFORCE": "#d55e00",
    "TRPO": "#cc79a7",
    "EpisodicNAC": "#e69f00",
    "A2C": "#56b4e9",
    "DQN": "#7b3fb5",
    "SAC": "#b2182b",
    "TD3": "#8c6d31",
    "DDPG": "#7f9f1f",
    "SARSA": "#333333",
    "Q-learning": "#7b3fb5",
    "Monte": "#8c6d31",
}


def stock_colour(label: str) -> str | None:
    """The colour of the well-known learner that a label begins with."""
    return _LEARNERS.get(re.split("[ ,]", label)[0])


def learner_colour(label: str) -> str:
    """Any other learner's hue follows from its name."""
    code = zlib.crc32(label.encode())
    hue, value = code % 360 / 360, (0.45, 0.62, 0.8)[code // 360 % 3]
    return stock_colour(label) or colors.to_hex(colors.hsv_to_rgb((hue, 0.8, value)).tolist())


def learner_colours(families: Sequence[str]) -> list[str]:
    """A colour for each curve. Several of one colour, as in a sweep, go from a light shade of it to a dark one."""
    bases = [learner_colour(family) for family in families]
    return [_shade(base, bases[:place].count(base), bases.count(base)) for place, base in enumerate(bases)]


def _shade(base: str, place: int, count: int) -> str:
    shades = colors.LinearSegmentedColormap.from_list("", ["white", base, "black"])
    return base if count == 1 else colors.to_hex(shades(0.27 + 0.53 * place / (count - 1)))
