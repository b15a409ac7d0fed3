"""One sandbox for all the tests of a file, of the template that TEMPLATE names."""

import os
from collections.abc import Iterator
from typing import Any

import pytest

from support import Sandbox

TEMPLATE = os.environ.get("TEMPLATE")


@pytest.fixture(scope="module")
def box() -> Iterator[Any]:
    sandbox = Sandbox.create(TEMPLATE, envs={"OF_SANDBOX": "s"}, timeout=900)
    yield sandbox
    sandbox.kill()


def sh(box: Any, command: str, **options: Any) -> str:
    return str(box.commands.run(command, **options).stdout)


def need_users(box: Any) -> None:
    """Skips unless the sandbox has an image, and the server several uids."""
    if not TEMPLATE or sh(box, "cat /proc/self/uid_map").split()[2:] == ["1"]:
        pytest.skip("the sandbox has one user")
