"""Renames that destroy nothing. Linux has them, on most file systems; Python does not."""

import ctypes
import errno
import os
import sys
from pathlib import Path

from hitherto.settlement.files.paths import os_error

_HERE, _NO_REPLACE, _EXCHANGE = -100, 1, 2
_LIBRARY = ctypes.CDLL(None, use_errno=True) if sys.platform == "linux" else None


def exchange(one: Path, other: Path) -> bool:
    """Swaps two files at one instant. False if the system cannot."""
    return _rename(one, other, _EXCHANGE)


def move(source: Path, target: Path) -> None:
    """Raises FileExistsError if there is something at `target`."""
    if not _rename(source, target, _NO_REPLACE):
        if os.path.lexists(target):
            raise os_error(errno.EEXIST, target)
        os.rename(source, target)


def _rename(source: Path, target: Path, flags: int) -> bool:
    if (renameat2 := getattr(_LIBRARY, "renameat2", None)) is None:
        return False
    if renameat2(_HERE, os.fsencode(source), _HERE, os.fsencode(target), flags) == 0:
        return True
    if (code := ctypes.get_errno()) in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
        return False
    raise os_error(code, target)
