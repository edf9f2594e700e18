"""A PostgreSQL server of one's own, on loopback, with a random password."""

import os
import re
import secrets
import shutil
import signal
import tempfile
from pathlib import Path
from typing import Any

from hitherto import processes
from hitherto_checker.servers import base
from hitherto_proofs import programs
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import clip

_USER = "hitherto"
_REQUIREMENT = "postgresql >=15"
_DEBIAN = Path("/usr/lib/postgresql")
_ROOTS_CACHE = Path("/var/cache/hitherto")


class PostgresServer(base.Server):
    """`with PostgresServer() as server:` gives `server.url`.

    With a `folder`, the data outlives it, and the next server there has the same password. It
    keeps its port when it is started again. Run by root, it runs as `nobody`, since PostgreSQL
    refuses root.
    """

    def __init__(self, folder: str | os.PathLike[str] | None = None, port: int | None = None):
        self.port = port
        self._temporary = folder is None
        self._bin = _programs()
        self._as_user = _unprivileged()
        self.folder = Path(folder or tempfile.mkdtemp(prefix="hitherto-postgres-")).absolute()
        self._data = self.folder / "data"
        self._child: processes.Child | None = None

    @property
    def url(self) -> str:
        password = (self.folder / "password").read_text()
        return f"postgresql://{_USER}:{password}@{base.HOST}:{self.port}/postgres"

    def start(self) -> None:
        try:
            if not self._data.exists():
                self._create()
            if self.port is None:
                try:
                    return self._launch(base.free_port())
                except HithertoError:  # perhaps the port was taken meanwhile
                    return self._launch(base.free_port())
            self._launch(self.port)
        except OSError as error:
            hint = "the user `nobody` must be able to reach the folder" if self._as_user else ""
            message = f"cannot start PostgreSQL: {error.strerror}"
            raise HithertoError(message, hint=hint, file=str(self.folder)) from None

    def stop(self, *, crash: bool = False) -> None:
        """With `crash` it writes nothing more, and must recover when it is started again."""
        if (child := self._child) is not None:
            child.stop(signal.SIGQUIT if crash else signal.SIGINT, base.PATIENCE)
            self._child = None

    def close(self) -> None:
        """Stops it, and deletes its data unless it was given a folder."""
        self.stop(crash=self._temporary)
        if self._temporary:
            shutil.rmtree(self.folder, ignore_errors=True)

    def _create(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        password, unfinished = self.folder / "password", self.folder / "data.new"
        password.touch(mode=0o600)
        password.write_text(secrets.token_hex(16))
        if self._as_user:
            for path in (self.folder, password):
                os.chown(path, self._as_user["user"], self._as_user["group"])
        shutil.rmtree(unfinished, ignore_errors=True)
        options = [f"--username={_USER}", f"--pwfile={password}", "--auth=scram-sha-256"]
        options += ["--encoding=UTF8", "--locale=C", *["--no-sync"] * self._temporary]
        command = [str(self._bin / "initdb"), f"--pgdata={unfinished}", *options]
        made, output = processes.run(command, **self._surroundings())
        if not made:
            cause = " ".join(output.split())[-600:]
            raise HithertoError(f"cannot make a PostgreSQL database: {clip(cause, 600)}")
        unfinished.rename(self._data)

    def _launch(self, port: int) -> None:
        command = [str(self._bin / "postgres"), "-D", str(self._data), "-p", str(port)]
        command += ["-h", base.HOST, "-c", "unix_socket_directories="]
        # After SIGKILL, its shared memory would stay until the machine is restarted.
        child = processes.Child(
            command,
            stderr=self.folder / "log",
            orphan_signal=signal.SIGQUIT,
            **self._surroundings(),
        )
        base.await_ready("PostgreSQL", child, lambda: self._is_ready(child.pid))
        self._child, self.port = child, port

    def _is_ready(self, pid: int) -> bool:
        """As `pg_ctl` tells, so that no connection is made to a port that may be another's."""
        try:
            lines = (self._data / "postmaster.pid").read_text().splitlines()
        except FileNotFoundError:
            return False
        return len(lines) > 7 and lines[0] == str(pid) and lines[7].strip() == "ready"

    def _surroundings(self) -> dict[str, Any]:
        settings = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        return {"cwd": "/", "env": settings, **self._as_user}


def _unprivileged() -> dict[str, Any]:
    if not hasattr(os, "geteuid") or os.geteuid():
        return {}
    import pwd

    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _programs() -> Path:
    """The folder of `postgres` and `initdb`."""
    debians = [path for path in _DEBIAN.glob("*/bin/postgres") if re.match(r"\d+$", path.parts[-3])]
    if debians and not shutil.which("postgres"):
        return max(debians, key=lambda path: int(path.parts[-3])).parent
    cache = programs.cache_folder()
    if _unprivileged() and not _open_to_all(cache):
        cache = _ROOTS_CACHE
    return base.program("postgres", "postgresql", _REQUIREMENT, cache).resolve().parent


def _open_to_all(folder: Path) -> bool:
    return all(one.stat().st_mode & 0o001 for one in (folder, *folder.parents) if one.exists())
