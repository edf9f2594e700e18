"""`FileTools`: reading and changing text files under one folder, in transactions."""

import contextlib
import errno
import os
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from types import EllipsisType
from typing import Any, NoReturn

from hitherto.settlement.errors import Aborted, Misuse
from hitherto.settlement.files import disk, paths
from hitherto.settlement.files.paths import PathLike, os_error
from hitherto.settlement.files.views import Look, Overlays, Sightings
from hitherto.settlement.ledgers import addresses
from hitherto.settlement.ledgers.rows import Ledger
from hitherto.settlement.ledgers.sqlite import SqliteLedger
from hitherto.settlement.runtime import transactions
from hitherto.settlement.runtime.context import TransactionContext
from hitherto.settlement.runtime.definitions import Call, GuardView, ToolDefinition
from hitherto.settlement.runtime.drivers import BlockingDriver, complete
from hitherto.settlement.runtime.tools import buffered, definitions, reads
from hitherto.settlement.runtime.transactions import Transaction
from hitherto_spec.text import printable

_LEFT_ALONE = (disk.Changed, disk.CannotKeep)
_LABELS = ("exists", "read", "list_folder", "write", "delete")  # in the order of `__iter__`
_ABSENT = ("missing", "under a file")
_sightings: weakref.WeakKeyDictionary[TransactionContext, Sightings] = weakref.WeakKeyDictionary()


class _FileView(GuardView):
    """Guards know a file's tools by their methods' names, wherever the root is."""

    def __init__(self, label: str, root: str) -> None:
        self._label, self._root = label, root

    def label(self, tool: ToolDefinition, args: dict[str, Any]) -> str | None:
        return None if args.get("with_version") else self._label  # the look before a change

    def arguments(self, tool: ToolDefinition, args: dict[str, Any]) -> dict[str, Any]:
        return {name: args[name] for name in ("path", "text") if name in args} | {
            "root": self._root
        }

    def answer(
        self, args: dict[str, Any], value: Any, error: BaseException | None
    ) -> tuple[Any, bool, tuple[Any, ...]]:
        shown = value.kind not in _ABSENT if isinstance(value, Look) else value
        return super().answer(args, shown, error)


