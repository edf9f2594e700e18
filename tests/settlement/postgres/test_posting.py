"""A command takes effect some time after it is posted, and on the I/O thread."""

import contextvars
import threading

import pytest

from hitherto import LedgerError
from hitherto.settlement.runtime import tools
from hitherto.settlement.runtime.context import notify
from tests.settlement.world import Background, eventually

pytestmark = pytest.mark.server


class WatchedLock:
    def __init__(self, lock):
        self._lock, self.locked, self.waiting = lock, lock.locked, set()

    def __enter__(self):
        self.waiting.add(threading.get_ident())
        self._lock.acquire()
        self.waiting.remove(threading.get_ident())

    def __exit__(self, *_):
        self._lock.release()


def hold_up_the_io_thread(manager):
    held, go = threading.Event(), threading.Event()
    with manager.lock:
        manager.ask(lambda: (held.set(), go.wait(60)))
    assert held.wait(60)
    return go.set


def test_a_call_that_wakes_just_before_its_turn_is_not_refused(world, join, monkeypatch):
    engine, offer = join(), tools._offer_in_turn
    manager = engine._manager
    manager.lock = WatchedLock(manager.lock)

    def offer_late(block, *rest):
        notify(block.ctx.waiters)
        eventually(lambda: second.ident in manager.lock.waiting)
        offer(block, *rest)

    monkeypatch.setattr(tools, "_offer_in_turn", offer_late)
    with engine.transaction() as tx:
        ctx, go = manager.contexts[tx.epoch], hold_up_the_io_thread(manager)
        first = Background(contextvars.copy_context().run, world.put, "a", 1)
        eventually(lambda: len(ctx.waiters) == 1)
        second = Background(contextvars.copy_context().run, world.put, "b", 2)
        eventually(lambda: len(ctx.waiters) == 2)
        go()
        first.result(), second.result()
    assert world.store == {"a": 1, "b": 2}


def test_a_query_is_answered_though_the_entries_before_it_fail(world, join):
    engine = join()
    manager = engine._manager
    manager.ledger.append = lambda _: 1 / 0
    go = hold_up_the_io_thread(manager)
    running, asking = Background(engine.run, lambda: None), Background(engine.stuck)
    eventually(lambda: manager._unsent and manager._queries)
    go()
    for caller in (running, asking):
        with pytest.raises(LedgerError, match="the engine has stopped"):
            caller.result()
    del manager.ledger.append
