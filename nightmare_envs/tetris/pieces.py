"""The seven pieces and their placements."""

from functools import cache
from typing import NamedTuple

import numpy as np

from nightmare_base.arguments import one_of

# The order of rotations breaks ties between placements, which moves Dellacherie's integer formula by a few percent.
_DRAWINGS = {
    "I": ["#", "#", "#", "#"],
    "O": ["##", "##"],
    "T": [".#.", "###"],
    "S": [".##", "##."],
    "Z": ["##.", ".##"],
    "J": ["###", "..#"],
    "L": ["###", "#.."],
}
PIECES = tuple(_DRAWINGS)


class Placement(NamedTuple):
    """`cells` is the turned piece, row 0 on top; `column` is the board column of its left edge."""

    rotation: int
    column: int
    cells: np.ndarray


@cache
def rotations(piece: str) -> tuple[np.ndarray, ...]:
    """The distinct shapes of a piece: as drawn, then each further quarter turn clockwise."""
    drawn = np.array([list(row) for row in _DRAWINGS[one_of("piece", piece, PIECES)]]) == "#"
    turns = (np.rot90(drawn, -quarter) for quarter in range(4))
    return tuple({str(cells): cells for cells in turns}.values())


def appearing_rotation(piece: str) -> int:
    """The first rotation that lies flat."""
    return next(rotation for rotation, cells in enumerate(rotations(piece)) if len(cells) <= 2)


def placements(piece: str, width: int = 10) -> list[Placement]:
    """The distinct placements by rotation, then column. Action `a` plays number `a % len(placements)`."""
    return [
        Placement(rotation, column, cells)
        for rotation, cells in enumerate(rotations(piece))
        for column in range(width - cells.shape[1] + 1)
    ]


def landed(board: np.ndarray, piece: str, action: int) -> list[tuple[int, int]]:
    """For pictures: the (row, column) of each cell where the action's placement comes to rest. Row 0 is on top."""
    options = placements(piece, board.shape[1])
    _, left, cells = options[action % len(options)]
    tops = np.where(board.any(axis=0), board.argmax(axis=0), len(board))
    ys, xs = np.nonzero(cells)
    fall = (tops[xs + left] - 1 - ys).min()
    return list(zip((ys + fall).tolist(), (xs + left).tolist(), strict=True))


def action_count(width: int) -> int:
    return 4 * width - 6
