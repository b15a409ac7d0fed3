"""The functions of os that need a file's mode or owner. WASI lacks those; modes.go has them."""

import posix
import stat as kinds

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def read_device(name: str) -> "list[int]":
    fd = posix.open(f"/.host/{name}", posix.O_RDONLY)
    try:
        return [int(word) for word in posix.read(fd, 64).split()]
    finally:
        posix.close(fd)


def write_device(name: str, text: bytes) -> None:
    fd = posix.open(f"/.host/{name}", posix.O_WRONLY)
    try:
        posix.write(fd, text)
    finally:
        posix.close(fd)


def stat(path: "Any", *, dir_fd: "int | None" = None, follow_symlinks: bool = True) -> "Any":
    result: Any = posix.stat(path, dir_fd=dir_fd, follow_symlinks=follow_symlinks)
    inode, bits, uid, gid = read_device("mode") or (None, 0, 0, 0)
    if inode != result.st_ino:  # a standard stream, or a file inside the module
        bits, uid, gid = 0o755 if kinds.S_ISDIR(result.st_mode) else 0o644, 0, 0
    make, (fields, named) = result.__reduce__()
    return make((result.st_mode | bits, *fields[1:4], uid, gid, *fields[6:]), named)


def lstat(path: "Any", *, dir_fd: "int | None" = None) -> "Any":
    return stat(path, dir_fd=dir_fd, follow_symlinks=False)


def fstat(fd: int) -> "Any":
    return stat(fd)


def chmod(
    path: "Any", mode: int, *, dir_fd: "int | None" = None, follow_symlinks: bool = True
) -> None:
    found = posix.stat(path, dir_fd=dir_fd, follow_symlinks=follow_symlinks)
    if kinds.S_ISLNK(found.st_mode):
        raise NotImplementedError("chmod: follow_symlinks unavailable on this platform")
    try:
        write_device("mode", b"%d %d" % (found.st_ino, mode & 0o7777))
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None


def fchmod(fd: int, mode: int) -> None:
    chmod(fd, mode)


def getuid() -> int:
    """Returns the number of the shell's one user, which is also that of its group."""
    return 1000


geteuid = getgid = getegid = getuid


def umask(mask: int) -> int:
    (old,) = read_device("umask")
    write_device("umask", b"%d" % (mask & 0o777))
    return old


def access(path: "Any", mode: int, *, effective_ids: bool = False, **where: "Any") -> bool:
    try:
        owner: int = stat(path, **where).st_mode >> 6
    except OSError:
        return False
    return owner & mode == mode


def mkdir(path: "Any", mode: int = 0o777, *, dir_fd: "int | None" = None) -> None:
    posix.mkdir(path, mode, dir_fd=dir_fd)
    if mode != 0o777:
        chmod(path, mode & ~read_device("umask")[0], dir_fd=dir_fd)


def open(path: "Any", flags: int, mode: int = 0o777, *, dir_fd: "int | None" = None) -> int:
    is_new = flags & posix.O_CREAT and not access(path, posix.F_OK, dir_fd=dir_fd)
    fd = posix.open(path, flags, mode, dir_fd=dir_fd)
    if is_new:
        chmod(fd, mode & ~read_device("umask")[0])
    return fd


class Entry:
    """An os.DirEntry whose stat has the permissions. Without them, copytree would clear modes."""

    def __init__(self, entry: "Any", dir_fd: "int | None") -> None:
        self._entry, self._dir_fd = entry, dir_fd

    def __getattr__(self, name: str) -> "Any":
        return getattr(object.__getattribute__(self, "_entry"), name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # for isinstance
        return type(self._entry)

    def __fspath__(self) -> "Any":
        return self.path

    def __repr__(self) -> str:
        return repr(self._entry)

    def stat(self, *, follow_symlinks: bool = True) -> "Any":
        return stat(self.path, dir_fd=self._dir_fd, follow_symlinks=follow_symlinks)


class scandir:
    def __init__(self, path: "Any" = None) -> None:
        self._entries = posix.scandir(path)
        self._dir_fd = path if isinstance(path, int) else None

    def __iter__(self) -> "scandir":
        return self

    __enter__ = __iter__

    def __next__(self) -> Entry:
        return Entry(next(self._entries), self._dir_fd)

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries.close()
