"""Child processes. All of Hitherto starts them here, so that none is left behind.

A child leads a session, and so a process group, of its own. Ctrl-C then reaches only the parent,
which stops its children in the order that it wants, and one signal to the group also ends whatever
a wrapper script has started. The group is killed as soon as its leader is seen to have ended, and
is never signalled after that, since its number may then be another's.

A parent that is killed can stop nothing. So its first child comes with a *reaper*: a small process
that is told of each group through a pipe, and kills those that are left when the pipe closes, as
it does however the parent ends. Linux's PR_SET_PDEATHSIG would not do: it follows the thread that
started the child, it does not reach grandchildren, and setting it rules out the quick `vfork`.
"""

import atexit
import contextlib
import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, Literal, Self

if TYPE_CHECKING:
    import asyncio

PIPE: Final = subprocess.PIPE
DEVNULL: Final = subprocess.DEVNULL
STDOUT: Final = subprocess.STDOUT
KILL: Final[int] = getattr(signal, "SIGKILL", signal.SIGTERM)

Command = Sequence[str | os.PathLike[str]]

_TAIL_BYTES = 4000
_DRAIN_SECONDS = 2.0  # a process that has left the group may keep standard error open
_POLL_SECONDS = 0.02

# Each line is a target of `os.kill` and the signal that ends it, or 0 to forget it. An empty
# line ends it, like the end of its input.
_REAPER = """
import os, signal, sys
signal.signal(signal.SIGTERM, signal.SIG_IGN)
targets = {}
while line := sys.stdin.buffer.readline().strip():
    target, number = map(int, line.split())
    targets[target] = number
    if not number:
        del targets[target]
for target, number in targets.items():
    try:
        os.kill(target, number)
    except OSError:
        pass
"""


