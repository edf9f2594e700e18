"""One session of the sandbox, driven a step at a time under the budget.

It starts with `prelude.monty`, and with `library.monty` if the code needs what that adds. The host
lends the latter Python's classes of characters, and its dates.
"""

import contextlib
import datetime
import functools
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from importlib import resources
from typing import Any

import pydantic_monty as monty

from hitherto.holes import library
from hitherto.holes.budget import Meter
from hitherto.holes.helpers import watchdog
from hitherto.holes.sandbox.translation import SUMS_PLAINLY
from hitherto.holes.scopes.types import DEEPEST
from hitherto_spec.errors import HithertoError

_LONGEST = 10_000  # characters in a format or a date, since nothing interrupts the host
_CLASSES = {cls.__name__: cls for cls in (datetime.date, datetime.datetime, datetime.time)}


def constants() -> str:
    is_utc, has_inside = time.tzname == ("UTC", "UTC"), bool(re.match(r"\B", ""))
    return f"_IS_UTC, _EMPTY_HAS_AN_INSIDE, _RANGES = {is_utc}, {has_inside}, {_ranges()}"


@functools.cache
def _ranges() -> str:
    r"""For `\w` and its like, what to write between brackets: by `re.ASCII`, and by letter."""
    everything = "".join(map(chr, range(sys.maxunicode + 1)))

    def spelt(code: int) -> str:
        return chr(code) if code > 127 else rf"\x{code:02x}"

    def listed(letter: str, flags: int) -> str:
        runs = (run.span() for run in re.finditer(rf"\{letter}+", everything, flags))
        return "".join(f"{spelt(start)}-{spelt(end - 1)}" for start, end in runs)

    return repr({bool(f): {c: listed(c, f) for c in "dDsSwW"} for f in (0, re.ASCII)})


def answer(name: str, owner: Any, args: list[Any], kwargs: dict[str, Any]) -> list[Any]:
    """Calls a method that has no effect. `owner` is a date or a time, or the name of its class."""
    try:
        if name not in library.BORROWED:
            raise AttributeError(name)
        if any(type(given) is str and len(given) > _LONGEST for given in (*args, *kwargs.values())):
            raise OverflowError(f"the text has over {_LONGEST:,} characters")
        method = getattr(_CLASSES[owner] if type(owner) is str else owner, name)
        return ["return", method(*args, **kwargs)]
    except Exception as error:
        names = (cls.__name__ for cls in type(error).__mro__)
        text = str(error).encode(errors="replace").decode()
        return ["raise", next(n for n in names if n in library.NATIVE_ERRORS), [], [text]]


CODE_FILE = "<python-input-1>"  # the prelude is the first feed

_MOST_WORKERS = 2048  # a hole keeps its worker while those in it run, so few would deadlock
_PATIENCE = 60.0  # seconds to wait for one
_PRELUDE_MEMORY = 1 << 20
_pools: list[monty.Monty] = []
_lock = threading.Lock()

Step = monty.SyncSnapshot


def is_out_of_memory(error: monty.MontyError) -> bool:
    raised = error.display("type-msg") if isinstance(error, monty.MontyRuntimeError) else ""
    return bool(re.match("MemoryError: .*memory limit", raised))


def _pool() -> monty.Monty:
    watchdog.claim()
    with _lock:
        if not _pools:
            try:
                pool = monty.Monty(max_processes=_MOST_WORKERS, checkout_timeout=_PATIENCE)
                _pools.append(pool.__enter__())
            except (OSError, RuntimeError, monty.MontyError) as error:
                raise HithertoError(f"cannot start the sandbox: {error}") from None
            watchdog.at_exit(lambda: _pools.pop().__exit__(None, None, None))
        return _pools[0]


def prelude(with_library: bool) -> str:
    return f"{_prelude(True)}\n{constants()}" if with_library else _prelude(False)


@functools.cache
def _prelude(with_library: bool) -> str:
    errors = ", ".join(f"{name!r}: {name}" for name in sorted(library.NATIVE_ERRORS))
    files = ["prelude.monty", *["library.monty"] * with_library]
    text = "\n".join(resources.files(__package__).joinpath(f).read_text("utf-8") for f in files)
    return (
        f"{text}\n_DEEPEST, _SUMS_PLAINLY, _NATIVE_ERRORS = {DEEPEST}, {SUMS_PLAINLY}, {{{errors}}}"
    )


class Sandbox:
    """Nothing is mounted, and no request of the operating system is ever answered."""

    watch: watchdog.Watch

    def __init__(
        self, session: monty.MontySession, meter: Meter, check: Callable[[], object]
    ) -> None:
        self.session = session
        self._meter, self._check = meter, check
        self._lock = threading.Lock()
        self._since: float | None = None  # when its time was last charged, if it is running

    def step(self, work: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Raises what stopped it, or the sandbox's own error."""
        self._since = time.monotonic()
        try:
            return work(*args, **kwargs)
        finally:
            try:
                self.tick(pausing=True)
            finally:
                if self.watch.reason is not None:
                    raise self.watch.reason

    def tick(self, pausing: bool = False) -> None:
        with self._lock:
            since, now = self._since, time.monotonic()
            if since is None:
                return
            self._since = None if pausing else now
        self._meter.spend("code_seconds", now - since)
        self._check()


@contextlib.contextmanager
def sandbox(meter: Meter, memory: int, check: Callable[[], object]) -> Iterator[Sandbox]:
    """`check` raises when the code must stop for a reason that the meter does not know."""
    with contextlib.ExitStack() as stack:
        session = _pool().checkout(
            limits={
                # The meter is what stops it. This is for a worker whose watch has failed.
                "max_feed_duration_secs": min(meter.budget.code_seconds + 1, 1e9),
                "max_memory": memory + _PRELUDE_MEMORY,
                "max_suspensions": 1 << 40,
            },
            assert_message_annotations=False,
            os_policy={"datetime": "call_host", "sleep": "call_host", "random_start": "call_host"},
        )
        try:
            stack.enter_context(session)
        except (OSError, RuntimeError, monty.MontyError) as error:
            raise HithertoError(f"cannot start a worker for the sandbox: {error}") from None
        assert session.worker_pid is not None
        box = Sandbox(session, meter, check)
        box.watch = stack.enter_context(watchdog.watching(session.worker_pid, box.tick))
        yield box
