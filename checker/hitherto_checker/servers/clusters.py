"""A whole deployment on this machine: PostgreSQL, Temporal, and a worker for each lifeline.

They start in that order, and stop in the reverse one. Meanwhile a thread replaces any worker that
ends.
"""

import contextlib
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from hitherto import Workflow, extras, processes
from hitherto_checker.servers.postgres import PostgresServer
from hitherto_checker.servers.temporal import TemporalServer, plain_environment
from hitherto_checker.workflows.loader import load
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import counted, printable

_STANDARD_ERROR = 2


def cluster(target: str | os.PathLike[str]) -> AbstractContextManager[Workflow[..., Any]]:
    """`with cluster("FILE[:NAME]") as workflow:` gives that workflow, set to run on a cluster.

    The end of the block stops every process of it, and deletes its data.
    """
    return hosting(os.fspath(target), load(target), lambda _: None)


@contextlib.contextmanager
def hosting(
    target: str, workflow: Workflow[..., Any], progress: Callable[[str], object]
) -> Iterator[Workflow[..., Any]]:
    extras.require("postgres,temporal", "psycopg", "temporalio")
    from hitherto.workflows.temporal.connection import Local

    with contextlib.ExitStack() as stack:
        progress("Starting PostgreSQL and Temporal. If they are missing, they are fetched once")
        postgres = stack.enter_context(PostgresServer())
        temporal = stack.enter_context(TemporalServer())
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="hitherto-cluster-"))
        ledger = without_password(postgres.url, Path(folder) / "pgpass")
        output = _STANDARD_ERROR if sys.stdout is sys.stderr else None
        workers = [
            WorkerProcess(target, lifeline, temporal.address, ledger, _relay, output)
            for lifeline in workflow._definition.instructions
        ]
        progress(f"Starting {counted(len(workers), 'worker')}, with Temporal at {temporal.address}")
        for worker in workers:
            stack.callback(worker.stop)
            worker.start()
        for worker in workers:
            stack.callback(worker.ask_to_stop)  # all at once, before any is waited for
            worker.await_ready()
        stack.enter_context(_restarting(workers))
        yield workflow.using(temporal=Local(temporal.address))


def without_password(url: str, passfile: Path) -> str:
    """A URL that can be shown, and given on a command line, which other users can read."""
    parts = urlsplit(url)
    passfile.touch(mode=0o600)
    passfile.write_text(f"*:*:*:*:{parts.password}\n")
    public = url.replace(f":{parts.password}@", "@")
    return f"{public}?passfile={quote(str(passfile))}"


@contextlib.contextmanager
def _restarting(workers: list["WorkerProcess"]) -> Iterator[None]:
    """As a deployment's supervisor would. Otherwise a run would wait for ever."""
    done = threading.Event()

    def watch() -> None:
        while not done.wait(1):
            for worker in workers:
                if not worker.is_running:
                    _relay(printable(f"The worker for {worker.lifeline} ended. Starting another"))
                    worker.start()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _relay(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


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
                env=plain_environment(),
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
