"""Checks of the algorithms' constructor arguments."""

import inspect
from collections.abc import Iterable

from stable_baselines3.common.type_aliases import Schedule

from nightmare_base.arguments import real_number, suggestion


def refuse_unknown(kind: type, names: Iterable[str]) -> None:
    for name in names:
        ours = [base for base in kind.__mro__ if base.__module__.startswith("sb3_extras")]
        known = {option for base in ours for option in inspect.signature(base).parameters}
        raise TypeError(f"{kind.__name__} has no option {name!r}.{suggestion(name, known)}")


def check_schedule(name: str, value: float | Schedule) -> None:
    """A number, or a function of the progress remaining, that is not negative."""
    for progress_remaining in (1.0, 0.0):
        real_number(name, value(progress_remaining) if callable(value) else value, 0)
