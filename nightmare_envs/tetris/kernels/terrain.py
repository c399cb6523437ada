"""Features beyond the published ones: which pieces fit the surface, its shape, and how deep the holes lie."""

import numpy as np

from nightmare_envs.core.jit import kernel
from nightmare_envs.tetris.kernels.lanes import Lanes, bit_length, bits_by_byte, load, maximum, spread, store, to_float
from nightmare_envs.tetris.kernels.rules import AFTER, LANDING, bits_below, byte_total, width_of
from nightmare_envs.tetris.kernels.shapes import TALL


def terrain_bounds(width: int, height: int) -> dict[str, float]:
    """Each feature, in the order of the kernels' rows, with a value that it never exceeds."""
    kinds = {"I": 1, "O": 1, "T": 1, "SZ": 2, "JL": 2}
    return {
        **{f"{scarcity}_{pieces}": most for pieces, most in kinds.items() for scarcity in ("unfit", "tight")},
        **dict.fromkeys(("steps_1", "steps_2", "cliffs", "pits", "pits_2", "pits_3", "peaks", "ditches"), width),
        **dict.fromkeys(("edge_drops", "edge_pits", "edge_rises"), 2),
        "bumpiness": (width - 1) * height,
        "edge_heights": 2 * height,
        "squared_heights": height**2 + 1,
        "squared_max_height": height**2,
        "squared_landing_top": height**2,
        "height_range": height,
        "column_parity": width * height,
        "any_holes": 1,
        "top_hole": height,
        "top_hole_cover": height,
        "top_hole_columns": width,
        "covering_rows": height,
        "open_row_gaps": width,
        "open_row_transitions": height * (width + 1),
    }


FITS, STEPS, SIZES, HOLES = 0, 10, 21, 28


@kernel
def _count(bits: Lanes) -> Lanes:
    return byte_total(bits_by_byte(bits))


@kernel
def _is_below(a: Lanes, b: Lanes) -> Lanes:
    """1 where a < b."""
    return 0 - ((a - b) >> 31)


@kernel
def _absolute(a: Lanes) -> Lanes:
    return maximum(a, 0 - a)


@kernel
def _then(first: Lanes, second: Lanes) -> Lanes:
    """The places where a step of the first kind is followed, to its right, by one of the second."""
    return (first >> 1) & second


@kernel
def _store_fits(out: np.ndarray, row: int, places: Lanes, mirrored_places: Lanes) -> None:
    store(out, row, to_float(_is_below(places, 1) + _is_below(mirrored_places, 1)))
    store(out, row + 1, to_float(_is_below(places, 2) + _is_below(mirrored_places, 2)))


@kernel
def _measure_steps(above: tuple[Lanes, ...], width: int, out: np.ndarray) -> None:
    """`above[k]` has a bit for each pair of neighbours, the leftmost highest, whose step up exceeds k - 3.

    A piece lies flush where the steps match its underside:

        .##     steps 0, +1          #.     step -1
        ##.                          ##
                                     .#
    """
    pairs = spread((1 << (width - 1)) - 1)
    down3, down2, down1 = pairs & ~above[0], above[0] & ~above[1], above[1] & ~above[2]
    flat, up1, up2, up3 = above[2] & ~above[3], above[3] & ~above[4], above[4] & ~above[5], above[5]
    flat2, plenty = _then(flat, flat), spread(2)
    n_flat, n_flat2, n_up1, n_down1 = _count(flat), _count(flat2), _count(up1), _count(down1)
    n_up2, n_down2 = _count(up2), _count(down2)
    _store_fits(out, FITS, _count(_then(flat2, flat)), plenty)
    _store_fits(out, FITS + 2, n_flat, plenty)
    _store_fits(out, FITS + 4, _count(flat2 | _then(down1, up1)) + n_up1 + n_down1, plenty)
    _store_fits(out, FITS + 6, _count(_then(flat, up1)) + n_down1, _count(_then(down1, flat)) + n_up1)
    shared = n_flat + n_flat2
    _store_fits(out, FITS + 8, shared + _count(_then(flat, down1)) + n_up2, shared + _count(_then(up1, flat)) + n_down2)
    down, up = pairs & ~above[2], above[3]
    counted = (
        n_up1 + n_down1,
        n_up2 + n_down2,
        _count(up3 | down3),
        _count(_then(down, up)),
        _count(_then(down2 | down3, up2 | up3)),
        _count(_then(down3, up3)),
        _count(_then(up, down)),
        _count(_then(_then(down2 | down3, flat), up2 | up3)),
        (up >> (width - 2)) + (down & 1),
        (up3 >> (width - 2)) + (down3 & 1),
        (down >> (width - 2)) + (up & 1),
    )
    for k in range(len(counted)):
        store(out, STEPS + k, to_float(counted[k]))


