"""What starting any server takes: its program, a port, and waiting until it is ready."""

import abc
import shutil
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Self

from hitherto import processes
from hitherto_proofs import programs
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import clip

HOST = "127.0.0.1"
PATIENCE = 120.0  # seconds, to start or to stop


class Server(abc.ABC):
    """Its block starts it, and closes it."""

    @abc.abstractmethod
    def start(self) -> None: ...

    @abc.abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def program(name: str, package: str, requirement: str, cache: Path | None = None) -> Path:
    """From PATH, or else from conda-forge, where `package` names its folder in the cache."""
    if found := shutil.which(name):
        return Path(found).absolute()
    folder = programs.installed(package, cache) or programs.install(package, requirement, cache)
    return folder / name


def free_port() -> int:
    """Another program may take it before the server does, so be ready to try again."""
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        port: int = probe.getsockname()[1]
        return port


def await_ready(what: str, child: processes.Child, is_ready: Callable[[], bool]) -> None:
    """Raises, with the end of its log, if it exits first or takes too long. It is then gone."""
    if not child.await_ready(is_ready, PATIENCE):
        last = " ".join(child.last_errors()[-4:])
        raise HithertoError(f"{what} did not start: {clip(last, 600)}")
