"""The seven pieces, and their placements as tables for the kernels."""

from functools import cache
from typing import NamedTuple

import numpy as np

from nightmare_envs.arguments import one_of
from nightmare_envs.tetris.lanes import LANES

_DRAWINGS = {
    "I": ["####"],
    "O": ["##", "##"],
    "T": ["###", ".#."],
    "S": [".##", "##."],
    "Z": ["##.", ".##"],
    "J": ["###", "..#"],
    "L": ["###", "#.."],
}
PIECES = tuple(_DRAWINGS)

# Rows of a table of shapes. From CELLS on there are two for each column of the board.
COUNT, TALL, CELLS = 0, 1, 2
_NOT_COVERED = 64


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


@cache
def shape_table(width: int) -> np.ndarray:
    """int32 of shape (piece, block, row, lane); lane `l` of block `b` is action `b * LANES + l`.

    Row COUNT is the piece's number of placements, and TALL the placement's height. For board column x, row
    `CELLS + 2x` has the piece's cells there as bits, and the next row has the height of the lowest of them:

        ##.      cells   0b10  0b11  0b01
        .##      lowest     1     0     0
    """
    blocks = -(-action_count(width) // LANES)
    table = np.zeros((len(PIECES), blocks * LANES, CELLS + 2 * width), np.int32)
    table[:, :, CELLS + 1 :: 2] = _NOT_COVERED
    for lanes, piece in zip(table, PIECES, strict=True):
        options = placements(piece, width)
        for action, lane in enumerate(lanes):
            _, left, cells = options[action % len(options)]
            lane[COUNT], lane[TALL] = len(options), len(cells)
            for x, column in enumerate(cells[::-1].T, left):
                rows = np.flatnonzero(column)
                lane[CELLS + 2 * x : CELLS + 2 * x + 2] = np.sum(1 << rows), rows[0]
    return np.ascontiguousarray(table.reshape(len(PIECES), blocks, LANES, -1).swapaxes(2, 3))