@kernel
def _measure_holes(outcome: np.ndarray, holed_rows: Lanes, out: np.ndarray) -> None:
    """The open rows are those above the highest hole: the next to clear is usually the lowest of them."""
    width, top = width_of(outcome), bit_length(holed_rows)
    wall = left = load(outcome, AFTER + width)
    cover = columns = covering = gaps = across = spread(0)
    for x in range(width):
        column = load(outcome, AFTER + x)
        over = column >> top
        blocks = ~(((column << 1) | 1) >> top) & _is_below(0, over)
        cover |= over & (0 - blocks)
        columns += blocks
        covering |= column & (column + 1)
        gaps += ~over & 1
        across += bits_by_byte((column ^ left) >> top)
        left = column
    store(out, HOLES, to_float(_is_below(0, top)))
    store(out, HOLES + 1, to_float(top))
    store(out, HOLES + 2, to_float(bit_length(cover)))
    store(out, HOLES + 3, to_float(columns))
    store(out, HOLES + 4, to_float(_count(covering)))
    store(out, HOLES + 5, to_float(gaps))
    store(out, HOLES + 6, to_float(byte_total(across + bits_by_byte((left ^ wall) >> top))))


@kernel
def measure_terrain(shapes: np.ndarray, outcome: np.ndarray, out: np.ndarray) -> None:
    width = width_of(outcome)
    first = left = highest = lowest = parity = bit_length(load(outcome, AFTER))
    squares, holed_rows = first * first, bits_below(first) ^ load(outcome, AFTER)
    bumpiness = above0 = above1 = above2 = above3 = above4 = above5 = spread(0)
    for x in range(1, width):
        height = bit_length(load(outcome, AFTER + x))
        step = height - left
        above0, above1 = 2 * above0 + _is_below(-3, step), 2 * above1 + _is_below(-2, step)
        above2, above3 = 2 * above2 + _is_below(-1, step), 2 * above3 + _is_below(0, step)
        above4, above5 = 2 * above4 + _is_below(1, step), 2 * above5 + _is_below(2, step)
        bumpiness += _absolute(step)
        squares += height * height
        holed_rows |= bits_below(height) ^ load(outcome, AFTER + x)
        highest, lowest = maximum(highest, height), 0 - maximum(0 - lowest, 0 - height)
        parity, left = height - parity, height
    landing_top = load(outcome, LANDING) + load(shapes, TALL)
    store(out, SIZES, to_float(bumpiness))
    store(out, SIZES + 1, to_float(first + left))
    store(out, SIZES + 2, to_float(squares) * (1 / width))
    store(out, SIZES + 3, to_float(highest * highest))
    store(out, SIZES + 4, to_float(landing_top * landing_top))
    store(out, SIZES + 5, to_float(highest - lowest))
    store(out, SIZES + 6, to_float(_absolute(parity)))
    _measure_steps((above0, above1, above2, above3, above4, above5), width, out)
    _measure_holes(outcome, holed_rows, out)
