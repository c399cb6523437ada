"""The finished runs of each learner, as arrays, rows and files."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import SupportsIndex, overload

import numpy as np

from nightmare_envs.lab.runs.store import Data, Record, to_json, write_file
from nightmare_envs.lab.settings.learners import Learner


class Group(list[Record]):
    """The runs of one condition. `group["name"]` has that result for each of them."""

    @overload  # type: ignore[override]
    def __getitem__(self, name: str) -> np.ndarray: ...
    @overload
    def __getitem__(self, name: SupportsIndex) -> Record: ...
    def __getitem__(self, name: str | SupportsIndex) -> np.ndarray | Record:
        if isinstance(name, str):
            return np.array([record.result[name] for record in self])
        return super().__getitem__(name)

    def has(self, name: str) -> bool:
        return all(name in record.result for record in self)

    def setting(self, name: str) -> object:
        """One that all its runs share."""
        return self[0].settings[name]

    def videos(self) -> list[bytes]:
        return [record.files["video.mp4"] for record in self if "video.mp4" in record.files]

    def curve(self, name: str) -> np.ndarray:
        return np.array([record.result["curve"][name] for record in self])


Results = Sequence[tuple[Learner, Group]]


def run_rows(results: Results) -> list[Data]:
    """For each run, its learner, its swept values, and each result that is one number."""
    return [
        _identity(learner, record) | {name: one for name, one in record.result.items() if isinstance(one, int | float)}
        for learner, group in results
        for record in group
    ]


def curve_rows(results: Results) -> list[Data]:
    """For each point of each curve."""
    names = ("samples", "seconds", "score")
    return [
        _identity(learner, record) | dict(zip(names, point, strict=True))
        for learner, group in results
        for record in group
        for point in zip(*(record.result["curve"][name] for name in names), strict=True)
    ]


def write_numbers(folder: Path, results: Results) -> None:
    write_file(folder / "curves.csv", _csv(curve_rows(results), ["algo", "seed", "samples", "seconds", "score"]))
    whole = [{"learner": one.label} | record.settings | record.result for one, group in results for record in group]
    write_file(folder / "results.json", to_json(whole).encode())


def _identity(learner: Learner, record: Record) -> Data:
    return {"learner": learner.label, "algo": record.settings["algo"], "seed": record.settings["seed"], **learner.swept}


def _csv(rows: list[Data], first: Iterable[str]) -> bytes:
    names = list(dict.fromkeys([*first, *(name for row in rows for name in row)]))
    writer = csv.writer(text := io.StringIO())
    writer.writerows(map(_cell, cells) for cells in [names, *([row.get(name, "") for name in names] for row in rows)])
    return text.getvalue().encode()


def _cell(value: object) -> object:
    """A spreadsheet would run text that begins like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
