import io
import json
import urllib.error
import urllib.request
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import e2b
import pytest
from shared import TEMPLATE, box, need_users, sh  # noqa: F401

from support import ASYNC, OLD, eventually, run

# ruff: noqa: F811

DATA = bytes(range(256)) * 4096


@pytest.mark.parametrize("options", [{}, {"use_octet_stream": True}, {"gzip": True}])
def test_write_and_read(box: Any, options: dict[str, bool]) -> None:
    info = box.files.write("new/déjà vu/a+b.txt", "é\r\n", **options)
    assert (info.name, info.path, info.type) == (
        "a+b.txt",
        "/home/user/new/déjà vu/a+b.txt",
        e2b.FileType.FILE,
    )
    assert box.files.read("~/new/déjà vu/a+b.txt", gzip=True) == "é\r\n"
    box.files.write("/tmp/data", io.BytesIO(DATA), **options)
    assert box.files.read("/tmp/data", format="bytes") == DATA
    box.files.write("/tmp/data", "", **options)
    assert box.files.read("/tmp/data") == ""
    sh(box, "echo more >>'new/déjà vu/a+b.txt' && rm -r new")


def test_read_as_a_stream(box: Any) -> None:
    box.files.write("streamed", DATA)
    stream = box.files.read("streamed", format="stream")

    async def gather() -> list[bytes]:
        return [chunk async for chunk in stream]

    assert b"".join(run(gather()) if ASYNC else stream) == DATA


def test_write_many_and_list(box: Any) -> None:
    names = ["tree/a/b/deep", "tree/a.txt", "tree/.hidden"]
    written = box.files.write_files([{"path": name, "data": name} for name in names])
    assert [w.path for w in written] == [f"/home/user/{name}" for name in names]
    assert [box.files.read(name) for name in names] == names
    assert [e.name for e in box.files.list("tree")] == [".hidden", "a", "a.txt"]
    assert [e.path.removeprefix("/home/user/tree/") for e in box.files.list("tree", depth=2)] == [
        ".hidden",
        "a",
        "a/b",
        "a.txt",
    ]
    assert "etc" in [e.name for e in box.files.list("/")]


def test_info(box: Any) -> None:
    sh(box, "mkdir info; cd info; echo hi >f; chmod 640 f; touch -d @1000000000 f")
    sh(box, "ln -s f link; ln -s absent broken", cwd="info")
    f, owner = box.files.get_info("info/f"), sh(box, "whoami").strip()
    assert (f.type, f.size, f.mode, f.permissions, f.owner, f.group) == (
        e2b.FileType.FILE,
        3,
        0o640,
        "-rw-r-----",
        owner,
        owner,
    )
    assert (f.modified_time.replace(tzinfo=UTC), f.symlink_target) == (
        datetime.fromtimestamp(1e9, UTC),
        None,
    )
    assert box.files.get_info("info").permissions == "drwxr-xr-x"
    link = box.files.get_info("info/link")
    assert (link.symlink_target, link.type.value) == (
        "/home/user/info/f",
        "file" if OLD else "symlink",
    )
    assert box.files.get_info("info/broken").symlink_target == "absent"
    assert [box.files.exists(name) for name in ("info/broken", "info/absent", "info/f/below")] == [
        True,
        False,
        False,
    ]


def test_make_rename_and_remove(box: Any) -> None:
    assert [box.files.make_dir("made/sub"), box.files.make_dir("made/sub")] == [True, False]
    box.files.write("made/sub/f", "x")
    assert box.files.rename("made/sub", "moved/to/sub").path == "/home/user/moved/to/sub"
    assert box.files.rename("moved/to/sub", "/dev/shm/sub").type == e2b.FileType.DIR
    assert (box.files.read("/dev/shm/sub/f"), box.files.exists("moved/to/sub")) == ("x", False)
    sh(box, "ln -s /dev/shm/sub made/link")
    box.files.rename("made/link", "made/renamed")
    box.files.remove("made/renamed")
    box.files.remove("made")
    box.files.remove("made")
    assert (box.files.exists("made"), box.files.exists("/dev/shm/sub/f")) == (False, True)


def test_errors(box: Any) -> None:
    files = box.files
    files.write("plain", "x")
    for call in (
        files.read,
        files.get_info,
        files.list,
        lambda name: files.rename(name, "other"),
        lambda name: watch(box, name),
    ):
        with pytest.raises(e2b.FileNotFoundException, match="absent"):
            call("absent")
    for call in (
        files.list,
        files.make_dir,
        lambda name: files.write(name + "/below", ""),
        lambda name: watch(box, name),
    ):
        with pytest.raises(e2b.InvalidArgumentException, match="plain"):
            call("plain")
    for call in (files.read, lambda name: files.write(name, "")):
        with pytest.raises(e2b.InvalidArgumentException, match="directory"):
            call("/tmp")
    with pytest.raises(e2b.InvalidArgumentException):
        files.remove("")
    with pytest.raises(e2b.AuthenticationException):
        files.read("plain", user="stranger")


