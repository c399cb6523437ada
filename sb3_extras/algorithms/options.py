"""Checks of constructor arguments."""

import difflib
import inspect
import math
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any


def refuse_unknown(kind: type, names: Iterable[str]) -> None:
    for name in names:
        ours = [base for base in kind.__mro__ if base.__module__.startswith("sb3_extras")]
        known = {option for base in ours for option in inspect.signature(base).parameters}
        hint = "".join(f" Did you mean {near!r}?" for near in difflib.get_close_matches(name, known, n=1))
        raise TypeError(f"{kind.__name__} has no option {name!r}.{hint}")


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_count(name: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_number(name: str, value: Any, low: float = 0, high: float = math.inf) -> None:
    if not isinstance(value, Real) or not math.isfinite(value) or not low <= float(value) <= high:
        raise ValueError(f"{name} must be a finite number from {low} to {high}, not {value!r}.")


def check_schedule(name: str, value: Any) -> None:
    """A number, or a function of the progress remaining, that is not negative."""
    for progress_remaining in (1.0, 0.0):
        check_number(name, value(progress_remaining) if callable(value) else value)
