"""Describes a matplotlib figure as E2B's "chart": its kind, labels, axes and data."""

from __future__ import annotations

import math
import re
import sys
from typing import Any, Dict

from IPython.core.formatters import BaseFormatter  # type: ignore[import-not-found]

Chart = Dict[str, Any]

# A figure with more points is only an image.
MAX_POINTS = 100_000
# The unit of "Time (s)" or "Time [s]".
UNIT = re.compile(r"\s\((.*?)\)|\[(.*?)\]")


def number(value: Any) -> float | None:
    value = float(value)
    return value if math.isfinite(value) else None


def label_of(artist: Any, kind: str, index: int) -> str:
    """Matplotlib starts the label of an artist that has none with an underscore."""
    label = artist.get_label() or "_"
    return f"{kind} {index}" if label.startswith("_") else label


def scale_of(axis: Any) -> str:
    converter = type(
        axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
    ).__name__
    if "Date" in converter or "Period" in converter:
        return "datetime"
    return "categorical" if "Category" in converter else axis.get_scale()


def value_on(axis: Any, scale: str, position: float) -> Any:
    """Returns the date, category or number at a position of an axis."""
    if number(position) is None:
        return None
    if scale == "datetime":
        if hasattr(axis, "freq"):  # pandas counts periods
            return (
                sys.modules["pandas"]
                .Period(ordinal=int(position), freq=axis.freq)
                .start_time.isoformat()
            )
        return sys.modules["matplotlib.dates"].num2date(position).replace(tzinfo=None).isoformat()
    if scale == "categorical":
        return axis.get_major_formatter()(position)
    return float(position)


def name_at(axis: Any, position: float) -> str:
    """Returns the label of the tick that a bar or a box belongs to."""
    ticks = list(zip(axis.get_ticklocs(), axis.get_ticklabels()))
    named = (
        scale_of(axis) == "categorical" or type(axis.get_major_locator()).__name__ == "FixedLocator"
    )
    if ticks and named:
        return str(min(ticks, key=lambda tick: abs(tick[0] - position))[1].get_text())
    value = value_on(axis, scale_of(axis), position)
    return f"{value:g}" if isinstance(value, float) else str(value)


def axis_labels(x: Any, y: Any) -> Chart:
    chart: Chart = {}
    for name, axis in (("x", x), ("y", y)):
        text = axis.get_label_text()
        unit = UNIT.search(text)
        chart[f"{name}_label"], chart[f"{name}_unit"] = text or None, unit and (unit[1] or unit[2])
    return chart


def point_chart(axes: Any, kind: str, series: list[tuple[str, Any]]) -> Chart:
    if sum(len(points) for _, points in series) > MAX_POINTS:
        raise OverflowError
    chart = {"type": kind, **axis_labels(axes.xaxis, axes.yaxis)}
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        scale = chart[f"{name}_scale"] = scale_of(axis)
        ticks = axis.get_ticklocs()
        chart[f"{name}_ticks"] = [
            value_on(axis, scale, tick) if scale == "datetime" else number(tick) for tick in ticks
        ]
        chart[f"{name}_tick_labels"] = [label.get_text() for label in axis.get_ticklabels()]
    chart["elements"] = [
        {
            "label": label,
            "points": [
                [
                    value_on(axes.xaxis, chart["x_scale"], x),
                    value_on(axes.yaxis, chart["y_scale"], y),
                ]
                for x, y in points
            ],
        }
        for label, points in series
    ]
    return chart


def bar_chart(axes: Any, groups: list[Any]) -> Chart:
    """As in E2B, x is the axis of the names, also where the bars are horizontal."""
    horizontal = groups[0].orientation == "horizontal"
    names, values = (axes.yaxis, axes.xaxis) if horizontal else (axes.xaxis, axes.yaxis)
    elements = [
        {
            "label": name_at(
                names,
                bar.get_y() + bar.get_height() / 2
                if horizontal
                else bar.get_x() + bar.get_width() / 2,
            ),
            "group": label_of(group, "Group", index),
            "value": number(bar.get_width() if horizontal else bar.get_height()),
        }
        for index, group in enumerate(groups)
        for bar in group
    ]
    return {"type": "bar", **axis_labels(names, values), "elements": elements}


