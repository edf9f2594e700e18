"""One spelling for each file, as a path and as a scope."""

import contextlib
import errno
import os
import re
import stat
import unicodedata
from pathlib import Path, PurePath
from typing import TypeAlias

from hitherto_spec import limits

PathLike: TypeAlias = str | os.PathLike[str]

# Besides format characters, these are the ones that a case-folding file system may skip.
_INVISIBLE = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2065\u3164\ufe00-\ufe0f\uffa0\ufff0-\ufff8"
    "\U000e0000-\U000e0fff]"
)


def path_scope(path: PathLike) -> tuple[str, ...]:
    """The scope of a file, or of a folder and all in it, however its path is spelt.

    Names that some file system takes for one, as `Notes` and `notes`, share a scope on all.
    A file with several hard links may be anywhere, so its scope is that of all files.
    """
    place = resolved(path)
    with contextlib.suppress(OSError):
        if (found := place.stat()).st_nlink > 1 and stat.S_ISREG(found.st_mode):
            return ("file",)
    return scope_of(place)


def scope_of(place: PurePath) -> tuple[str, ...]:
    """Of a path that is resolved."""
    return ("file", *(folded(name) for name in place.parts if name != "/"))[: limits.SCOPE_SEGMENTS]


def resolved(path: PathLike) -> Path:
    """Absolute, with no `..` and no link that can be followed."""
    text, seen = os.fsdecode(path), set()
    # At a loop of links, `realpath` stops following them, but still applies each later `..`.
    while text not in seen:
        seen.add(text)
        text = os.path.realpath(text)
    if os.path.realpath(text) != text:
        raise os_error(errno.ELOOP, path)
    return Path(text)


def folded(name: str) -> str:
    """Equal for any two names that may be one. To join too many costs only concurrency."""
    if os.name == "nt":
        name = name.partition(":")[0]  # a file's other streams
    if not name.isascii():
        name = _INVISIBLE.sub("", name)
        name = "".join(char for char in name if unicodedata.category(char) != "Cf")
        # NTFS compares in upper case, which joins letters that folding keeps apart.
        name = unicodedata.normalize("NFKD", name).casefold().upper().casefold()
        name = unicodedata.normalize("NFKC", name)
    return name.lower().rstrip(". ")  # Windows and FAT drop these


def confined(root: Path, path: PathLike) -> str:
    """`path`, resolved and from `root`, with slashes. The root itself is "."."""
    place = resolved(root / path)
    if not place.is_relative_to(root):
        raise os_error(errno.EACCES, path, "Outside the root folder")
    if os.name == "nt" and any(":" in name for name in place.parts[1:]):
        raise os_error(errno.EINVAL, path)
    return place.relative_to(root).as_posix()


def pinned(root: Path, path: str) -> Path:
    """Where a path that `confined` gave is, provided that it still leads there."""
    if confined(root, path) != path:
        raise os_error(errno.EACCES, path, "The path now leads elsewhere")
    return root / path


def holds(folder: Path, path: PathLike) -> bool:
    """By what the folders are, and not by their names, which mounts and letter case can vary."""
    return any(os.path.exists(p) and folder.samefile(p) for p in resolved(path).parents)


def os_error(code: int, path: PathLike, message: str = "") -> OSError:
    """Of the subclass that the system would raise."""
    return OSError(code, message or os.strerror(code), os.fspath(path))
