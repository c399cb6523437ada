"""The look that every figure shares. Figures are made without pyplot, so none needs a display."""

import io
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter

from nightmare_envs.lab.reports.intervals import bootstrap

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
GREY = "#666666"


def panels(*titles: str, height: float = 3.5, columns: int | None = None) -> tuple[Figure, list[Any]]:
    columns = columns or len(titles)
    rows = -(-len(titles) // columns)
    figure = Figure((10 if columns > 1 else 7.5, height * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, place + 1) for place in range(len(titles))]
    for axis, title in zip(axes, titles, strict=True):
        axis.set_title(title, fontsize=10.5, loc="left")
        axis.set_prop_cycle(color=COLOURS)
        axis.spines[["top", "right"]].set_visible(False)
        axis.tick_params(labelsize=9)
    return figure, axes


def band(axis: Any, x: Any, by_seed: Any, label: str, **style: Any) -> None:
    """The mean over seeds as a line, with its interval shaded."""
    mean, low, high = bootstrap(by_seed)
    (line,) = axis.plot(x, mean, label=label, **style)
    axis.fill_between(x, low, high, color=line.get_color(), alpha=0.18, linewidth=0)


def level(axis: Any, value: float, label: str) -> None:
    axis.axhline(value, color=GREY, linestyle="--", linewidth=1, label=label)


def finish(axis: Any, x: str, y: str, *, log_x: bool = False, log_y: bool = False, legend: bool = True) -> None:
    axis.set(xlabel=x, ylabel=y)
    if log_y:
        axis.set_yscale("log")
    if log_x:
        axis.set_xscale("log")
        axis.xaxis.set_minor_formatter(NullFormatter())
    if x.lower().startswith("samples"):
        axis.xaxis.set_major_formatter(EngFormatter(sep=""))
    axis.grid(alpha=0.2)
    if legend and axis.get_legend_handles_labels()[0]:
        axis.legend(fontsize=8.5, framealpha=0.8, edgecolor="none")


def picture(axis: Any, pixels: np.ndarray) -> None:
    axis.imshow(pixels)
    axis.set_axis_off()


def png(figure: Figure) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=130)
    return buffer.getvalue()
