"""The language "other" is JavaScript, from a plugin that is not bundled."""

from collections.abc import Iterator
from typing import Any

import e2b_code_interpreter
import pytest

from support import choose

Interpreter = choose(e2b_code_interpreter.Sandbox, e2b_code_interpreter.AsyncSandbox)


@pytest.fixture
def interpreter() -> Iterator[Any]:
    made = Interpreter.create()
    yield made
    made.kill()


def test_a_context_keeps_state_until_its_restart(interpreter: Any) -> None:
    context = interpreter.create_code_context(language="other")
    pid = interpreter.run_code("let x = 1; process.pid", context=context).text
    assert interpreter.run_code("x + 1", context=context).text == "2"
    interpreter.restart_code_context(context)
    assert interpreter.run_code("typeof x", context=context).text == "undefined"
    interpreter.commands.run(f"while kill -0 {pid}; do sleep 0.1; done")
