from collections.abc import Iterator
from typing import Any

import e2b_code_interpreter
import pytest

from support import choose

Interpreter = choose(e2b_code_interpreter.Sandbox, e2b_code_interpreter.AsyncSandbox)


@pytest.fixture
def interpreter() -> Iterator[Any]:
    made = Interpreter.create(envs={"KEPT": "old"})
    yield made
    made.kill()


def test_envs_last_for_one_cell(interpreter: Any) -> None:
    def show(**envs: str) -> str:
        code = 'cat(Sys.getenv(c("KEPT", "NEW"), unset = "unset"))'
        return "".join(interpreter.run_code(code, language="r", envs=envs).logs.stdout)

    assert show(KEPT='it\'s \\ "x"', NEW="1") == 'it\'s \\ "x" 1'
    assert show(NEW="2") == "old 2"
    assert show() == "old unset"
