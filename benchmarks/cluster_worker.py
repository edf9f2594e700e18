"""One process that makes transfers at the bank of `cluster_faults`, until there are no more."""

import logging
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Client
from typing import Any

from hitherto import (
    Aborted,
    Call,
    Engine,
    LedgerError,
    Stuck,
    Transaction,
    buffered,
    irreversible,
    reads,
    reversible,
)

LEASE = 1.0
THREADS = 2
TRIES = 20  # each take-over of a call in flight uses one

_own = threading.local()


def bank(*request: object) -> Any:
    if not hasattr(_own, "line"):
        _own.line = Client(os.environ["BANK"])
    _own.line.send((os.getpid(), *request))
    return _own.line.recv()


# Balances are set and not added to, so that a lost update changes the total.
@reads("account/{account}")
def balance(account: int) -> int:
    return bank("balance", account)


def put_back(call: Call) -> None:
    bank("void", call.key, call.args["account"], call.before)


@reversible(
    "account/{account}",
    before=lambda call: bank("balance", call.args["account"]),
    undo=put_back,
    tries=TRIES,
)
def debit(account: int, left: int) -> None:
    bank("set", Call.current().key, account, left)


@buffered("account/{account}", idempotent=True, tries=TRIES)
def credit(account: int, total: int) -> None:
    bank("set", Call.current().key, account, total)


@irreversible("notice/{number}", idempotent=True, tries=TRIES)
def notify(number: int) -> None:
    bank("notice", Call.current().key, number)


def transfer(number: int, source: int, target: int, amount: int, allowed: bool) -> None:
    notify(number)
    debit(source, balance(source) - amount)
    credit(target, balance(target) + amount)
    Transaction.current().require(lambda: allowed)


def serve(engine: Engine) -> None:
    while (order := bank("order", os.getpid())) is not None:
        try:
            engine.run(lambda order=order: transfer(*order), key=f"transfer-{order[0]}")
            ending = "committed"
        except Aborted as aborted:
            ending = aborted.reason
        except Stuck as stuck:
            ending = "stuck" if stuck.tool else "taken over"
        except LedgerError:
            engine._manager.check()
            ending = "not known"
        bank("ending", os.getpid(), order[0], ending)


def main() -> None:
    logging.getLogger("hitherto").setLevel(logging.ERROR)
    tools = [debit, credit, notify]
    try:
        engine = Engine(os.environ["LEDGER"], tools=tools, lease=LEASE, keep=None)
    except LedgerError:  # the server is down
        sys.exit(75)
    with engine, ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(serve, [engine] * THREADS))


if __name__ == "__main__":
    main()
