"""The code interpreter, in the languages of examples/repl/sandbox.toml."""

from collections.abc import Iterator
from typing import Any

import e2b
import e2b_code_interpreter
import pytest


@pytest.fixture(scope="module")
def box() -> Iterator[Any]:
    made = e2b_code_interpreter.Sandbox.create(timeout=900)
    yield made
    made.kill()


def printed(execution: Any) -> str:
    assert execution.error is None, execution.error
    return "".join(execution.logs.stdout)


def test_each_language_keeps_its_state(box: Any) -> None:
    box.run_code("x = 6", language="ruby")
    box.run_code("create temp table t as select 7 as n", language="sqlite")
    assert printed(box.run_code("puts x", language="ruby")) == "6\n"
    assert printed(box.run_code("select n from t", language="sqlite")) == "7\n"
    assert box.run_code("select nonsense", language="sqlite").error is not None


def test_a_context_has_a_folder_and_restarts(box: Any) -> None:
    context = box.create_code_context(language="ruby", cwd="/tmp")
    box.run_code("y = 1", context=context)
    assert printed(box.run_code("p y, Dir.pwd", context=context)) == '1\n"/tmp"\n'
    box.restart_code_context(context)
    assert printed(box.run_code("p defined?(y)", context=context)) == "nil\n"


def test_a_client_that_gives_up_interrupts_its_code(box: Any) -> None:
    box.run_code("z = 3", language="ruby")
    with pytest.raises(e2b.TimeoutException):
        box.run_code("sleep", language="ruby", timeout=3)
    assert printed(box.run_code("p z", language="ruby")) == "3\n"


def test_variables_for_one_execution_are_refused(box: Any) -> None:
    with pytest.raises(e2b.SandboxException, match="one lasting process"):
        box.run_code("1", language="ruby", envs={"A": "b"})
