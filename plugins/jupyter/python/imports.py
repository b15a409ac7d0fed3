"""Lets a running kernel import what was installed after it started.

Python reads .pth files and looks for the user's site-packages only at start,
and it caches what each folder on sys.path holds.
"""

from __future__ import annotations

import importlib
import os
import site
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def add_user_site() -> None:
    """Put the user's site-packages where a new interpreter would have it."""
    folder = site.USER_SITE
    if not site.ENABLE_USER_SITE or not folder or folder in sys.path:
        return
    if os.path.isdir(folder):
        system = site.getsitepackages([sys.base_prefix])
        places = (i for i, entry in enumerate(sys.path) if entry in system)
        sys.path.insert(next(places, len(sys.path)), folder)


def path_files() -> set[tuple[str, str, int]]:
    """Return the folder, name and time of each .pth file."""
    folders = site.getsitepackages()
    if site.ENABLE_USER_SITE and site.USER_SITE:
        folders.append(site.USER_SITE)
    found = set()
    for folder in folders:
        try:
            for name in os.listdir(folder):
                if name.endswith(".pth") and not name.startswith("."):
                    changed = os.stat(os.path.join(folder, name)).st_mtime_ns
                    found.add((folder, name, changed))
        except OSError:
            continue
    return found


class SecondLook:
    """The last finder: when all others fail, it has them look afresh.

    Imports that succeed cost nothing, and one cell can both install and import.
    """

    def __init__(self) -> None:
        self.seen = path_files()
        self.looking = False

    def find_spec(
        self,
        name: str,
        path: Sequence[str] | None = None,
        target: ModuleType | None = None,
    ) -> ModuleSpec | None:
        # A .pth file may itself import.
        if self.looking:
            return None
        self.looking = True
        try:
            self.refresh()
            for finder in list(sys.meta_path):
                if hasattr(finder, "find_spec"):
                    spec = finder.find_spec(name, path, target)
                    if spec is not None:
                        return spec
            return None
        finally:
            self.looking = False

    def refresh(self) -> None:
        add_user_site()
        importlib.invalidate_caches()
        before, self.seen = self.seen, path_files()
        for folder, name, _ in sorted(self.seen - before):
            site.addpackage(folder, name, None)


def install(shell: Any) -> None:
    sys.meta_path.append(SecondLook())
    # A package there may shadow one that would be found without a second look.
    shell.events.register("pre_execute", add_user_site)
