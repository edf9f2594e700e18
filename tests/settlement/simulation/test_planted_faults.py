"""The judge must fail a broken engine, for the right reason, and without the audit's help."""

import pytest

from hitherto.settlement.ledgers.sqlite import SqliteLedger
from hitherto.settlement.runtime import attempts, completion, drivers, recovery, tools, transactions
from hitherto.settlement.runtime.context import CallContext
from hitherto.settlement.runtime.definitions import ToolDefinition
from hitherto.settlement.runtime.drivers import IODriver
from hitherto.settlement.runtime.manager import StuckTransactions, TransactionManager
from hitherto.settlement.runtime.transactions import Transaction
from hitherto.settlement.scheduler import scheduler
from hitherto.settlement.scheduler.scheduler import Scheduler
from hitherto.settlement.scheduler.state import Claims, Txn
from hitherto_spec.settlement import messages as m
from tests.settlement.simulation.judge import clean_history, scratch_ledger, violations
from tests.settlement.simulation.simulation import simulate


def replace(owner, name, make):
    """A fault, as a function of what it replaces."""
    return lambda patch: patch.setattr(owner, name, make(getattr(owner, name)))


def constant(owner, name, value):
    return replace(owner, name, lambda _: lambda *_: value)


def recovering_only(wanted):
    return replace(
        SqliteLedger, "unsettled", lambda real: lambda self: list(filter(wanted, real(self)))
    )


def rewriting(kind, change):
    def make(step):
        return lambda scheduler, sent: step(scheduler, change(sent) if type(sent) is kind else sent)

    return replace(Scheduler, "step", make)


def unknown_is_not_done(_):
    return lambda _, error: "done" if error is None else "not done"


def key_of_each_attempt(key):
    return lambda effect, ledger: f"{key(effect, ledger)}-{effect.attempt}"


def losing_images(revive):
    def revived(row, ctx, *rest):
        saved = revive(row, ctx, *rest)
        for effect in ctx.calls:
            effect.before = effect.before and effect.before._replace(data=[])
        return saved

    return revived


def not_waiting_for_undos(settle):
    async def impatient(block, driver, error):
        if block.ctx.tx.phase != "aborting" or not isinstance(error, Exception):
            return await settle(block, driver, error)
        with block.manager.lock:
            block.manager.expire(block.ctx)
        return error

    return impatient


def failing_at_once(command):
    return m.Abort(command.epoch, command.reason)


def asking_before_the_wait(leave):
    async def hasty(transaction, driver, error):
        block = transaction._block
        if block.parent is None and error is None:
            answers = [await gate() for gate in block.gates]
            block.gates = [lambda: all(answers)]
        return await leave(transaction, driver, error)

    return hasty


def blocking_every_scope(holder):
    return lambda stuck, claims, before: holder(stuck, [((), True)], before)


def blocking_only_new_calls(block):
    return lambda manager, ctx, claims: (
        claims is not ctx.tx.footprint and block(manager, ctx, claims)
    )


def declining_in_doubt(_):
    return lambda tx, release: sum(entry.write for entry in tx.calls) == 1


def remembering_results(patch):
    """A key keeps the result that it had at the decision."""
    bound, bind, earlier = {}, attempts._bind, attempts._earlier_result

    def remember(ctx, value):
        bound[transactions.Transaction.current()._manager, ctx.key] = ctx.tx, value
        return bind(ctx, value)

    async def result_of(manager, key, *rest):
        tx, value = bound.get((manager, key), (None, None))
        declined = tx and tx.reason == "declined"
        return (value, None) if declined else await earlier(manager, key, *rest)

    patch.setattr(attempts, "_bind", remember)
    patch.setattr(attempts, "_earlier_result", result_of)


def abandon_is_retry(command):
    return m.Resolve(command.epoch, command.answer.replace("abandon", "retry"))


