"""The owner's end of the mypy process. One serves all threads, a check at a time."""

import json
import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hitherto import processes
from hitherto.holes import library
from hitherto.holes.helpers import watchdog
from hitherto_spec.errors import HithertoError

LONGEST_CHECK = 30.0  # seconds
_LONGEST_START = 300.0
_CHECKS_A_PROCESS = 5000  # mypy's caches only grow
_FOR_STUBS = ("collections.abc", "dataclasses", "enum", "typing")


class GaveUp(Exception):
    """mypy took too long over some code, or died of it."""


class MypyClient:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: processes.Child | None = None
        self._checks = 0

    def check(self, stubs: str, code: str, tick: Callable[[], object]) -> dict[str, Any]:
        """What `mypy_server` replies. `tick` raises if the caller can wait no longer."""
        watchdog.claim()
        while not self._lock.acquire(timeout=0.1):
            tick()
        try:
            spent = self._checks >= _CHECKS_A_PROCESS
            if self._process is None or not self._process.is_running or spent:
                self._start()
            self._checks += 1
            # Only the limit kills it: other holes need it too, and it is slow to start.
            return self._ask([{"stubs": stubs, "code": code}], LONGEST_CHECK)
        finally:
            self._lock.release()

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.close()

    def _start(self) -> None:
        self.close()
        command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("mypy_server.py"))]
        try:
            self._process = processes.Child(command, stdin=processes.PIPE, stdout=processes.PIPE)
        except OSError as error:
            raise HithertoError(f"cannot start a helper process: {error.strerror}") from None
        self._checks = 0
        path = [os.path.abspath(entry) for entry in sys.path]
        modules = [*library.MODULES, *_FOR_STUBS]
        try:
            self._ask([path, modules, {"stubs": "", "code": ""}], _LONGEST_START)
        except GaveUp:
            hint = "install the `holes` extra again, which names a version of mypy that works"
            raise HithertoError("the type checker did not start", hint=hint) from None

    def _ask(self, lines: list[object], seconds: float) -> dict[str, Any]:
        process, deadline = self._process, time.monotonic() + seconds
        assert process is not None
        assert process.stdin is not None
        assert process.stdout is not None

        def tick() -> None:
            if time.monotonic() > deadline:
                raise GaveUp

        try:
            with watchdog.watching(process.pid, tick):
                process.stdin.write("".join(f"{json.dumps(line)}\n" for line in lines).encode())
                process.stdin.flush()
                reply: dict[str, Any] = json.loads(process.stdout.readline())
        except BaseException as error:
            self.close()  # or its reply would be taken for the next one's
            if isinstance(error, OSError | ValueError):
                raise GaveUp from None
            raise
        return reply


mypy_client = MypyClient()
watchdog.at_exit(mypy_client.close)
