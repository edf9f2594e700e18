"""What one transaction has seen of the disk. It may change a file only if that still holds."""

from pathlib import PurePosixPath

from hitherto.settlement.core.state import overlaps
from hitherto.settlement.files import disk
from hitherto.settlement.files.paths import folded
from hitherto.settlement.live import Effect
from hitherto_spec.settlement.messages import Scope

_UNREAD = "a file"  # which is no file's version


class Sightings:
    def __init__(self, calls: list[Effect]) -> None:
        self._calls = calls  # the transaction's, as they come
        self._since: dict[str, int] = {}  # how many it had made when it first saw each path
        self._versions: dict[str, str] = {}
        self._listings: dict[str, set[str]] = {}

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
            return disk.MISSING if self._was_absent(PurePosixPath(path)) else present
        return present if seen == _UNREAD and present != disk.MISSING else seen

    def _was_absent(self, path: PurePosixPath) -> bool:
        for inner in (path, *path.parents)[:-1]:
            names = self._listings.get(str(inner.parent))
            if names is not None and folded(inner.name) not in names:
                return True
            if self._versions.get(str(inner)) == disk.MISSING:
                return True
        return False
