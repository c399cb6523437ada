"""Schedules beside SB3's own. Saved models refer to them by this module's name."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GeometricSchedule:
    """From `start` to `end` over a call of `learn`, by the same factor in each equal span."""

    start: float
    end: float

    def __post_init__(self) -> None:
        if not (self.start > 0 and self.end > 0):
            raise ValueError(f"A geometric schedule needs positive ends, not {self.start} and {self.end}.")

    def __call__(self, progress_remaining: float) -> float:
        return self.end * (self.start / self.end) ** progress_remaining
