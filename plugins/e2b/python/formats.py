"""Gives results the forms that E2B's have: "data" for a table, and "json" for a list or a dict."""

from __future__ import annotations

import json
import math
import os
import sys
from typing import Any

from IPython.core.formatters import BaseFormatter  # type: ignore[import-not-found]
from IPython.display import display  # type: ignore[import-not-found]

# A larger value has only its usual, shortened forms.
MAX_VALUES = 200_000


def plain(value: Any, budget: list[int]) -> Any:
    """Returns a value as JSON has it. Raises OverflowError once it has used the budget up."""
    budget[0] -= 1 + (len(value) // 64 if isinstance(value, str) else 0)
    if budget[0] < 0:
        raise OverflowError
    if type(value).__module__ == "numpy":
        if value.size > budget[0]:
            raise OverflowError
        return (
            plain(value.tolist(), budget) if type(value.tolist()) is not type(value) else str(value)
        )
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, dict):
        members = {str(key): plain(item, budget) for key, item in value.items()}
        if len(members) < len(value):
            raise ValueError("two keys have the same text")
        return members
    if isinstance(value, (list, tuple, set)):
        return [plain(item, budget) for item in value]
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def as_json(value: Any) -> Any:
    try:
        converted = plain(value, [MAX_VALUES])
        json.dumps(converted)  # an integer may have too many digits
    except Exception:  # an extra form must never cost the cell its result
        return None
    return converted


class TableFormatter(BaseFormatter):  # type: ignore[misc]
    def __call__(self, value: Any) -> Any:
        table = getattr(sys.modules.get("pandas"), "DataFrame", ())
        if not isinstance(value, table) or value.size > MAX_VALUES or not value.columns.is_unique:
            return None
        return as_json({name: column.tolist() for name, column in value.items()})


def show_saved_images(module: Any) -> None:
    """Makes a PIL image that is saved under a name a result too."""
    save = module.Image.save

    def save_and_show(image: Any, file: Any = None, *args: Any, **options: Any) -> Any:
        file = options.pop("fp", file)
        saved = save(image, file, *args, **options)
        if isinstance(file, (str, os.PathLike)):
            display(image)
        return saved

    module.Image.save = save_and_show


class PillowFinder:
    """Calls show_saved_images when PIL.Image is imported."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name != "PIL.Image":
            return None
        others = (
            finder
            for finder in sys.meta_path
            if finder is not self and hasattr(finder, "find_spec")
        )
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_adapt(module: Any) -> None:
                execute(module)
                if module.__name__ == name:
                    show_saved_images(module)

            spec.loader.exec_module = execute_and_adapt  # type: ignore[method-assign]
        return spec


def install(shell: Any) -> None:
    formatters = shell.display_formatter.formatters
    formatters["e2b/data"] = TableFormatter(parent=shell.display_formatter)
    for kind in (list, dict):
        formatters["application/json"].for_type(kind, own_json)
    sys.meta_path.insert(0, PillowFinder())


def own_json(value: Any) -> Any:
    """A subclass of list or dict keeps the JSON form that it has itself."""
    return value._repr_json_() if hasattr(type(value), "_repr_json_") else as_json(value)
