"""A session's files, which parallel processes share and any of them may be killed over.

    lock     held while `state` is read and replaced. It is empty until there is a state
    state    replaced whole, by a rename
    *.event  what has happened and is not yet in `state`

An event is written before anything that could fail, and needs no lock. So an answer outlives a
broken guard file or a busy lock, and the next process takes it in. The state names the events that
it has, and holds the record's next lines, so that neither is taken twice after a kill.
"""

import contextlib
import hashlib
import os
import re
import time
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from hitherto.guards import envelope
from hitherto.guards.errors import StampError
from hitherto.integrations.hook.protocol import Event
from hitherto.integrations.hook.session import Session
from hitherto_spec.errors import HithertoError

_T = TypeVar("_T")
_FORMAT = envelope.Format("hook's state", "hh", "1")
_POLL_SECONDS = 0.005


class Letter(msgspec.Struct, forbid_unknown_fields=True):
    event: Event
    time: float
    context: Any


class State(msgspec.Struct, forbid_unknown_fields=True):
    session: Session
    letters: list[str] = []  # the names of those that `session` has heard
    lines: str = ""  # the record's latest, in ASCII
    offset: int = 0  # where they belong in it


def default_folder() -> Path:
    """Outside any project, where an agent does not write without asking."""
    base = os.environ.get("XDG_STATE_HOME", "")
    return (Path(base) if os.path.isabs(base) else Path.home() / ".local/state") / "hitherto/hook"


class Store:
    def __init__(self, root: Path, guards: Path, session: str, records: Path | None) -> None:
        # Two guard files may watch one session, and an id need not be fit for a file's name.
        key = hashlib.sha256(os.fsencode(guards) + b"\0" + session.encode(errors="surrogatepass"))
        name = f"{re.sub(r'[^A-Za-z0-9-]', '_', session[:64])}.{key.hexdigest()[:16]}"
        self._session, self._folder = session, root / name
        self._record = None if records is None else records / f"{name}.jsonl"
        for folder in (root, self._folder):
            folder.mkdir(0o700, parents=True, exist_ok=True)

    def post(self, letter: Letter) -> Path:
        path = self._folder / f"{time.time_ns():020}-{os.urandom(6).hex()}.event"
        _replace(path, letter)
        return path

    @contextlib.contextmanager
    def locked(self, seconds: float) -> Iterator[None]:
        """The system lets go of it when a process dies."""
        import fcntl  # where there is none, this is a failure like any other, and blocks

        deadline = time.monotonic() + seconds
        with open(self._folder / "lock", "ab", opener=_private) as lock:
            while True:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                if time.monotonic() >= deadline:
                    message = f"another process has held this lock for {seconds:g} seconds"
                    raise HithertoError(message, hint="try again", file=lock.name)
                time.sleep(_POLL_SECONDS)
            yield

    def load(self) -> tuple[State, list[Letter]]:
        """With the letters that it has not heard, oldest first. It names them as heard."""
        path = self._folder / "state"
        is_new = not path.exists() and not (self._folder / "lock").stat().st_size
        state = State(Session(self._session)) if is_new else self._read(path, State)
        self._finish(state)
        letters, state.letters = [], []
        for path in sorted(self._folder.glob("*.event")):
            letters.append(self._read(path, Letter))
            state.letters.append(path.name)
        return state, letters

    def save(self, state: State, lines: str) -> None:
        state.lines = "" if self._record is None else lines
        if state.lines:
            with self._opened_record() as descriptor:
                state.offset = os.fstat(descriptor).st_size
        _replace(self._folder / "state", state)
        os.truncate(self._folder / "lock", 1)
        self._finish(state)

    def _finish(self, state: State) -> None:
        """What follows a save. A process that was killed may have done any part of it."""
        for name in state.letters:
            (self._folder / name).unlink(missing_ok=True)
        if state.lines and self._record is not None:
            with self._opened_record() as descriptor, open(descriptor, "ab", closefd=False) as file:
                if (written := os.fstat(descriptor).st_size - state.offset) >= 0:
                    file.write(state.lines[written:].encode("ascii"))

    @contextlib.contextmanager
    def _opened_record(self) -> Iterator[int]:
        assert self._record is not None
        self._record.parent.mkdir(0o700, parents=True, exist_ok=True)
        with open(self._record, "ab", opener=_private) as file:
            yield file.fileno()

    def _read(self, path: Path, shape: type[_T]) -> _T:
        try:
            return msgspec.convert(envelope.unseal(_FORMAT, path.read_text("latin-1")), shape)
        except FileNotFoundError:
            cause = "this file is gone"
        except StampError as error:
            cause = error.message
        except msgspec.ValidationError:
            cause = envelope.damaged(_FORMAT).message
        raise HithertoError(cause, hint="start a new session", file=str(path))


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _replace(path: Path, content: msgspec.Struct) -> None:
    text = envelope.seal(_FORMAT, msgspec.to_builtins(content, builtin_types=(Decimal,)))
    with open(draft := path.with_suffix(".draft"), "w", encoding="ascii", opener=_private) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