class FileTools:
    """UTF-8 files under the folder `root`. Changes are made when their transaction commits.

    Give the engine `tools=[*files]`, and call the methods. A path is taken from `root`, and one
    that leads out of it raises PermissionError.
    """

    def __init__(self, root: PathLike) -> None:
        self.root: Path = paths.resolved(root)
        disk.require(disk.kind_of(self.root), os.fspath(root), "folder")

        def name(verb: str) -> str:
            return f"{verb}@{printable(str(self.root))}"  # ledgers hold these: never change them

        def scope(path: str) -> tuple[str, ...]:
            """The methods resolve a path, and each tool checks it again before it acts."""
            if (given := PurePath(path)).anchor or ".." in given.parts:
                raise os_error(errno.EACCES, path, "Outside the root folder")
            return paths.scope_of(self.root / path)

        views = Overlays(self.root, name("write"), name("delete"))
        showing = views.showing
        self._look = reads(scope, overlay=showing(views.kind), name=name("stat"))(self._look_now)
        self._text = reads(scope, overlay=showing(views.text), name=name("read"))(self._text_now)
        self._names = reads(scope, overlay=showing(views.names), name=name("list"))(self._names_now)
        writes = buffered(scope, idempotent=True, not_done=_LEFT_ALONE, name=name("write"))
        deletes = buffered(scope, idempotent=True, not_done=_LEFT_ALONE, name=name("delete"))
        self._write, self._delete = writes(self._write_now), deletes(self._delete_now)
        for definition, label in zip(definitions(self).values(), _LABELS, strict=True):
            definition.check_ledger = self._check_ledger
            definition.view = _FileView(label, str(self.root))
        self._recovered: dict[Path, str] = {}  # the versions that calls of version 1 have written
        self._outside: weakref.WeakSet[Ledger] = weakref.WeakSet()  # ledgers that it does not hold

    def __iter__(self) -> Iterator[Callable[..., object]]:
        """The tools behind the methods, for an engine's `tools`."""
        return iter((self._look, self._text, self._names, self._write, self._delete))

    def __repr__(self) -> str:
        return f"FileTools({str(self.root)!r})"

    def read(self, path: PathLike) -> str:
        """The text of a file."""
        return self._text(self._confined(path))

    def exists(self, path: PathLike) -> bool:
        """Whether there is a file or a folder at this path."""
        return self._look(self._confined(path)).kind not in _ABSENT

    def list_folder(self, path: PathLike = ".") -> list[str]:
        """The names in a folder, sorted. Those of folders end with a slash."""
        return self._names(self._confined(path))

    def write(self, path: PathLike, text: str) -> None:
        """Make or replace a file, and make the folders above it."""
        with _one_step():
            self._queue_write(self._file(path), text)

    def append(self, path: PathLike, text: str) -> None:
        """Add text to the end of a file, which is made if need be."""
        file = self._file(path)
        with _one_step():
            try:
                before = self._text(file)
            except FileNotFoundError:
                before = ""
            self._queue_write(file, before + text)

    def edit(self, path: PathLike, old: str, new: str) -> None:
        """Replace the text `old`, which must occur exactly once in the file, with `new`."""
        if not old:
            raise ValueError("the text to replace is empty")
        file = self._file(path)
        with _one_step():
            before = self._text(file)
            if old not in before:
                raise ValueError(f"the text to replace is not in {file!r}")
            if before.find(old) != before.rfind(old):
                raise ValueError(f"the text to replace is in {file!r} more than once")
            self._queue_write(file, before.replace(old, new))

    def delete(self, path: PathLike) -> None:
        """Remove a file. Its folder stays."""
        file, spelt = self._file(path), self.root / path
        if (paths.resolved(spelt.parent) / spelt.name).is_symlink():
            # Removing it would change what later paths mean, and its target was not asked for.
            raise os_error(errno.EPERM, path, "A symbolic link cannot be deleted")
        with _one_step():
            look = self._look(file, with_version=True)
            disk.require(look.kind, file, "file", "read-only file")
            disk.require_room(self.root / file, file)
            self._queue(file, look, lambda expected: self._delete(file, expected))

    def _file(self, path: PathLike) -> str:
        file = self._confined(path)
        if os.path.basename(path) in ("", ".", ".."):
            raise os_error(errno.EISDIR, path)
        return file

    def _queue_write(self, file: str, text: str) -> None:
        if not isinstance(text, str):
            raise TypeError(f"a file's text is a str, not {type(text).__name__}")
        text.encode()
        # As a read, this also aborts the transaction if an earlier one changes the answer.
        look = self._look(file, with_version=True)
        disk.require(look.kind, file, "file", "missing")
        disk.require_room(self.root / file, file)
        if not look.queued:
            disk.require_keepable(self.root / file, file)
        self._queue(file, look, lambda expected: self._write(file, str.__str__(text), expected))

    def _queue(self, file: str, look: Look, change: Callable[[str], object]) -> None:
        if look.queued:  # the earlier call checks the disk, and this one follows from it
            change(look.version)
            return
        expected, transaction = (
            _seen().expected(str(self.root / file), look.version),
            Transaction.current(),
        )
        epoch = transaction.epoch

        def unchanged() -> bool:
            with contextlib.suppress(PermissionError):  # a link has been put in its way
                if disk.version_of(paths.pinned(self.root, file)) == expected:
                    return True
            _stale(epoch, file)

        change(expected)
        transaction.require(unchanged)

    def _check_ledger(self, ledger: Ledger) -> None:
        if addresses.is_address(ledger.name):
            raise Misuse(
                f"{self!r} cannot write with a shared ledger: a process that has lost its lease "
                "could still change a file, and another host has other files",
                hint="give its engine a ledger in a file, outside the root",
            )
        self._refuse_to_hold(ledger)

    def _refuse_to_hold(self, ledger: Ledger) -> None:
        if isinstance(ledger, SqliteLedger) and paths.holds(self.root, ledger._real_path):
            raise Misuse(
                f"the ledger is inside the root of {self!r}, which could read or destroy it",
                hint="move the ledger out of that folder, or give a narrower root",
                file=ledger.name,
            )
        self._outside.add(ledger)

    def _confined(self, path: PathLike) -> str:
        """A link that is pointed elsewhere after a read makes that read stale, as an edit does."""
        file = paths.confined(self.root, path)
        if transactions.current.get() is None:
            return file  # the tool says that it is outside a transaction
        if not _seen().leads_as_before(str(self.root / path), str(self.root / file)):
            with _one_step():
                epoch = Transaction.current().epoch
                Transaction.current().require(lambda: _stale(epoch, os.fspath(path)))
        return file

    def _kind_now(self, path: str) -> disk.Kind:
        """Every read begins here, and an engine need not have been given the tools that read."""
        if (ledger := _block().manager.ledger) not in self._outside:
            self._refuse_to_hold(ledger)
        place = paths.pinned(self.root, path)
        kind = disk.kind_of(place)
        if kind in ("file", "read-only file") and _is_linked_to(ledger, place):
            raise os_error(errno.EACCES, path, "A hard link to the ledger")
        return kind

    def _look_now(self, path: str, with_version: bool = False) -> Look:
        kind = self._kind_now(path)
        if with_version:
            return Look(kind, disk.version_of(self.root / path))
        _seen().saw_kind(str(self.root / path), kind)
        return Look(kind)

    def _text_now(self, path: str) -> str:
        kind, seen = self._kind_now(path), _seen()
        seen.forget_if_written(str(self.root / path), paths.scope_of(self.root / path))
        seen.saw_kind(str(self.root / path), kind)
        disk.require(kind, path, "file", "read-only file")
        content = (self.root / path).read_bytes()
        seen.saw_version(str(self.root / path), disk.version_of_content(content))
        return content.decode()

    def _names_now(self, path: str) -> list[str]:
        kind, seen = self._kind_now(path), _seen()
        seen.saw_kind(str(self.root / path), kind)
        disk.require(kind, path, "folder")
        names = disk.names_in(self.root / path)
        seen.saw_names(str(self.root / path), names)
        return names

    def _write_now(self, path: str, text: str, expected: str | EllipsisType = ...) -> None:
        place, key = paths.pinned(self.root, path), Call.current().key
        disk.replace(self.root, place, text.encode(), key, self._expected(place, expected))
        if expected is ...:
            self._recovered[place] = disk.version_of_content(text.encode())

    def _delete_now(self, path: str, expected: str | EllipsisType = ...) -> None:
        place, key = paths.pinned(self.root, path), Call.current().key
        disk.remove(self.root, place, key, self._expected(place, expected))

    def _expected(self, place: Path, given: str | EllipsisType) -> str:
        """A call in a ledger of version 1 names no version, so only a file's age shows a change."""
        if given is not ...:
            return given
        with contextlib.suppress(OSError):
            if place.lstat().st_mtime > (Call.current()._made_by or 0):
                return self._recovered.get(place, "an older one")
        return disk.version_of(place)


