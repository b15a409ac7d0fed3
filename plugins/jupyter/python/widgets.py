"""Gives each displayed ipywidget the text of its state at the end of the cell.

A notebook draws a widget from its live state. A reply has only the text that
was sent with the display, which for a progress bar is always 0%.
"""

from __future__ import annotations

import html
import sys
from typing import Any

VIEW = "application/vnd.jupyter.widget-view+json"
# How many of the latest displays are followed: within a cell, and into later cells.
MAX_IN_CELL, MAX_KEPT = 1000, 100
MAX_REPR = 1000
BAR_WIDTH = 10


def tqdm_text(box: Any) -> str:
    left, bar, right = box.children
    filled = int(BAR_WIDTH * bar.value / bar.max) if bar.max else 0
    text = f"{left.value}|{'█' * filled:{BAR_WIDTH}}|{right.value}"
    return html.unescape(text).replace("\N{FIGURE SPACE}", " ")


def text_of(widget: Any) -> str:
    """Describe a widget, with a line for each widget that it contains."""
    ipywidgets = sys.modules["ipywidgets"]
    if type(widget).__name__ == "TqdmHBox":
        return tqdm_text(widget)
    if isinstance(widget, ipywidgets.Box):
        children = (text_of(child) for child in widget.children if child.comm)
        return "\n".join(filter(None, children))
    if isinstance(widget, ipywidgets.Output):
        # What it captures is among the cell's outputs. These were appended to it directly.
        return "".join(
            output.get("text") or output.get("data", {}).get("text/plain", "") + "\n"
            for output in widget.outputs
        )
    if not type(widget).__module__.startswith(("ipywidgets.", "__main__")):
        return ""  # A plot or a map, whose repr can be all of its data.
    text = repr(widget)
    return text if len(text) <= MAX_REPR else text[:MAX_REPR] + "…"


class Displays:
    def __init__(self, publisher: Any) -> None:
        self.plain_publish = publisher.publish
        # The data last sent for each widget, by its model id, oldest first.
        self.shown: dict[str, dict[str, Any]] = {}

    def publish(self, data: Any, *args: Any, **kwargs: Any) -> Any:
        view = data.get(VIEW) if isinstance(data, dict) else None
        if isinstance(view, dict) and "model_id" in view and not kwargs.get("transient"):
            # The plugin removes the display when the comm with this id closes.
            kwargs["transient"] = {"display_id": view["model_id"]}
            self.shown[view["model_id"]] = data
            self.keep_latest(MAX_IN_CELL)
        return self.plain_publish(data, *args, **kwargs)

    def keep_latest(self, count: int) -> None:
        if len(self.shown) > count:
            for model_id in list(self.shown)[:-count]:
                self.shown.pop(model_id, None)

    def end_cell(self, _result: object) -> None:
        if not self.shown or "ipywidgets" not in sys.modules:
            return
        find = sys.modules["ipywidgets"].widget_serialization["from_json"]
        for model_id, data in list(self.shown.items()):
            widget = find("IPY_MODEL_" + model_id, None)
            if not getattr(widget, "comm", None):  # It has been closed.
                self.shown.pop(model_id, None)
            elif (text := text_of(widget)) and text != data.get("text/plain"):
                data = self.shown[model_id] = {**data, "text/plain": text}
                self.plain_publish(data, transient={"display_id": model_id}, update=True)
        self.keep_latest(MAX_KEPT)


def install(shell: Any) -> None:
    displays = Displays(shell.display_pub)
    shell.display_pub.publish = displays.publish
    shell.events.register("post_run_cell", displays.end_cell)
