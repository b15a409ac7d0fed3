"""Pauses, forks and snapshots on a server whose sandboxes save their memory."""

from collections.abc import Callable
from typing import Any


def test_a_running_command_comes_along(create: Callable[..., Any]) -> None:
    parent = create()
    pid = parent.commands.run("sleep 1000", background=True, timeout=0).pid

    def has_it(sandbox: Any) -> bool:
        return [process.pid for process in sandbox.commands.list()] == [pid]

    parent.pause()
    assert has_it(parent.connect())

    forks = parent.fork(count=2)
    assert [has_it(fork) for fork in forks] == [True, True]
    assert forks[0].commands.kill(pid)
    assert has_it(forks[1])
    assert has_it(parent)
    for fork in forks:
        fork.kill()

    assert has_it(create(parent.create_snapshot().snapshot_id))
    assert not has_it(create(parent.create_snapshot(mode="filesystem").snapshot_id))
