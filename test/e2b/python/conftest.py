from collections.abc import Callable, Iterator
from typing import Any

import pytest

from support import Sandbox


@pytest.fixture
def create() -> Iterator[Callable[..., Any]]:
    """Sandbox.create, for sandboxes that are killed after the test."""
    made = []

    def create(*args: Any, **options: Any) -> Any:
        made.append(Sandbox.create(*args, **options))
        return made[-1]

    yield create
    for sandbox in made:
        sandbox.kill()


@pytest.fixture
def sandbox(create: Callable[..., Any]) -> Any:
    return create()
