"""An implementation's process, which can neither hang nor flood the one that asks."""

import contextlib
import queue
import threading
import time
from collections.abc import Sequence
from typing import IO

from hitherto import processes
from hitherto_spec import limits
from hitherto_spec.text import clip

_LEAVING_SECONDS = 2.0
_POLL_SECONDS = 0.25


class Fault(Exception):
    """The process gave no line. It is of no more use."""

    def __init__(self, message: str, *, hung: bool = False) -> None:
        super().__init__(message)
        self.hung = hung


class Process:
    def __init__(self, command: Sequence[str]) -> None:
        """Raises OSError."""
        pipe = processes.PIPE
        self._child = processes.Child(command, stdin=pipe, stdout=pipe, stderr="tail")
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        # The thread closes the pipes, since closing one that is being read would block.
        streams = (self._child.stdin, self._child.stdout)
        threading.Thread(target=self._converse, args=streams, daemon=True).start()

    def exchange(self, line: str, seconds: float) -> str:
        self._requests.put(line.encode() + b"\n")
        if (reply := self._await_reply(time.monotonic() + seconds)) is None:
            what = f"it did not reply in {seconds:g} seconds (does it flush each line?)"
            raise Fault(self._ended(what), hung=True)
        if len(reply) > limits.TRACE_LINE_BYTES:
            raise Fault(self._ended("it wrote more than 16 MB without ending a reply"))
        if not reply:
            raise Fault(self._ended(self._departure()))
        try:
            return reply.decode()
        except UnicodeDecodeError:
            raise Fault(self._ended("its reply is not UTF-8")) from None

    def close(self) -> bool:
        """Closes its input, and says whether it then exited by itself."""
        self._requests.put(None)
        try:
            return self._child.wait(_LEAVING_SECONDS) is not None
        finally:
            self.kill()

    def kill(self) -> None:
        self._requests.put(None)
        self._child.stop()

    def _await_reply(self, deadline: float) -> bytes | None:
        while (left := deadline - time.monotonic()) > 0:
            try:
                return self._replies.get(timeout=min(left, _POLL_SECONDS))
            except queue.Empty:
                if not self._child.is_running:
                    self.kill()  # what it started may be keeping its output open
        return None

    def _departure(self) -> str:
        if (status := self._child.wait(_LEAVING_SECONDS)) is None:
            return "it closed its input or output"
        return (
            f"it was killed by signal {-status}"
            if status < 0
            else f"it exited with status {status}"
        )

    def _ended(self, what: str) -> str:
        self.kill()
        lines = self._child.last_errors()
        return "\n".join([what, *(f"stderr: {clip(line, 200)}" for line in lines[-25:])])

    def _converse(self, stdin: IO[bytes], stdout: IO[bytes]) -> None:
        with contextlib.suppress(OSError), stdout, stdin:
            while (request := self._requests.get()) is not None:
                stdin.write(request)
                stdin.flush()
                self._replies.put(_next_line(stdout))
        self._replies.put(b"")


def _next_line(stdout: IO[bytes]) -> bytes:
    """The next line that is not blank; empty at the end; over the limit in a flood."""
    room = limits.TRACE_LINE_BYTES + 1
    while (line := stdout.readline(room)).isspace() and len(line) < room:
        pass
    return line
