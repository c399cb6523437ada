"""Checks of the grids and tables that users pass, with errors that name the cause."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike


def text_grid(what: str, text: str | Iterable[str], letters: str, width: int | None = None) -> list[str]:
    """The rows of a picture typed as text, without its indentation, blank lines, line ends or byte order mark."""
    whole = text if isinstance(text, str) else "\n".join(text)
    rows = [row for line in whole.removeprefix("\ufeff").splitlines() if (row := line.strip())]
    for number, row in enumerate(rows):
        if unknown := set(row) - set(letters):
            raise ValueError(f"Row {number} of the {what}, {row!r}, has {min(unknown)!r}. Use only {letters!r}.")
        if len(row) != (width := width or len(row)):
            raise ValueError(f"Row {number} of the {what}, {row!r}, has {len(row)} cells, not {width}.")
    return rows


def probability_rows(table: ArrayLike) -> np.ndarray:
    """A policy's table of probabilities, with its rows scaled to sum to exactly 1."""
    rows = np.asarray(table, float)
    sums = rows.sum(axis=1, keepdims=True)
    if len(bad := np.flatnonzero(~(rows >= 0).all(axis=1) | ~(np.abs(sums[:, 0] - 1) <= 1e-5))):
        raise ValueError(
            f"Row {bad[0]} of the policy, {rows[bad[0]]}, is not a probability distribution. "
            "In `exact`, logits go in a Softmax."
        )
    return rows / sums


def within(what: str, given: object, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The numbers, if they lie in the box. An observation on its edge, rounded to float32, does."""
    numbers = np.array(given, ndmin=1)
    if numbers.shape == low.shape and numbers.dtype.kind in "iuf":
        clipped = np.clip(numbers.astype(float), low, high)
        if np.allclose(clipped, numbers, rtol=1e-6, atol=0):
            return clipped
    raise ValueError(f"The {what} must be {len(low)} numbers from {low.tolist()} to {high.tolist()}, not {given!r}.")
