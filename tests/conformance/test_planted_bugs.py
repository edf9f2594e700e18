"""A bug in the code that users run makes `conform reference` fail.

Each is one edit to the text of a shipped function. The case that is named must fail with it.
"""

import __future__

import inspect
import textwrap

import pytest

from hitherto import Engine, Guards, Monitor
from hitherto.guards import cells, clock, demand, envelope, state, windows, wire
from hitherto.settlement.ledgers.sqlite import SqliteLedger
from hitherto.settlement.runtime import attempts, completion, recovery, tools, transactions
from hitherto.settlement.runtime.context import CallContext
from hitherto.settlement.runtime.definitions import ToolDefinition
from hitherto.settlement.runtime.manager import LocalManager, TransactionManager
from hitherto_checker import cases, conform
from hitherto_checker.conformance.builtin import REFERENCE, SPEC, defined_answer
from hitherto_checker.conformance.generators.mixture import generate
from hitherto_checker.conformance.suites import Case

CASES = {case.name: case for case in cases(only=["stamps", "engine", "sizes"])}

# The bug: the function, a piece of its text, what replaces that, and a case that it breaks.
BUGS = {
    "decide always says yes": (
        (Monitor.decide, "[4][self._verdicts[name]]", " is not None"),
        "stamps/decide-says-no-and-yes",
    ),
    "decide makes no event": (
        (Monitor.decide, 'self._advance(None, "", (), name)', "self._state"),
        "stamps/decide-is-an-event",
    ),
    "send gives an empty stamp": (
        (Monitor.send, "state[0])", 'self._compiled.start(self._lifeline, "a" * 8)[0])'),
        "stamps/a-stamp-is-of-the-send",
    ),
    "send drops its label": (
        (Monitor.send, "(values, event,", '(values, "",'),
        "stamps/a-send-and-a-receive-have-labels",
    ),
    "a single receive ignores its stamp": (
        (Monitor.receive, "(stamp._known,)", "()"),
        "stamps/a-stamp-is-relayed",
    ),
    "a single receive takes another run's stamp": (
        (Monitor.receive, " and stamp.run == self._run", ""),
        "stamps/another-run",
    ),
    "signatures go unchecked": (
        (envelope.unseal, 'mode != "e" and not hmac', 'mode == "c" and not hmac'),
        "stamps/a-forged-signature",
    ),
    "any key will do": (
        (envelope._tag, "_checked(key)", 'b"key"'),
        "stamps/another-key",
    ),
    "decode ignores the key for an unsigned stamp": (
        (Guards.decode, "_text(text), key", '_text(text), key if ".s" in text[-27:] else None'),
        "stamps/unsigned-where-a-key-is-given",
    ),
    "restore forgets": (
        (
            Guards.restore,
            "monitor = self.",
            "state = self._compiled.start(stamp.lifeline, lineage.new_name()); monitor = self.",
        ),
        "stamps/a-restore-keeps-variables",
    ),
    "restore forgets the past": (
        (wire.restore, "_truths(data.truths,", '_truths(data.truths.replace("1", "0"),'),
        "stamps/a-restore-keeps-the-past",
    ),
    "a stamp from other guards is accepted": (
        (wire._open, "data[:1] != [plan.digest]", "False"),
        "stamps/other-guards",
    ),
    "no fork is detected": (
        (state.reconcile, "_check_history(held, offered, lifeline)", "pass"),
        "stamps/a-fork-with-one-number",
    ),
    "a fork shows only by equal numbers": (
        (state._check_history, "offered[1] != held[1] and", "False and"),
        "stamps/a-fork-with-a-higher-number",
    ),
    "a monitor takes news of its own fork": (
        (state.check_own, "if not offered[0]:", "if True:"),
        "stamps/its-own-future",
    ),
    "a message that is out of reach is dropped": (
        (state.check_sender, "offered[0] < held[0] and", "False and"),
        "stamps/out-of-reach",
    ),
    "a failed look-up counts as not done": (
        (completion._perform, 'outcome, error = "unknown"', 'outcome, error = "not done"'),
        "engine/a-look-up-fails",
    ),
    "every error counts as not done": (
        (ToolDefinition.outcome_of, 'else "unknown"', 'else "not done"'),
        "engine/any-other-error-is-not",
    ),
    "a failed undo is swallowed": (
        (
            completion._perform,
            "tool.outcome_of(error)",
            '"done" if type(job) is m.Undo else tool.outcome_of(error)',
        ),
        "engine/an-undo-fails",
    ),
    "gates are skipped": (
        (transactions.seal, "hold or bool(block.gates)", "hold"),
        "engine/gates-come-before-a-release",
    ),
    "only the first gate is asked": (
        (transactions._ask_gates, "in block.gates:", "in block.gates[:1]:"),
        "engine/a-gate-says-no",
    ),
    "a gate's error approves": (
        (transactions._ask_gates, "elif error is not None or vetoed", "elif vetoed"),
        "engine/a-gate-fails",
    ),
    "a savepoint's gates are lost": (
        (transactions.leave_savepoint, "parent.gates.extend(block.gates)", "pass"),
        "engine/gates-of-savepoints",
    ),
    "a savepoint rolls back too much": (
        (
            transactions.leave_savepoint,
            "RollBack(ctx.epoch, block.first)",
            "RollBack(ctx.epoch, 1)",
        ),
        "engine/a-savepoint",
    ),
    "a refusal that is caught is forgiven": (
        (transactions.BlockContext.refuse, "if self.parent is None and", "if False and"),
        "engine/a-refusal-dooms-the-transaction",
    ),
    "a payment is resent after a crash": (
        (recovery.revive, "c.request, state,", 'c.request, state.replace("started", "queued"),'),
        "engine/a-crash-in-a-payment",
    ),
    "recovery trusts every look-up": (
        (recovery._revive_call, "voids=voids and now.voids", "voids=True"),
        "engine/a-crash-and-a-look-up-that-does-not-void",
    ),
    "recovery finds nothing": (
        (SqliteLedger.unsettled, "(file.UNSETTLED)", '("0")'),
        "engine/a-crash-before-the-decision",
    ),
    "a call runs before its record is written": (
        (LocalManager._hand_out, "and not (imaging and records == jobs == 1)", "and not jobs"),
        "engine/a-crash-and-a-look-up",
    ),
    "a before-image is not made durable": (
        (tools._take_image, "manager.save_image(ctx, call)", "pass"),
        "engine/a-crash-in-a-reversible-call",
    ),
    "each attempt has a new key": (
        (CallContext.key, "self.number)", "self.number) + str(self.attempt)"),
        "engine/a-sure-failure-is-repeated",
    ),
    "an undo has its call's key": (
        (completion._prepare, 'f"{call.key}-undo"', "call.key"),
        "engine/an-abort",
    ),
    "a run key is ignored": (
        (Engine.run, "_begin(reads, writes, key,", "_begin(reads, writes, None,"),
        "engine/a-key-commits-once",
    ),
    "a stuck run is said to have committed": (
        (attempts._earlier_result, "None, abort_reasons.stuck(manager.ledger, ctx)", '"t", None'),
        "engine/the-key-of-a-stuck-run",
    ),
    "a stuck transaction blocks everything": (
        (TransactionManager.abort_if_blocked, "holder(claims,", "holder([((), True)],"),
        "engine/a-stuck-transaction-blocks-its-scopes",
    ),
}

