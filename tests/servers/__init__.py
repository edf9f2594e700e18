"""Real servers for tests: on loopback, on free ports, and stopped when the tests end."""

import atexit
import functools
import itertools

from hitherto_checker.servers.postgres import PostgresServer

_numbers = itertools.count(1)


@functools.cache
def postgres():
    """This process's server. A test that stops a server starts its own."""
    server = PostgresServer()
    atexit.register(server.close)
    server.start()
    return server


def new_ledger(server=None):
    """The URL of a ledger that nobody has used."""
    return f"{(server or postgres()).url}?schema=ledger_{next(_numbers)}"
