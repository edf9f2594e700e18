"""Giving a file's replacement its owner, permissions, access list and extended attributes."""

import errno
import os
import stat
import sys
from pathlib import Path

_ACL = "system.posix_acl_access"
_OF_THE_CONTENT = ("security.ima", "security.evm")  # digests, which the kernel makes anew


class CannotKeep(PermissionError):
    """The file was left alone, since its replacement would lack something that it has."""

    def __init__(self, what: str, path: str) -> None:
        super().__init__(errno.EPERM, f"Replacing the file would lose its {what}", path)

    def __reduce__(self) -> tuple[object, ...]:
        return PermissionError, (self.errno, self.strerror, self.filename)


def require_keepable(place: Path, path: str) -> None:
    """Raises for what can be told without trying."""
    try:
        old = place.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return
    if not stat.S_ISREG(old.st_mode):
        return
    if old.st_nlink > 1:
        raise CannotKeep("other hard links", path)
    if sys.platform == "win32":
        return
    # New text must not run with powers that were given to the old.
    attributes = _attributes(place, path)
    if old.st_mode & (stat.S_ISUID | stat.S_ISGID) or "security.capability" in attributes:
        raise CannotKeep("set-id bits or capabilities", path)
    folder, groups = place.parent.stat(), {os.getegid(), *os.getgroups()}
    if folder.st_mode & stat.S_ISGID or sys.platform != "linux":
        groups.add(folder.st_gid)  # a new file has it already
    if os.geteuid() != 0 and (old.st_uid != os.geteuid() or old.st_gid not in groups):
        raise CannotKeep("owner or group", path)


def copy(place: Path, draft: int, path: str) -> None:
    """`draft` is open, and private. No step lets in anyone whom the old file keeps out."""
    require_keepable(place, path)
    if sys.platform == "win32":
        return
    old, new = place.stat(), os.fstat(draft)
    try:
        if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
            os.fchown(draft, old.st_uid, old.st_gid)
        _copy_attributes(place, draft, path)
        os.fchmod(draft, stat.S_IMODE(old.st_mode))
    except OSError as error:
        if error.errno in (errno.EPERM, errno.EACCES, errno.ENOTSUP, errno.EINVAL):
            raise CannotKeep("owner, permissions or extended attributes", path) from error
        raise


def _copy_attributes(place: Path, draft: int, path: str) -> None:
    if sys.platform == "linux":
        old, new = _attributes(place, path), _attributes(draft, path)
        if _ACL in new:  # from the folder's default, and it would take effect with the mode
            os.removexattr(draft, _ACL)
        for name in sorted(old, key=lambda name: name == _ACL):  # that may take away our own access
            if name == _ACL or new.get(name) != old[name]:
                os.setxattr(draft, name, old[name])
    elif sys.platform == "darwin":
        import posix

        with open(place, "rb") as file:
            posix._fcopyfile(file.fileno(), draft, posix._COPYFILE_ACL | posix._COPYFILE_XATTR)


def _attributes(file: Path | int, path: str) -> dict[str, bytes]:
    if sys.platform != "linux":
        return {}
    try:
        return {n: os.getxattr(file, n) for n in os.listxattr(file) if n not in _OF_THE_CONTENT}
    except PermissionError as error:
        raise CannotKeep("extended attributes", path) from error
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return {}