# Each shows only past some size.
BUGS_OF_SIZE = {
    "a full chunk never expires": (
        (windows.aged, "if is_recent(", "if len(chunk) == _CHUNK or is_recent("),
        "sizes/a-long-sum-expires",
    ),
    "the last write of a chunk never expires": (
        (windows.aged, "entry[3] <= start:", "entry[3] <= start and start & _MASK != _MASK:"),
        "sizes/a-long-table-expires",
    ),
    "clearing out dead writes loses the living": (
        (windows.aged, "replayed(writes(window, adds), adds)", "EMPTY"),
        "sizes/many-drops",
    ),
    "many writes that expire at once stay": (
        (windows.aged, "base.later = now, window", "window = base"),
        "sizes/hundreds-expire-at-once",
    ),
    "floats decide the age of a distant time": (
        (clock.is_recent, "and now < _ORDINARY", ""),
        "sizes/a-distant-future",
    ),
    "floats decide the age of an ancient time": (
        (clock.is_recent, "and then > -_ORDINARY", ""),
        "sizes/a-distant-past",
    ),
    "nothing is sent of a value with too many paths": (
        (demand._Reader._looped, "else WHOLE", "else [_KEYS]"),
        "sizes/hundreds-of-paths",
    ),
    "a sum past the limit is not restored": (
        (cells._kept_value, "Decimal(value)", "0"),
        "sizes/a-sum-of-too-many-digits",
    ),
}


