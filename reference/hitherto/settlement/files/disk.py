"""Looking at the disk, and changing it so that a crash leaves a file old or new, never torn.

A change names the version that it replaces. The file is checked, taken out of its place by a
rename, and checked again, so that another program's change at the last moment is put back.
"""

import contextlib
import errno
import hashlib
import os
import stat
import sys
from pathlib import Path
from typing import Literal, TypeAlias

from hitherto.settlement.files import access, renaming
from hitherto.settlement.files.paths import os_error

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


def replace(root: Path, place: Path, content: bytes, key: str, expected: str | None) -> None:
    """Safe to repeat. With no `expected` version, it replaces whichever is there."""
    path, new = place.relative_to(root).as_posix(), version_of_content(content)
    draft, aside = _draft(place, key), _aside(place, key)
    if os.path.lexists(draft):
        draft.unlink()
    if _is_due(place, aside, expected, new, path):
        expected = expected or version_of(place)
        for folder in reversed(_folders(root, place)[:-1]):
            folder.mkdir(exist_ok=True)
        try:
            _write(draft, content, None if expected == MISSING else place, path)
            if expected == MISSING:
                renaming.move(draft, place)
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


def remove(root: Path, place: Path, key: str, expected: str | None) -> None:
    path, aside = place.relative_to(root).as_posix(), _aside(place, key)
    if _is_due(place, aside, expected, MISSING, path):
        expected = expected or version_of(place)
        with contextlib.suppress(FileNotFoundError):
            os.replace(place, aside)
        _clear(place, aside, expected, MISSING, path)
    _sync_folder(place.parent)


def _is_due(place: Path, aside: Path, expected: str | None, new: str, path: str) -> bool:
    """False if the file is already as it should be, as after a crash."""
    _clear(place, aside, expected or version_of(aside), new, path)
    present = version_of(place)
    if present == "no file" or (expected is not None and present not in (expected, new)):
        raise _changed(path)
    return present != new


def _swap_in(place: Path, aside: Path, expected: str, new: str, path: str) -> None:
    try:
        if not renaming.exchange(aside, place):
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
            renaming.move(aside, place)
        elif present == new and renaming.exchange(aside, place) and version_of(aside) == new:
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
            access.copy(old, file.fileno(), path)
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
