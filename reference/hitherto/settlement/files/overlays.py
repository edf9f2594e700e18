"""What each read would give after a write or a delete that is still queued."""

import os
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from hitherto.settlement.calls import Call
from hitherto.settlement.files import disk
from hitherto.settlement.files.paths import folded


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