def plant(monkeypatch, function, old, new):
    text = textwrap.dedent(inspect.getsource(function))
    assert text.count(old) == 1, "the function has changed: plant the same bug in its new text"
    names = {}
    code = compile(
        text.replace(old, new), "<planted>", "exec", __future__.annotations.compiler_flag
    )
    exec(code, function.__globals__, names)
    monkeypatch.setattr(function, "__code__", names[function.__name__].__code__)


@pytest.mark.parametrize("implementation", ["spec", "reference"])
def test_with_no_bug_every_case_passes(implementation):
    result = conform(implementation, CASES.values())
    assert result.passed == len(CASES), "\n".join(map(str, result.failures))


@pytest.mark.parametrize("bug", BUGS)
def test_a_case_gets_a_wrong_answer(monkeypatch, bug):
    """And not an error, which a bug that was badly planted would give."""
    edit, name = BUGS[bug]
    plant(monkeypatch, *edit)
    [outcome] = conform("reference", [CASES[name]]).outcomes
    assert outcome.status == "wrong", str(outcome)


@pytest.mark.slow
@pytest.mark.parametrize("bug", BUGS)
def test_generated_cases_find_it_too(monkeypatch, bug):
    edit, name = BUGS[bug]
    plant(monkeypatch, *edit)
    questions = (generate(0, number, CASES[name].features) for number in range(1000))
    assert any(SPEC(question) != REFERENCE(question) for question in questions)


def shows_a_bug(case):
    """It is an error if only the monitors that are restored, or only the others, go wrong."""
    [outcome] = conform("reference", [case]).outcomes
    return outcome.status == "wrong" or "the verdicts change" in (outcome.reason or "")


@pytest.mark.parametrize("bug", BUGS_OF_SIZE)
def test_a_large_case_fails(monkeypatch, bug):
    edit, name = BUGS_OF_SIZE[bug]
    plant(monkeypatch, *edit)
    assert shows_a_bug(CASES[name])


@pytest.mark.slow
@pytest.mark.parametrize(
    "bug", [bug for bug, (edit, _) in BUGS_OF_SIZE.items() if edit[0] is windows.aged]
)
def test_generated_cases_have_long_windows(monkeypatch, bug):
    plant(monkeypatch, *BUGS_OF_SIZE[bug][0])
    features = frozenset({"local", "kept", "time", "collections"})
    questions = (generate(0, number, features) for number in range(1000))
    long = (question for question in questions if len(question["trace"]) > 20)
    assert any(shows_a_bug(Case("long", "", [], one, defined_answer(one))) for one in long)


@pytest.mark.parametrize(
    "bug", ["decide always says yes", "send gives an empty stamp", "restore forgets"]
)
def test_cases_of_verdicts_go_through_the_same_calls(monkeypatch, bug):
    """So do those that are put to Lean."""
    plant(monkeypatch, *BUGS[bug][0])
    assert not conform("reference", cases(only=["prev", "at"])).ok


def test_the_command_fails(monkeypatch, cli):
    plant(monkeypatch, *BUGS["gates are skipped"][0])
    result = cli("conform", "reference", "--only", "S15")
    assert result.exit_code == 1
    assert "WRONG engine/" in result.stdout
