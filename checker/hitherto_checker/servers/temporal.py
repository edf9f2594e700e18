"""A Temporal development server of one's own, on loopback. It asks nobody for a key."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

from hitherto import processes
from hitherto_checker.servers import base
from hitherto_spec.errors import HithertoError

_NO_USER_SETTINGS = ["--disable-config-file", "--disable-config-env", f"--env-file={os.devnull}"]
_SETTINGS = {
    "frontend.enableServerVersionCheck": "false",
    # An activity goes back with the answer to its workflow task, which saves a trip.
    "system.enableActivityEagerExecution": "true",
    # By default it looks for new tasks 20 times a second, and a message is two or three of them.
    "history.transferProcessorMaxPollRPS": "10000",
    "matching.numTaskqueueReadPartitions": "1",
    "matching.numTaskqueueWritePartitions": "1",
}


class TemporalServer(base.Server):
    """`with TemporalServer() as server:` gives `server.address`.

    It keeps its port and its data when it is started again. With a `folder`, the data outlives it.
    """

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self.port: int | None = None
        self.settings = dict(_SETTINGS)
        self._temporary = folder is None
        self._program = base.program("temporal", "temporalio-cli", "temporalio-cli")
        self.folder = Path(folder or tempfile.mkdtemp(prefix="hitherto-temporal-")).absolute()
        self._running = contextlib.ExitStack()

    @property
    def address(self) -> str:
        return f"{base.HOST}:{self.port}"

    def start(self) -> None:
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                self._launch(self.port or base.free_port())
            except HithertoError:  # perhaps one of its ports was taken meanwhile
                self._launch(self.port or base.free_port())
        except OSError as error:
            message = f"cannot start Temporal: {error.strerror}"
            raise HithertoError(message, file=str(self.folder)) from None

    def stop(self) -> None:
        """At once. All that it has acknowledged is in its database."""
        self._running.close()

    def close(self) -> None:
        """Stops it, and deletes its data unless it was given a folder."""
        self.stop()
        if self._temporary:
            shutil.rmtree(self.folder, ignore_errors=True)

    def _launch(self, port: int) -> None:
        command = [str(self._program), "server", "start-dev", "--headless", "--color=never"]
        command += _NO_USER_SETTINGS
        command += [f"--ip={base.HOST}", f"--port={port}"]
        command += [f"--db-filename={self.folder / 'temporal.db'}"]
        # Data that goes with the server need survive only the server's own end.
        pragmas = ["journal_mode=WAL", f"synchronous={'OFF' if self._temporary else 'FULL'}"]
        command += [f"--sqlite-pragma={pragma}" for pragma in pragmas]
        command += [f"--dynamic-config-value={key}={one}" for key, one in self.settings.items()]
        settings = plain_environment() | {"TEMPORAL_VERSION_CHECK_DISABLED": "1", "GOGC": "400"}
        log = self.folder / "log"
        log.write_bytes(b"")
        with contextlib.ExitStack() as stack:
            banner = stack.enter_context(contextlib.closing(processes.ReadinessPipe()))
            child = stack.enter_context(
                processes.Child(command, stdout=banner.fd, stderr=log, env=settings)
            )
            # Until it has printed its addresses, the port may be another program's.
            base.await_ready(
                "Temporal", child, lambda: banner.is_written() and self._is_healthy(port)
            )
            self._running = stack.pop_all()
        self.port = port

    def _is_healthy(self, port: int) -> bool:
        command = [str(self._program), "operator", "cluster", "health", *_NO_USER_SETTINGS]
        command += [f"--address={base.HOST}:{port}"]
        return processes.run(command, seconds=base.PATIENCE, env=plain_environment())[0]


def plain_environment() -> dict[str, str]:
    """This process's, without the user's settings for Temporal, which are for another server."""
    others = {name: one for name, one in os.environ.items() if not name.startswith("TEMPORAL_")}
    return others | {"TEMPORAL_CONFIG_FILE": os.devnull}
