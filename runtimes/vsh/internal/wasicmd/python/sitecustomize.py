"""Gives CPython what WASI cannot: the working directory and files' modes. Adds the packages."""

import os
import site
import sys

HERE = os.path.dirname(__file__)
REPLACED = (
    *("stat", "lstat", "fstat", "scandir", "access", "chmod", "fchmod", "umask", "mkdir", "open"),
    *("getuid", "geteuid", "getgid", "getegid"),
)


class AsyncioFinder:
    """Lets asyncio's loop run without the pair of sockets by which only threads would wake it."""

    def find_spec(self, name: str, *_: object) -> None:
        # asyncio imports this module last.
        if name == "asyncio.unix_events":
            loop = __import__("asyncio.selector_events").selector_events.BaseSelectorEventLoop
            loop._make_self_pipe = loop._close_self_pipe = loop._write_to_self = lambda _: None


def replace_in_os(name: str) -> None:
    """Replaces a function of os by that of _modes.py, which is compiled only if it is needed."""

    def replacement(*args: object, **keywords: object) -> object:
        if "_modes" not in sys.modules:
            sys.path.insert(0, HERE)
            try:
                __import__("_modes")
            finally:
                sys.path.remove(HERE)
        return getattr(sys.modules["_modes"], name)(*args, **keywords)

    replacement.__name__ = replacement.__qualname__ = name
    replacement.__module__ = "os"
    for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        if getattr(os, name, None) in able:
            able.add(replacement)
    setattr(os, name, replacement)


def prepare() -> None:
    os.chdir(os.environ["PWD"])
    sys.path.remove(HERE)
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
    for name in REPLACED:
        replace_in_os(name)


prepare()
