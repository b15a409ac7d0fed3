"""Sets environment variables until the end of the next cell."""

from __future__ import annotations

import json
import os
from typing import Any


def install(shell: Any, text: str) -> None:
    env: dict[str, str] = json.loads(text)
    before = {name: os.environ.get(name) for name in env}

    def restore(*_: Any) -> None:
        shell.events.unregister("post_run_cell", restore)
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    shell.events.register("post_run_cell", restore)
    os.environ.update(env)
