"""Descriptors of a ledger's files, and locks on them that no other `close` can free.

SQLite's locks are POSIX locks, and a process loses all that it has on a file when it closes any
descriptor of that file, as a copy does. So the locks here belong to their descriptor (they are open
file description locks, or `flock`), and a descriptor is closed only when this process has no other
of that file. Until then it is kept as a spare.
"""

import contextlib
import errno
import os
import struct
import sys
import threading
import time
import weakref
from typing import NamedTuple, TypeAlias

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

Identity: TypeAlias = tuple[int, int]  # a device and an inode

# Whether a lock here can cover part of a file, and so stand beside SQLite's own.
LOCKS_RANGES = sys.platform == "linux"


class Range(NamedTuple):
    start: int
    length: int  # 0 is to the end


WHOLE = Range(0, 0)

_mutex = threading.RLock()  # the collector may let go of a descriptor at any point
_in_use: "weakref.WeakSet[Descriptor]" = weakref.WeakSet()
_spares: list[tuple[int, Identity, bool]] = []  # True if it can write


def identity(file: str | int) -> Identity:
    found = os.stat(file)
    return found.st_dev, found.st_ino


class Descriptor:
    def __init__(self, path: str, *, writing: bool = False, create: bool = False) -> None:
        with _mutex:
            self._number = _spare(path, writing) or _open(path, writing, create)
            self.identity = identity(self._number)
            self.inherited = False
            self._end = weakref.finalize(self, _let_go, self._number, self.identity, writing)
            self._end.atexit = False  # other exit handlers may still use their engine
            _in_use.add(self)

    def read(self, offset: int, size: int) -> bytes:
        os.lseek(self._number, offset, os.SEEK_SET)
        return os.read(self._number, size)

    def write(self, offset: int, data: bytes) -> None:
        if sys.platform == "win32":
            os.lseek(self._number, offset, os.SEEK_SET)
            os.write(self._number, data)
        else:
            os.pwrite(self._number, data, offset)

    def sync(self) -> None:
        os.fsync(self._number)

    def lock(self, part: Range, *, shared: bool = False, patience: float) -> bool:
        """False if another descriptor keeps it for `patience` seconds."""
        deadline = time.monotonic() + patience
        while True:
            try:
                _lock(self._number, part, shared)
            except OSError as error:
                if error.errno not in (errno.EAGAIN, errno.EACCES):
                    raise
                if time.monotonic() >= deadline:
                    return False
                time.sleep(0.001)
            else:
                return True

    def unlock(self, part: Range) -> None:
        if self._number >= 0:  # else it has no lock
            _unlock(self._number, part)

    def close(self) -> None:
        with _mutex:
            _in_use.discard(self)
            self._end()
            self._number = -1


def is_inherited(file: Identity) -> bool:
    """Whether this process was forked from one that had the file open."""
    with _mutex:
        return any(each.inherited and each.identity == file for each in _in_use)


def _open(path: str, writing: bool, create: bool) -> int:
    while (low := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass  # left open: if a ledger took a closed stream's number, output would go into it
    os.close(low)
    flags = (os.O_RDWR if writing else os.O_RDONLY) | os.O_CREAT * create
    return os.open(path, flags | getattr(os, "O_BINARY", 0), 0o600)


def _spare(path: str, writing: bool) -> int | None:
    with contextlib.suppress(FileNotFoundError):
        wanted = identity(path), writing
        for spare in list(_spares):
            if spare[1:] == wanted and _take(spare):
                return spare[0]
    return None


def _take(spare: tuple[int, Identity, bool]) -> bool:
    try:
        _spares.remove(spare)
    except ValueError:
        return False
    return True


def _let_go(number: int, file: Identity, writing: bool) -> None:
    with _mutex:
        # Closing would not do it while a child that is yet to `exec` has a copy.
        with contextlib.suppress(OSError):
            _unlock(number, WHOLE)
        _spares.append((number, file, writing))
        spares = list(_spares)
        needed = _open_files(but={spare[0] for spare in spares})
        for spare in spares:
            if spare[1] not in needed and _take(spare):
                os.close(spare[0])


def _open_files(but: set[int]) -> set[Identity]:
    found = set()
    with contextlib.suppress(OSError):  # Windows has no such folder, and no such locks
        for number in set(map(int, os.listdir("/dev/fd"))) - but:
            with contextlib.suppress(OSError):  # closed meanwhile
                found.add(identity(number))
    return found


if sys.platform == "linux":
    _FLOCK = struct.Struct("hhqqi0q")

    def _lock(number: int, part: Range, shared: bool) -> None:
        kind = fcntl.F_RDLCK if shared else fcntl.F_WRLCK
        fcntl.fcntl(number, fcntl.F_OFD_SETLK, _FLOCK.pack(kind, os.SEEK_SET, *part, 0))

    def _unlock(number: int, part: Range) -> None:
        fcntl.fcntl(number, fcntl.F_OFD_SETLK, _FLOCK.pack(fcntl.F_UNLCK, os.SEEK_SET, *part, 0))

elif sys.platform == "win32":

    def _lock(number: int, part: Range, shared: bool) -> None:
        msvcrt.locking(number, msvcrt.LK_NBLCK, 1)

    def _unlock(number: int, part: Range) -> None:
        msvcrt.locking(number, msvcrt.LK_UNLCK, 1)

else:

    def _lock(number: int, part: Range, shared: bool) -> None:
        fcntl.flock(number, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _unlock(number: int, part: Range) -> None:
        fcntl.flock(number, fcntl.LOCK_UN)


def _disown() -> None:
    """A forked child shares its parent's locks, and would keep them after the parent's death."""
    for each in _in_use:
        if each._end.detach():
            os.close(each._number)
        each._number, each.inherited = -1, True
    while _spares:
        os.close(_spares.pop()[0])
    _mutex.release()


if sys.platform != "win32":
    os.register_at_fork(
        before=_mutex.acquire, after_in_parent=_mutex.release, after_in_child=_disown
    )