class _Reaper:
    """This process's end of the reaper. A fork has none until it starts a child itself."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # a finalizer may close a child at any point
        self._targets: dict[int, int] = {}
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Unless it is running. One that somebody has killed is replaced."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self.close()
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", "-c", _REAPER],
                    bufsize=0,
                    stdin=PIPE,
                    stdout=DEVNULL,
                    stderr=DEVNULL,
                    start_new_session=True,
                )
                for target, number in list(self._targets.items()):
                    self._tell(target, number)

    def add(self, target: int, number: int) -> None:
        with self._lock:
            self._targets[target] = number
            self._tell(target, number)

    def remove(self, target: int) -> None:
        with self._lock:
            if self._targets.pop(target, 0):
                self._tell(target, 0)

    def close(self) -> None:
        """It kills what is left, and ends."""
        with self._lock:
            process, self._process = self._process, None
            if process is not None:
                process.communicate(b"\n" if process.poll() is None else None)

    def before_fork(self) -> None:
        self._lock.acquire()

    def after_fork_in_parent(self) -> None:
        self._lock.release()

    def after_fork_in_child(self) -> None:
        """The pipe must close when the parent ends, though the fork lives on."""
        process, self._process = self._process, None
        self._lock, self._targets = threading.RLock(), {}
        if process is not None:
            process.__exit__(None, None, None)  # it is not the fork's child, so this does not wait

    def _tell(self, target: int, number: int) -> None:
        if self._process is not None and self._process.stdin is not None:
            with contextlib.suppress(OSError):  # it was killed, and its successor is told
                self._process.stdin.write(b"%d %d\n" % (target, number))


_reaper = _Reaper()
atexit.register(_reaper.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_reaper.before_fork,
        after_in_parent=_reaper.after_fork_in_parent,
        after_in_child=_reaper.after_fork_in_child,
    )


class _Group:
    """A child and all that it starts. Windows has no groups, so there it is the child alone."""

    def __init__(self, leader: int, orphan_signal: int = KILL) -> None:
        self._target = -leader if os.name == "posix" else leader
        self._parent: int | None = os.getpid()  # None once it has ended
        _reaper.add(self._target, orphan_signal)

    def signal(self, number: int) -> None:
        if self._parent == os.getpid():
            with contextlib.suppress(OSError):
                os.kill(self._target, number)

    def end(self) -> None:
        if self._parent is not None:
            self.signal(KILL)
            self._parent = None
            _reaper.remove(self._target)


class Child:
    """A running program. `close`, or the end of its block, kills it. Raises OSError.

    The streams and `options` are as for `subprocess.Popen`. Standard error may also be "tail", to
    keep its end, or a log file to add to; either serves `last_errors`. It is killed after
    `seconds`. It gets `orphan_signal` if this process ends first.
    """

    def __init__(
        self,
        command: Command,
        *,
        stdin: int = DEVNULL,
        stdout: int | None = DEVNULL,
        stderr: int | Path | Literal["tail"] = DEVNULL,
        seconds: float | None = None,
        orphan_signal: int = KILL,
        **options: Any,
    ) -> None:
        _reaper.start()
        self._log = stderr if isinstance(stderr, Path) else None
        with contextlib.nullcontext() if self._log is None else self._log.open("ab") as log:
            self._process: subprocess.Popen[bytes] = subprocess.Popen(
                command,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr if isinstance(stderr, int) else log or PIPE,
                start_new_session=True,
                **options,
            )
            self.pid = self._process.pid
            self._group = _Group(self.pid, orphan_signal)
        self.stdin, self.stdout = self._process.stdin, self._process.stdout
        self.stderr = self._process.stderr if stderr == PIPE else None
        self._tail = b""
        self._drain = self._deadline = None
        if stderr == "tail":
            self._drain = threading.Thread(target=self._keep_tail, daemon=True)
            self._drain.start()
        if seconds is not None:
            self._deadline = threading.Timer(seconds, self.kill)
            self._deadline.daemon = True
            self._deadline.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_running(self) -> bool:
        return self.wait(0) is None

    def wait(self, seconds: float | None = None) -> int | None:
        """Its exit status, which is minus the signal that killed it, or None if it still runs."""
        try:
            status = self._process.poll() if seconds == 0 else self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        if status is not None:
            self._group.end()
            if self._deadline is not None:
                self._deadline.cancel()
        return status

    def await_ready(self, is_ready: Callable[[], bool], seconds: float = math.inf) -> bool:
        """False if it ends first or takes too long. Unless it is ready, it is then gone."""
        deadline, ready = time.monotonic() + seconds, False
        try:
            while not (ready := is_ready()) and self.is_running and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
        finally:
            if not ready:
                self.stop()
        return ready

    def signal(self, number: int) -> None:
        """To the child alone, which knows how to stop what it has started."""
        self._process.send_signal(number)
        self.wait(0)

    def kill(self) -> None:
        """Any thread may call it. It does not wait."""
        self._group.signal(KILL)

    def stop(self, number: int | None = None, seconds: float = 0) -> None:
        """Gives it that signal and that long to end by itself, then kills it and waits."""
        try:
            if number is not None:
                self.signal(number)
                self.wait(seconds)
        finally:
            self.kill()
            self.wait()

    def close(self) -> None:
        """Also closes its pipes, which blocks while another thread is using one."""
        self.stop()
        for pipe in filter(None, (self.stdin, self.stdout, self.stderr)):
            with contextlib.suppress(OSError):
                pipe.close()

    def last_errors(self) -> list[str]:
        """The last lines of its standard error that are not blank, once it has ended."""
        if self._drain is not None:
            self._drain.join(_DRAIN_SECONDS)
        tail = self._tail if self._log is None else self._log.read_bytes()[-_TAIL_BYTES:]
        return [line for line in tail.decode(errors="replace").splitlines() if line.strip()]

    def _keep_tail(self) -> None:
        assert self._process.stderr is not None
        with self._process.stderr as stderr:
            while chunk := os.read(stderr.fileno(), 1 << 16):
                self._tail = (self._tail + chunk)[-_TAIL_BYTES:]


def run(command: Command, **options: Any) -> tuple[bool, str]:
    """Whether it succeeded, and all that it printed. The options are those of `Child`."""
    with Child(command, stdout=PIPE, stderr=STDOUT, **options) as child:
        assert child.stdout is not None
        output = child.stdout.read()
        return child.wait() == 0, output.decode(errors="replace")


class ReadinessPipe:
    """A child says that it is ready by writing anything to the descriptor `fd`.

    Close this only when the child has ended, or its write would fail.
    """

    def __init__(self) -> None:
        self._reading, self.fd = os.pipe()
        os.set_blocking(self._reading, False)
        self._written = False

    def is_written(self) -> bool:
        with contextlib.suppress(BlockingIOError):
            self._written = self._written or bool(os.read(self._reading, 1))
        return self._written

    def close(self) -> None:
        for fd in (self._reading, self.fd):
            os.close(fd)


@contextlib.asynccontextmanager
async def piped(
    command: Command, *, grace: float, **options: Any
) -> AsyncIterator["tuple[asyncio.StreamReader, asyncio.StreamWriter]"]:
    """For asyncio: a child's standard output and input. Raises OSError.

    The end of the block closes its input, then sends its group SIGTERM, then SIGKILL, and gives it
    `grace` seconds after each.
    """
    import asyncio  # slow to load, and a command that starts a solver does without it

    _reaper.start()
    child = await asyncio.create_subprocess_exec(
        *command, stdin=PIPE, stdout=PIPE, start_new_session=True, **options
    )
    group = _Group(child.pid)
    assert child.stdin is not None
    assert child.stdout is not None
    try:
        yield child.stdout, child.stdin
    finally:
        try:
            child.stdin.close()
            for number in (signal.SIGTERM, KILL, KILL):
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(child.wait(), grace)
                    break
                group.signal(number)
        finally:
            group.end()


@contextlib.contextmanager
def adopted(pid: int) -> Iterator[None]:
    """Within the block, a process that a library has started also dies with this one."""
    _reaper.start()
    _reaper.add(pid, KILL)
    try:
        yield
    finally:
        _reaper.remove(pid)
