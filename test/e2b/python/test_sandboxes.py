from typing import Any

from support import Sandbox


def test_connect_and_kill(sandbox: Any) -> None:
    assert Sandbox.connect(sandbox.sandbox_id).sandbox_id == sandbox.sandbox_id
    assert sandbox.kill()
    assert not sandbox.kill()
