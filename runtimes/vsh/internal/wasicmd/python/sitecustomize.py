"""Gives CPython what WASI cannot: the shell's working directory. It also adds the packages."""

import os
import site
import sys


class AsyncioFinder:
    """Lets asyncio's loop run without the pair of sockets by which only threads would wake it."""

    def find_spec(self, name: str, *_: object) -> None:
        # asyncio imports this module last.
        if name == "asyncio.unix_events":
            loop = __import__("asyncio.selector_events").selector_events.BaseSelectorEventLoop
            loop._make_self_pipe = loop._close_self_pipe = loop._write_to_self = lambda _: None


def prepare() -> None:
    os.chdir(os.environ["PWD"])
    sys.path.remove(os.path.dirname(__file__))
    if "_PYTHON_SCRIPT" in os.environ:
        sys.argv[0] = os.environ.pop("_PYTHON_SCRIPT")
    sys.executable = os.environ.pop("_PYTHON_PROGRAM")
    sys.meta_path.insert(0, AsyncioFinder())
    folders = ["/opt/python/site-packages"]
    if not sys.flags.no_user_site and "HOME" in os.environ:
        version = f"{sys.version_info[0]}.{sys.version_info[1]}"
        folders.insert(0, f"{os.environ['HOME']}/.local/lib/python{version}/site-packages")
    for folder in folders:
        if os.path.isdir(folder):
            site.addsitedir(folder)


prepare()
