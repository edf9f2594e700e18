"""What one transaction sees of the files: its queued changes, and the versions that it has read.

`Overlays` lays queued writes over a read's result. `Sightings` remembers what each read found, so
that a later change can name the version that it means to replace.
"""

import os
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from hitherto.settlement.files import disk
from hitherto.settlement.files.paths import folded
from hitherto.settlement.runtime.context import CallContext
from hitherto.settlement.runtime.definitions import Call
from hitherto.settlement.scheduler.state import overlaps
from hitherto_spec.settlement.messages import Scope


class Change(NamedTuple):
    """A queued call, as seen from the path that is read."""

    kind: disk.Kind | None  # what is then at that path; None if it is as before
    text: str | None  # None for a delete
    below: tuple[str, ...]  # the rest of the changed path, if it lies in the one that is read


class Look(NamedTuple):
    kind: disk.Kind
    version: str = ""  # if it was asked for
    queued: bool = False  # it is so because of a queued call


class _CannotTell(Exception):
    pass


class Overlays:
    def __init__(self, root: Path, writer: str, deleter: str) -> None:
        self._root = root
        self._own_tools = (writer, deleter)

    def showing(self, view: Callable[[Call, Change], object]) -> Callable[[Call, Call], Any]:
        def overlay(read: Call, write: Call) -> Any:
            try:
                return view(read, self._change(read, write))
            except _CannotTell:
                return NotImplemented

        return overlay

    def kind(self, read: Call, change: Change) -> object:
        if change.kind is None:
            return read.result
        if change.kind == "file" and change.text is not None and read.args["with_version"]:
            return Look("file", disk.version_of_content(change.text.encode()), queued=True)
        return Look(change.kind, disk.MISSING, queued=True)

    def text(self, read: Call, change: Change) -> object:
        if change.kind is None:
            return read.result
        disk.require(change.kind, read.args["path"], "file")
        return change.text

    def names(self, read: Call, change: Change) -> object:
        if change.kind is not None:
            disk.require(change.kind, read.args["path"], "folder")
        if not change.below:
            return read.result
        try:
            names = set(read.result)
        except FileNotFoundError:  # the write makes the folder
            names = set()
        name, *deeper = change.below
        for other in names:
            self._same(self._root / read.args["path"], name, other.rstrip("/"))
        if change.text is not None:
            names.add(name + "/" * bool(deeper))
        elif not deeper:
            names.discard(name)
        return sorted(names)

    def _change(self, read: Call, write: Call) -> Change:
        if write.tool not in self._own_tools:
            raise _CannotTell
        text = write.args.get("text")
        seen, changed = (PurePosixPath(call.args["path"]).parts for call in (read, write))
        for depth, (one, other) in enumerate(zip(seen, changed, strict=False)):
            if one != other and not self._same(self._root.joinpath(*seen[:depth]), one, other):
                return Change(None, text, ())
        if below := changed[len(seen) :]:
            return Change(None if text is None else "folder", text, below)
        if text is None:
            return Change("missing", text, ())
        return Change("file" if seen == changed else "under a file", text, ())

    def _same(self, folder: Path, one: str, other: str) -> bool:
        """Two names that differ only as `A` and `a` do are two files only if the disk shows it."""
        if one == other or folded(one) != folded(other):
            return one == other
        found = os.path.lexists(folder / one) + os.path.lexists(folder / other)
        if found == 1 or (found == 2 and {one, other} <= set(os.listdir(folder))):
            return False
        raise _CannotTell


_UNREAD = "a file"  # which is no file's version


class Sightings:
    """By absolute path, since a transaction may reach one file through several roots."""

    def __init__(self, calls: list[CallContext]) -> None:
        self._calls = calls  # the transaction's, as they come
        self._since: dict[str, int] = {}  # how many it had made when it first saw each path
        self._versions: dict[str, str] = {}
        self._listings: dict[str, set[str]] = {}
        self._targets: dict[str, str] = {}  # where each path, as it was spelt, first led

    def leads_as_before(self, spelt: str, target: str) -> bool:
        return self._targets.setdefault(spelt, target) == target

    def saw_kind(self, path: str, kind: disk.Kind) -> None:
        self._since.setdefault(path, len(self._calls))
        if kind == "missing":
            self._versions.setdefault(path, disk.MISSING)
        elif kind in ("file", "read-only file"):
            self._versions.setdefault(path, _UNREAD)

    def saw_version(self, path: str, version: str) -> None:
        """The first counts: a later write may rest on it, whatever was read in between."""
        if self._versions.get(path, _UNREAD) == _UNREAD:
            self._versions[path] = version

    def saw_names(self, path: str, names: list[str]) -> None:
        self._listings.setdefault(path, {folded(name.rstrip("/")) for name in names})

    def forget_if_written(self, path: str, scope: Scope) -> None:
        """By a reversible tool of the transaction's own, such as a formatter, or by its undo."""
        if (since := self._since.get(path)) is None:
            return
        for call in self._calls:
            if call.request.kind == "reversible" and overlaps(scope, call.request.scopes):
                undone = call.entry is not None and call.entry.state == "undone"
                if undone or call.number > since:
                    self._versions.pop(path, None)
                    self._since.pop(path, None)

    def expected(self, path: str, present: str) -> str:
        """The version that a change of this file rests on."""
        if (seen := self._versions.get(path)) is None:
            return disk.MISSING if self._was_absent(Path(path)) else present
        return present if seen == _UNREAD and present != disk.MISSING else seen

    def _was_absent(self, path: Path) -> bool:
        for inner in (path, *path.parents)[:-1]:
            names = self._listings.get(str(inner.parent))
            if names is not None and folded(inner.name) not in names:
                return True
            if self._versions.get(str(inner)) == disk.MISSING:
                return True
        return False