def _block() -> transactions.BlockContext:
    block = transactions.current.get()
    assert block is not None  # a tool has been called in it
    return block


def _seen() -> Sightings:
    ctx = _block().ctx
    return _sightings.get(ctx) or _sightings.setdefault(ctx, Sightings(ctx.calls))


def _stale(epoch: int, path: str) -> NoReturn:
    """From a gate, this aborts its transaction as a write by an earlier one would."""
    message = f"transaction {epoch} aborted (stale): {path!r} has changed since it was read"
    raise Aborted(message, reason="stale", hint="`engine.run` retries this")


def _is_linked_to(ledger: Ledger, place: Path) -> bool:
    if not isinstance(ledger, SqliteLedger) or place.stat().st_nlink == 1:
        return False
    own = [ledger._real_path + suffix for suffix in ("", "-wal", "-shm")]
    return any(os.path.exists(name) and place.samefile(name) for name in own)


@contextlib.contextmanager
def _one_step() -> Iterator[None]:
    """A savepoint, since those take turns: no parallel call comes between a read and its write.

    Unlike `engine.transaction()`, it never begins a new transaction when the caller's has ended.
    """
    if (parent := transactions.current.get()) is None:
        yield  # the first tool says that it is outside a transaction
        return
    block = transactions.BlockContext(parent.manager, parent.ctx, parent)
    transactions.current.set(block)
    try:
        yield
    finally:
        transactions.current.set(parent)
        # The write comes last, so an error leaves nothing to roll back.
        outcome = complete(transactions.leave_savepoint(block, BlockingDriver(), None))
    if outcome is not None:
        raise outcome
