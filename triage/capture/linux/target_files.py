"""Opens a file that a process names as that process would: in its root, and with its rights.

A process chooses the file names in its own code objects and debug info. With our rights, a name
could put a line of a file that it may not read into the report.
"""

import contextlib
import ctypes
import errno
import os
import stat
from collections.abc import Iterator
from pathlib import Path, PosixPath
from typing import Any, NamedTuple

from triage.capture.linux import procfs

_MOST_LINKS = 40  # as in the kernel
_NOBODY = 65534

_libc = ctypes.CDLL(None)


class Rights(NamedTuple):
    user: int
    group: int
    groups: tuple[int, ...] = ()


def rights_of(folder: str) -> Rights:
    """A process that has gone has nobody's."""
    lines = (line.partition(":") for line in procfs.text(f"{folder}/status").splitlines())
    status = {key: value.split() for key, _, value in lines}
    if "Uid" not in status:
        return Rights(_NOBODY, _NOBODY)
    # The last id of each line is the one that files are checked by.
    return Rights(int(status["Uid"][-1]), int(status["Gid"][-1]), tuple(map(int, status["Groups"])))


class TargetPath(PosixPath):
    """Only `is_file`, `open` and `iterdir` may be used to get at the file."""

    its_root: str
    rights: Rights
    in_root: str

    def is_file(self, **options: object) -> bool:
        return True  # `open` refuses anything else

    def open(self, *arguments: Any, **options: Any) -> Any:
        return os.fdopen(_opened(self.its_root, self.rights, self.in_root), *arguments, **options)

    def iterdir(self) -> Any:
        descriptor = _opened(self.its_root, self.rights, self.in_root, stat.S_IFDIR)
        try:
            names = os.listdir(descriptor)  # noqa: PTH208 - a descriptor has no Path
        finally:
            os.close(descriptor)
        return (path_under(self.its_root, self.rights, f"{self.in_root}/{name}") for name in names)


def path_within(folder: str, rights: Rights, file: str) -> Path:
    if not file.startswith("/"):
        file = f"{_working_folder(folder)}/{file}"
    return path_under(f"{folder}/root", rights, file)


def path_under(root: str, rights: Rights, file: str) -> Path:
    path = TargetPath(f"{root}/{file}")
    path.its_root, path.rights, path.in_root = root, rights, file
    return path


def real_path_within(root: Path, file: str) -> str:
    """Our own path for a file of an unpacked image, whose links lead within it. Empty if none."""
    with contextlib.suppress(OSError, ValueError), contextlib.ExitStack() as opened:
        opened.callback(os.close, descriptor := os.open(root, os.O_PATH))
        return str(Path(f"/proc/self/fd/{_resolved(descriptor, file, opened)}").readlink())
    return ""


def _working_folder(folder: str) -> str:
    with contextlib.suppress(OSError):
        root, working = (str(Path(folder, name).readlink()) for name in ("root", "cwd"))
        return working.removeprefix(root.rstrip("/"))
    return ""


def _opened(root_path: str, rights: Rights, file: str, kind: int = stat.S_IFREG) -> int:
    with contextlib.ExitStack() as opened:
        root = os.open(root_path, os.O_PATH)
        opened.callback(os.close, root)
        with _acting_as(rights):
            found = _resolved(root, file, opened)
            if stat.S_IFMT(os.fstat(found).st_mode) != kind:  # opening a device can act on it
                raise OSError(errno.EINVAL, "another kind of file")
            return os.open(f"/proc/self/fd/{found}", os.O_RDONLY)


def _resolved(root: int, file: str, opened: contextlib.ExitStack) -> int:
    """Follows the path a step at a time, so that no link and no `..` leads out of the root."""
    trail, pending, links = [root], file.split("/")[::-1], 0
    while pending:
        name = pending.pop()
        if name == "..":
            trail = trail[:-1] or trail
        elif name not in ("", "."):
            step = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=trail[-1])
            opened.callback(os.close, step)
            if not stat.S_ISLNK(os.fstat(step).st_mode):
                trail.append(step)
            elif (links := links + 1) > _MOST_LINKS:
                raise OSError(errno.ELOOP, "too many links")
            else:
                target = os.readlink("", dir_fd=step)
                trail = [root] if target.startswith("/") else trail
                pending += target.split("/")[::-1]
    return trail[-1]


@contextlib.contextmanager
def _acting_as(rights: Rights) -> Iterator[None]:
    """Only root can take on another user's rights, and only root has many more than that user."""
    user, group, groups = rights
    if os.geteuid() != 0 or user == 0:
        yield
        return
    ours = os.getgroups()
    os.setgroups(groups)
    _libc.setfsgid(group)
    _libc.setfsuid(user)
    try:
        if _libc.setfsuid(-1) != user:  # it reports no error, but only the id that is in force
            raise PermissionError
        yield
    finally:
        _libc.setfsuid(0)
        _libc.setfsgid(os.getegid())
        os.setgroups(ours)