FAULTS = {
    "no stale check": ("serial", constant(Claims, "invalidated_by", [])),
    "never late": ("serial", constant(Claims, "late", False)),
    "always late": ("ending", constant(Claims, "late", True)),
    "overlays skipped": ("serial", replace(tools, "_overlaid", lambda _: lambda *a: a[-1])),
    "images lost in a crash": ("serial", replace(recovery, "revive", losing_images)),
    "failures not checked for staleness": ("stale failure", rewriting(m.Fail, failing_at_once)),
    "gates not asked": ("leak", rewriting(m.Seal, lambda seal: m.Seal(seal.epoch, False))),
    "rollbacks miss a call": (
        "residue",
        rewriting(m.RollBack, lambda back: m.RollBack(back.epoch, back.number + 1)),
    ),
    "recovery forgets commits": ("lost", recovering_only(lambda row: not row.committed)),
    "recovery forgets aborts": ("residue", recovering_only(lambda row: row.committed)),
    "unknown taken for not done": (
        "duplicate",
        replace(ToolDefinition, "outcome_of", unknown_is_not_done),
    ),
    "a key for each attempt": ("names", replace(CallContext, "key", key_of_each_attempt)),
    "releases in call order": (
        "order",
        replace(scheduler, "release_rank", lambda _: lambda entry: entry.number),
    ),
    "run keys not looked up": (
        "key",
        replace(
            Scheduler, "__init__", lambda init: lambda scheduler, epoch, _: init(scheduler, epoch)
        ),
    ),
    "stuck at the first setback": (
        "stuck",
        replace(scheduler, "to_release", lambda real: lambda e: None if e.failures else real(e)),
    ),
    "told before the undos": ("early", replace(transactions, "settle", not_waiting_for_undos)),
    "busy blocks have no deadline": ("timeout", constant(TransactionManager, "expire_later", None)),
    "nobody hears of what is stuck": ("unheard", constant(completion, "warn_of", None)),
    "cancellations forgotten": ("cancellation", constant(IODriver, "defer", None)),
    "late cancellations dropped": ("cancellation", constant(drivers, "_cancel_again", None)),
    "late cancellations raised": (
        "false cancellation",
        constant(drivers, "postpone_cancellation", False),
    ),
    "gates asked before the wait": ("gate", replace(Transaction, "_exit", asking_before_the_wait)),
    "what is stuck blocks all": (
        "blocked",
        replace(StuckTransactions, "holder", blocking_every_scope),
    ),
    "what is stuck blocks nothing": (
        "waited",
        constant(TransactionManager, "abort_if_blocked", False),
    ),
    "those who wait are not blocked": (
        "waited",
        replace(TransactionManager, "abort_if_blocked", blocking_only_new_calls),
    ),
    "declined in doubt": ("declined", replace(Txn, "declinable", declining_in_doubt)),
    "declined beside other writes": (
        "declined",
        replace(Txn, "declinable", lambda _: lambda tx, release: not release.doubt),
    ),
    "never declined": ("not declined", constant(Txn, "declinable", False)),
    "a decline keeps its key": ("declined key", remembering_results),
    "abandon taken for retry": ("abandoned", rewriting(m.Resolve, abandon_is_retry)),
}


def first_seed_to_break(rule):
    for seed in range(1000):
        with scratch_ledger() as path:
            if rule in dict(violations(simulate(seed, path))):
                return seed
    return None


@pytest.mark.slow
@pytest.mark.parametrize(("rule", "plant"), FAULTS.values(), ids=FAULTS)
def test_the_judge_catches(rule, plant, monkeypatch):
    plant(monkeypatch)
    assert first_seed_to_break(rule) is not None


def test_a_failure_names_the_seed_that_replays_it(monkeypatch):
    rule, plant = FAULTS["no stale check"]
    plant(monkeypatch)
    seed = first_seed_to_break(rule)
    with pytest.raises(AssertionError, match=f"python -m tests.settlement.simulation {seed}`"):
        clean_history(seed)
