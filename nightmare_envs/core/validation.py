"""Checks of what users pass, with errors that name the cause."""

import difflib
import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any


def one_of(what: str, value: Any, known: Collection[str]) -> str:
    """`value` if it is a known name; otherwise an error that suggests the nearest."""
    if isinstance(value, str) and value in known:
        return value
    near = difflib.get_close_matches(str(value), known, n=1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    raise ValueError(f"Unknown {what} {value!r}.{hint} Choose from: {', '.join(known)}.")


def whole_number(what: str, value: Any, low: int, high: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        span = f"of at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
        raise ValueError(f"{what} must be a whole number {span}, not {value!r}.")
    return int(value)


def real_number(what: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    if not isinstance(value, Real) or not math.isfinite(value) or not low <= float(value) <= high:
        span = "" if (low, high) == (-math.inf, math.inf) else f" from {low:g} to {high:g}"
        raise ValueError(f"{what} must be a finite number{span}, not {value!r}.")
    return float(value)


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
