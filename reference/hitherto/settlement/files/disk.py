"""Looking at the disk, and changing it so that a crash leaves a file old or new, never torn.

A change names the version that it replaces. The file is checked, taken out of its place by a
rename, and checked again, so that another program's change at the last moment is put back.
The new file gets the old one's owner, mode, access list and attributes, or the change is refused.
"""

import contextlib
import ctypes
import errno
import hashlib
import os
import stat
import sys
from pathlib import Path
from typing import Literal, TypeAlias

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


Kind: TypeAlias = Literal["file", "read-only file", "folder", "special", "missing", "under a file"]
MISSING = "missing"  # as a version


class Changed(OSError):
    """The file was left alone, since another program has changed it."""


def version_of_content(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def version_of(place: Path) -> str:
    try:
        found = place.lstat()
        if not stat.S_ISREG(found.st_mode):
            return "no file"
        try:
            with open(place, "rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        except PermissionError:
            return f"unreadable {found.st_ino} {found.st_size} {found.st_mtime_ns}"
    except FileNotFoundError:
        return MISSING
    except NotADirectoryError:
        return "no file"


def kind_of(place: Path) -> Kind:
    try:
        mode = place.stat().st_mode
    except (FileNotFoundError, NotADirectoryError):  # Windows does not tell these apart
        nearest = next(parent for parent in place.parents if os.path.exists(parent))
        return "missing" if nearest.is_dir() else "under a file"
    if stat.S_ISREG(mode):
        return "file" if os.access(place, os.W_OK) else "read-only file"
    return "folder" if stat.S_ISDIR(mode) else "special"


def require(kind: Kind, path: str, *wanted: Kind) -> None:
    """Raises what the system would on finding something else there."""
    if kind in wanted:
        return
    if kind == "missing":
        raise os_error(errno.ENOENT, path)
    if kind == "under a file" or "folder" in wanted:
        raise os_error(errno.ENOTDIR, path)
    if kind == "special":
        raise os_error(errno.EINVAL, path, "Not a regular file")
    raise os_error(errno.EISDIR if kind == "folder" else errno.EACCES, path)


def require_room(place: Path, path: str) -> None:
    """Raises unless a file of this name, and the folders above it, can be made or removed."""
    folder = next(parent for parent in place.parents if os.path.isdir(parent))
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        raise os_error(errno.EACCES, path)
    if sys.platform != "win32" and folder.stat().st_mode & stat.S_ISVTX and place.exists():
        owners = (0, folder.stat().st_uid, place.stat().st_uid)
        if os.geteuid() not in owners:  # in a folder such as /tmp, only they may replace it
            raise os_error(errno.EPERM, path)
    for new in (place, _draft(place, "")):
        names = new.relative_to(folder).parts
        # The system checks a name only once it has found its folder, so try each in this one.
        for attempt in (new, *(folder / name for name in names)):
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                attempt.lstat()


def names_in(folder: Path) -> list[str]:
    with os.scandir(folder) as entries:
        return sorted(entry.name + "/" * entry.is_dir(follow_symlinks=False) for entry in entries)


def replace(root: Path, place: Path, content: bytes, key: str, expected: str) -> None:
    """Safe to repeat."""
    path, new = place.relative_to(root).as_posix(), version_of_content(content)
    draft, aside = _draft(place, key), _aside(place, key)
    if os.path.lexists(draft):
        draft.unlink()
    if _is_due(place, aside, expected, new, path):
        for folder in reversed(_folders(root, place)[:-1]):
            folder.mkdir(exist_ok=True)
        try:
            _write(draft, content, None if expected == MISSING else place, path)
            if expected == MISSING:
                move(draft, place)
            else:
                # What is at `aside` is always whole, so that a repeat can tell whose it is.
                os.replace(draft, aside)
                _swap_in(place, aside, expected, new, path)
        except (FileExistsError, FileNotFoundError):
            _clear(place, aside, expected, new, path)
            raise _changed(path) from None
        finally:
            draft.unlink(missing_ok=True)
    # All of them, since an attempt that crashed, or another transaction, may have made some.
    for folder in _folders(root, place):
        _sync_folder(folder)


def remove(root: Path, place: Path, key: str, expected: str) -> None:
    path, aside = place.relative_to(root).as_posix(), _aside(place, key)
    if _is_due(place, aside, expected, MISSING, path):
        with contextlib.suppress(FileNotFoundError):
            os.replace(place, aside)
        _clear(place, aside, expected, MISSING, path)
    _sync_folder(place.parent)


def _is_due(place: Path, aside: Path, expected: str, new: str, path: str) -> bool:
    """False if the file is already as it should be, as after a crash."""
    _clear(place, aside, expected, new, path)
    present = version_of(place)
    if present == "no file" or present not in (expected, new):
        raise _changed(path)
    return present != new


def _swap_in(place: Path, aside: Path, expected: str, new: str, path: str) -> None:
    try:
        if not exchange(aside, place):
            if version_of(place) != expected:
                raise _changed(path)
            os.replace(aside, place)
    finally:
        _clear(place, aside, expected, new, path)


def _clear(place: Path, aside: Path, expected: str, new: str, path: str) -> None:
    """Removes what is at `aside`, unless it is another program's work: that goes back."""
    if not os.path.lexists(aside):
        return
    if version_of(aside) in (expected, new):
        aside.unlink()
        return
    with contextlib.suppress(FileExistsError):
        if (present := version_of(place)) == MISSING:
            move(aside, place)
        elif present == new and exchange(aside, place) and version_of(aside) == new:
            aside.unlink()
    _sync_folder(place.parent)
    raise _changed(path, f", and one of its texts is in {aside.name}" * os.path.lexists(aside))


def _changed(path: str, more: str = "") -> Changed:
    return Changed(errno.ESTALE, f"The file has changed since it was read{more}", path)


def _folders(root: Path, place: Path) -> list[Path]:
    """From the file's own up to the root."""
    return list(place.parents[: len(place.parts) - len(root.parts)])


def _draft(place: Path, key: str) -> Path:
    """Named by the call's key, so that its repeat clears away what a crash left."""
    return place.with_name(f".hitherto-{hashlib.sha256(key.encode()).hexdigest()[:16]}.tmp")


def _aside(place: Path, key: str) -> Path:
    return _draft(place, key).with_suffix(".old")


def _write(draft: Path, content: bytes, old: Path | None, path: str) -> None:
    mode = 0o666 if old is None else 0o600  # private until it has the old file's permissions
    with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(content)
        file.flush()
        if old is not None:
            copy(old, file.fileno(), path)
        _sync(file.fileno())


def _sync_folder(folder: Path) -> None:
    if sys.platform != "win32" and os.access(folder, os.R_OK):  # else it cannot be opened
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _sync(descriptor)
        except OSError as error:
            if error.errno != errno.EINVAL:  # this file system does not sync folders
                raise
        finally:
            os.close(descriptor)


def _sync(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":  # where that leaves data in the drive's cache
        import fcntl

        with contextlib.suppress(OSError):  # not every file system has it
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
