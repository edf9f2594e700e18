"""`hitherto worker` as a child process."""

import os
import signal
import sys
import threading
from collections.abc import Callable

from hitherto import processes
from hitherto_checker.servers import temporal
from hitherto_spec.errors import HithertoError

COMMAND = [sys.executable, "-P", "-c", "from hitherto_checker.cli import main; main()"]
_SECONDS_TO_STOP = 20.0


class WorkerProcess:
    """`tell` is given each line that it writes to standard error. `output` is for the others."""

    def __init__(
        self,
        target: str,
        lifeline: str,
        address: str,
        ledger: str,
        tell: Callable[[str], object],
        output: int | None = None,
    ) -> None:
        options = [f"--lifelines={lifeline}", f"--temporal={address}", f"--ledger={ledger}"]
        self.lifeline, self._command = lifeline, [*COMMAND, "worker", *options]
        self._target, self._tell, self._output, self._folder = target, tell, output, os.getcwd()
        self._child: processes.Child | None = None

    @property
    def is_running(self) -> bool:
        return self._child is not None and self._child.is_running

    def start(self) -> None:
        self.stop(crash=True)  # what is left of an earlier one
        self._ready = ready = processes.ReadinessPipe()
        try:
            self._child = processes.Child(
                [*self._command, f"--ready-fd={ready.fd}", "--", self._target],
                stdout=self._output,
                stderr=processes.PIPE,
                pass_fds=[ready.fd],
                cwd=self._folder,
                env=temporal.plain_environment(),
            )
        except OSError:
            ready.close()
            raise
        self._relaying = threading.Thread(target=self._relay, args=[self._child], daemon=True)
        self._relaying.start()

    def await_ready(self) -> None:
        """With no deadline, since loading the user's file may take any time."""
        assert self._child is not None
        if not self._child.await_ready(self._ready.is_written):
            self._relaying.join(_SECONDS_TO_STOP)  # so that its own message comes first
            raise HithertoError(f"the worker for {self.lifeline} did not start")

    def ask_to_stop(self) -> None:
        if self._child is not None:
            self._child.signal(signal.SIGTERM)

    def stop(self, *, crash: bool = False) -> None:
        child, self._child = self._child, None
        if child is not None:
            try:
                child.stop(None if crash else signal.SIGTERM, _SECONDS_TO_STOP)
            finally:
                self._ready.close()

    def _relay(self, child: processes.Child) -> None:
        assert child.stderr is not None
        with child.stderr:
            for line in child.stderr:
                self._tell(line.decode(errors="replace").rstrip("\r\n"))
