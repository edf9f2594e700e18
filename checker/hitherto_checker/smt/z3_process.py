"""Z3 in a process of its own. Killing it always works, whatever Z3 is doing."""

import functools
import math
import shutil
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from fractions import Fraction
from importlib import metadata
from pathlib import Path
from typing import Literal

from hitherto import processes
from hitherto_checker.smt import replies
from hitherto_spec.errors import HithertoError

Outcome = Literal["sat", "unsat", "unknown"]

_END = "end-of-reply"
_MEMORY_MEGABYTES = 4096
_LONGEST_RUN = 10**6  # seconds; Z3 counts its own time limit in 32-bit milliseconds


class Stopped(Exception):
    """Z3 was stopped, or it died."""


class Refused(Exception):
    """Z3 answered a command with an error."""


@functools.cache
def _program() -> str:
    with suppress(metadata.PackageNotFoundError):
        for file in metadata.files("z3-solver") or ():
            if file.name in ("z3", "z3.exe") and Path(str(file.locate())).is_file():
                return str(file.locate())
    if found := shutil.which("z3"):
        return found
    raise HithertoError("the z3 program was not found", hint="install z3-solver, or put z3 on PATH")


def _limits(effort: int, milliseconds: int) -> str:
    return f"(set-option :rlimit {effort}) (set-option :timeout {milliseconds or 2**32 - 1})"


class Z3:
    """Starts at the first command. One thread gives commands, and any thread may `stop` it."""

    def __init__(self, deadline: float, effort: int = 0) -> None:
        """An `effort` bounds Z3's steps in each query that has no bound of its own."""
        self._effort = effort
        self._path = _program()
        self._deadline = deadline
        self._process: processes.Child | None = None
        self._lock = threading.Lock()
        self._stopped = False

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            if self._process is not None:
                self._process.kill()

    def close(self) -> None:
        self.stop()
        if self._process is not None:
            self._process.close()

    def poll(self) -> None:
        """Raise Stopped if it is time to. Long work in Python calls this."""
        if self._stopped or time.monotonic() > self._deadline:
            raise Stopped

    def send(self, commands: str) -> str:
        process = self._started()
        assert process.stdin is not None
        assert process.stdout is not None
        lines = []
        try:
            process.stdin.write(f'{commands}\n(echo "{_END}")\n'.encode())
            process.stdin.flush()
            while (line := process.stdout.readline().decode()).strip() != _END:
                if not line:
                    raise Stopped
                lines.append(line)
        except OSError:
            raise Stopped from None
        if errors := [line for line in lines if line.startswith("(error")]:
            raise Refused(errors[0].strip())
        return "".join(lines).strip().replace("\r\n", "\n")

    def check(
        self, assumptions: Iterable[str] = (), effort: int = 0, milliseconds: int = 0
    ) -> Outcome:
        """`effort` bounds Z3's steps, and not its time, so that a search is repeatable."""
        check = f"(check-sat-assuming ({' '.join(assumptions)}))"
        try:
            limits = _limits(effort or self._effort, milliseconds)
            reply = self.send(f"{limits} {check} {_limits(self._effort, 0)}")
        except Refused:
            return "unknown"
        return "sat" if reply == "sat" else "unsat" if reply == "unsat" else "unknown"

    def values(self, terms: Iterable[str]) -> dict[str, bool | Fraction | None]:
        wanted = list(dict.fromkeys(terms))
        (pairs,) = replies.parse(self.send(f"(get-value ({' '.join(wanted)}))"))
        return {term: replies.constant(pair[1]) for term, pair in zip(wanted, pairs, strict=True)}

    def _started(self) -> processes.Child:
        with self._lock:
            self.poll()
            if self._process is None:
                # Z3 keeps the deadline itself, which saves a thread for each start.
                seconds = math.ceil(min(self._deadline - time.monotonic(), _LONGEST_RUN)) + 2
                try:
                    self._process = processes.Child(
                        [self._path, "-in", f"-T:{seconds}", f"-memory:{_MEMORY_MEGABYTES}"]
                        + [f"rlimit={self._effort}"] * bool(self._effort),
                        stdin=processes.PIPE,
                        stdout=processes.PIPE,
                    )
                except OSError as error:
                    raise HithertoError(f"cannot start z3: {error.strerror}") from None
            return self._process