def test_metadata(box: Any) -> None:
    assert box.files.write("meta/f", "x", metadata={"Author": "me"}).metadata == {"author": "me"}
    sh(box, """python3 -c 'import os; os.setxattr("meta/f", "user.e2b.by", b"command")'""")
    both = {"author": "me", "by": "command"}
    assert (
        box.files.rename("meta/f", "meta/g").metadata == box.files.list("meta")[0].metadata == both
    )
    with pytest.raises(e2b.InvalidArgumentException, match="metadata"):
        box.files.write("meta/g", "lost", metadata={"long": "x" * 5000})
    assert box.files.read("meta/g") == "x"
    box.files.write("meta/g", "y")
    assert box.files.get_info("meta/g").metadata is None


def watch(box: Any, path: str, **options: bool) -> tuple[Any, Callable[[], list[Any]]]:
    """Returns the handle, and a function for all the events so far."""
    events: list[Any] = []
    if ASYNC:
        return box.files.watch_dir(path, events.append, **options), lambda: events
    handle = box.files.watch_dir(path, **options)

    def poll() -> list[Any]:
        events.extend(handle.get_new_events())
        return events

    return handle, poll


def test_watch(box: Any) -> None:
    box.files.make_dir("watched/sub")
    deep, events = watch(box, "watched", recursive=True, include_entry=True)
    shallow, shallow_events = watch(box, "watched")

    def expect(kind: str, name: str) -> Any:
        def find() -> Any:
            return next((e for e in events() if (e.type.value, e.name) == (kind, name)), None)

        return eventually(find) if ASYNC else find() or pytest.fail(f"a poll lacks {kind} {name}")

    box.files.write("watched/sub/f", "x")
    assert expect("write", "sub/f").entry.path == "/home/user/watched/sub/f"
    assert (events()[0].type.value, events()[0].name) == ("create", "sub/f")
    box.files.rename("watched/sub/f", "watched/g")
    expect("rename", "sub/f")
    expect("create", "g")
    sh(box, "chmod 600 watched/g")
    expect("chmod", "g")
    eventually(shallow_events)
    box.files.remove("watched/g")
    assert expect("remove", "g").entry is None
    assert {e.name for e in shallow_events()} == {"g"}
    deep.stop()
    shallow.stop()


def test_signed_urls(box: Any) -> None:
    def fetch(url: str, data: bytes | None = None) -> tuple[int, bytes]:
        assert url.startswith("http://127.0.0.1:")
        try:
            with urllib.request.urlopen(
                urllib.request.Request(url, data, {"Content-Type": "application/octet-stream"})
            ) as reply:
                return reply.status, reply.read()
        except urllib.error.HTTPError as error:
            return error.code, error.read()

    status, body = fetch(box.upload_url("signed", use_signature_expiration=600), DATA)
    assert (status, json.loads(body)) == (
        200,
        [{"name": "signed", "type": "file", "path": "/home/user/signed"}],
    )
    url = box.download_url("signed")
    assert fetch(url) == (200, DATA)
    assert fetch(url.replace("signed", "other"))[0] == 401
    assert fetch(url.split("?")[0] + "?path=signed")[0] in (401, 404)  # with a token, or none
    assert fetch(url, b"a download's URL")[0] == 401
    status, body = fetch(box.download_url("signed", use_signature_expiration=-10))
    assert (status, json.loads(body)) == (
        401,
        {"code": 401, "message": "signature is already expired"},
    )


def test_a_folder_at_the_top(box: Any) -> None:
    assert box.files.make_dir("/project")
    assert sh(box, "touch f; ls", cwd="/project") == "f\n"


def test_owners(box: Any) -> None:
    if not TEMPLATE:
        with pytest.raises(e2b.InvalidArgumentException, match="image"):
            box.files.write("f", "x", user="root")
        with pytest.raises(e2b.SandboxException, match="read-only"):
            box.files.write("/usr/f", "x")
        return
    need_users(box)
    assert box.files.write("f", "x", user="root").path == "/root/f"
    box.files.write("/app/src/f", "x")
    box.files.make_dir("/srv/a/b", user="nobody")
    assert sh(
        box, "stat -c %U /root/f /app /app/src /app/src/f /srv /srv/a /srv/a/b", user="root"
    ).split() == [*("root", "user", "user", "user", "root", "nobody", "nobody")]
    info = box.files.get_info("/srv/a")
    assert (info.owner, info.group) == ("nobody", "nogroup")
    assert box.files.rename("/etc/apt", "/etc/moved").owner == "root"


def test_forgotten_watchers_make_room(create: Callable[..., Any]) -> None:
    if ASYNC or OLD or TEMPLATE:
        pytest.skip("only the sync SDK polls, and one run is enough")
    files = create().files
    polled, forgotten = files.watch_dir("/home/user"), files.watch_dir("/home/user")
    for _ in range(100):
        files.watch_dir("/home/user")
        polled.get_new_events()
    files.make_dir("seen")
    assert [event.name for event in polled.get_new_events()] == ["seen"]
    with pytest.raises(e2b.SandboxException, match="polled last"):
        forgotten.get_new_events()