def boxes_along(axes: Any, across: int) -> list[Chart]:
    """Finds the boxes of a box plot whose positions are on the coordinate across (0 is x).

    Matplotlib keeps no record of one. It draws two whiskers, two caps and a median in a row,
    and then the outliers.
    """
    along, axis = 1 - across, (axes.xaxis, axes.yaxis)[across]
    lines, boxes = [line.get_xydata() for line in axes.lines], {}
    for i in range(len(lines) - 4):
        low, high, low_cap, high_cap, median = run = lines[i : i + 5]
        if any(len(line) != 2 for line in run) or len({*low[:, across], *high[:, across]}) != 1:
            continue
        if (
            {*low_cap[:, along]} != {low[1, along]}
            or {*high_cap[:, along]} != {high[1, along]}
            or median[0, along] != median[1, along]
        ):
            continue
        position = low[0, across]
        marks = [line for line in axes.lines[i + 5 : i + 7] if line.get_marker() == "o"]
        boxes[position] = {
            "label": name_at(axis, position),
            "min": number(low[1, along]),
            "first_quartile": number(low[0, along]),
            "median": number(median[0, along]),
            "third_quartile": number(high[0, along]),
            "max": number(high[1, along]),
            "outliers": [number(point[along]) for line in marks for point in line.get_xydata()],
        }
    return list(boxes.values())


def of_type(artists: Any, name: str) -> list[Any]:
    return [artist for artist in artists if type(artist).__name__ == name]


def describe_axes(axes: Any) -> Chart:
    if axes.name != "rectilinear":
        return {"type": "unknown", "elements": []}
    if wedges := of_type(axes.patches, "Wedge"):
        slices = [
            {
                "label": w.get_label(),
                "angle": round(float(abs(w.theta2 - w.theta1)), 4),
                "radius": float(w.r),
            }
            for w in wedges
        ]
        return {"type": "pie", "elements": slices}
    if groups := of_type(axes.containers, "BarContainer"):
        return bar_chart(axes, groups)
    for across, (names, values) in enumerate(((axes.xaxis, axes.yaxis), (axes.yaxis, axes.xaxis))):
        if boxes := boxes_along(axes, across):
            return {"type": "box_and_whisker", **axis_labels(names, values), "elements": boxes}
    # A line such as axhline's is no data, and has other coordinates.
    lines = [
        line
        for line in axes.lines
        if line.get_transform() is axes.transData and len(line.get_xydata())
    ]
    dots = of_type(axes.collections, "PathCollection")
    if lines and not dots:
        return point_chart(
            axes,
            "line",
            [(label_of(line, "Line", i), line.get_xydata()) for i, line in enumerate(lines)],
        )
    if dots and not lines:
        return point_chart(
            axes,
            "scatter",
            [(label_of(dot, "Group", i), dot.get_offsets().tolist()) for i, dot in enumerate(dots)],
        )
    return {"type": "unknown", "elements": []}


def describe(figure: Any) -> Chart | None:
    charts = [
        {"title": axes.get_title() or None, **describe_axes(axes)}
        for axes in figure.axes
        if axes.get_label() != "<colorbar>"
    ]
    title = figure._suptitle.get_text() if figure._suptitle else None
    if len(charts) > 1:
        return {"type": "superchart", "title": title, "elements": charts}
    return {**charts[0], "title": charts[0]["title"] or title} if charts else None


class ChartFormatter(BaseFormatter):  # type: ignore[misc]
    # It registers no type, as matplotlib's inline backend takes Figure from every formatter.
    def __call__(self, value: Any) -> Chart | None:
        if not isinstance(value, getattr(sys.modules.get("matplotlib.figure"), "Figure", ())):
            return None
        try:
            return describe(value)
        except Exception:  # the image is still a result
            return None


def install(shell: Any) -> None:
    shell.display_formatter.formatters["e2b/chart"] = ChartFormatter(parent=shell.display_formatter)
