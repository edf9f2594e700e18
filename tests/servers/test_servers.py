"""The local PostgreSQL server."""

import socket

import psycopg
import pytest

from hitherto import HithertoError
from hitherto_checker.servers import base
from hitherto_checker.servers.postgres import PostgresServer

pytestmark = pytest.mark.server


def test_it_keeps_its_data_through_a_crash_wants_its_password_and_leaves_nothing():
    with PostgresServer() as server:
        with psycopg.connect(server.url) as db:
            db.execute("CREATE TABLE kept AS SELECT 7")
        with pytest.raises(psycopg.OperationalError, match="password"):
            psycopg.connect(server.url, password="wrong")
        server.stop(crash=True)
        with socket.create_server((base.HOST, 0)) as taken:
            other = PostgresServer(server.folder, taken.getsockname()[1])
            with pytest.raises(HithertoError, match=r"did not start: .*could not create"):
                other.start()
        server.start()
        with psycopg.connect(server.url) as db:
            assert db.execute("SELECT * FROM kept").fetchall() == [(7,)]
    assert not server.folder.exists()
