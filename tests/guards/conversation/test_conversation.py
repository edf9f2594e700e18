"""What the conformance cases cannot reach: hooks, threads, and bad input."""

import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hitherto import Denied, GuardError, Guards, HithertoError, StampError, Violation
from hitherto_checker import check

SMALL = Guards.parse('invariant small at Assistant: event == "pay" -> args.n < 5')
AGREED = 'invariant agreed at Assistant: event == "pay" -> @User.text == "yes"\n'


def is_allowed(talk, tool="pay", args=None):
    try:
        talk.call(tool, args)
    except Denied:
        return False
    return True


def fail(error):
    raise error


@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_a_denial_is_logged_recorded_and_told_once(mode, caplog):
    lines, denials = [], []
    hooks = {"record": lines.append, "on_denial": denials.append, "clock": lambda: 7}
    talk = SMALL.conversation(run="r", mode=mode, **hooks)
    assert is_allowed(talk, args={"n": 9}) == (mode == "observe")
    [denied] = denials
    assert (denied.name, denied.tool, denied.arguments) == ("small", "pay", {"n": 9})
    assert [line for line in lines if "denied" in line] == [
        {"run": "r", "lifeline": "Assistant", "event": "pay", "denied": ["small"], "time": 7}
        | {"set": {"tool": "pay", "args": {"n": 9}}, "reason": denied.reason}
        | ({"observed": True} if mode == "observe" else {})
    ]
    assert len(lines) == 1 + (mode == "observe")
    assert len(caplog.records) == 1


def test_check_of_the_record_finds_what_the_conversation_found():
    guards = Guards.parse(AGREED + "invariant fine at Tool: not failed")
    lines, violations = [], []
    talk = guards.conversation(record=lines.append, on_violation=violations.append)
    assert not is_allowed(talk)
    talk.user("yes")
    talk.answer(talk.call("pay"), "no funds", failed=True)
    report = check(guards, lines)
    assert [(v.name, v.index) for v in report.violations] == [(v.name, v.index) for v in violations]
    assert (len(violations), [one.name for one in report.blocked]) == (1, ["agreed"])


def test_a_handler_that_raises_cannot_keep_the_users_no_from_the_agent():
    guards = Guards.parse(AGREED + 'invariant content at User: text != "no"')
    talk = guards.conversation(on_violation=fail)
    talk.user("yes")
    with pytest.raises(Violation):
        talk.user("no")
    assert not is_allowed(talk)


def test_an_answer_whose_record_fails_has_still_been_given():
    guards = Guards.parse('invariant i at Assistant: event == "pay" -> not @Tool(failed)')
    talk = guards.conversation(record=lambda line: line["lifeline"] == "Tool" and fail(OSError()))
    with pytest.raises(OSError):  # noqa: PT011
        talk.answer(talk.call("look"), "broken", failed=True)
    assert (talk.waiting, is_allowed(talk)) == ([], False)


def test_a_call_whose_record_fails_is_not_made_and_does_not_count():
    guards = Guards.parse('invariant i at Assistant: event == "pay" -> once event == "approve"')
    talk = guards.conversation(record=lambda line: line["event"] == "approve" and fail(OSError()))
    with pytest.raises(OSError):  # noqa: PT011
        talk.call("approve")
    assert not is_allowed(guards.resume(talk.save()))
    assert (talk.waiting, is_allowed(talk)) == ([], False)


def test_later_changes_to_arguments_and_context_are_not_seen():
    guards = Guards.parse('invariant i at Assistant: event == "pay" -> @Tool.args.n == context.n')
    args, context = {"n": 1}, {"n": 1}
    talk = guards.conversation(context=context)
    call = talk.call("look", args)
    args["n"], context["n"], talk.context["n"] = 2, 3, 4
    talk.answer(call, "ok")
    assert is_allowed(talk)


@pytest.fixture
def _eager_switching():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(before)


@pytest.mark.usefixtures("_eager_switching")
def test_of_sixteen_threads_one_gets_the_call_that_is_allowed_once():
    guards = Guards.parse('invariant i: event == "pay" -> not prev once event == "pay"')
    lines, start = [], threading.Barrier(16)
    talk = guards.conversation(record=lines.append)

    def work(number):
        start.wait()
        paid = 0
        for _ in range(10):
            talk.context = {"thread": number}
            talk.answer(talk.call("look"), "ok")
            talk.user("more")
            paid += is_allowed(talk)
            guards.resume(talk.save())
        return paid

    with ThreadPoolExecutor(16) as pool:
        assert sum(pool.map(work, range(16))) == 1
    report = check(guards, lines)
    assert (report.result, report.events, len(report.blocked)) == ("holds", 160 * 5 + 1, 159)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda talk: talk.user(None),
        lambda talk: talk.reply(b"bytes"),
        lambda talk: talk.call(7),
        lambda talk: talk.call("pay", id=7),
        lambda talk: talk.answer("c1", "ok"),
        lambda talk: talk.abandon("c1"),
        pickle.dumps,
        lambda _: SMALL.conversation(run=7),
        lambda _: SMALL.conversation(on_denial="print"),
    ],
)
def test_a_wrong_type_is_refused_and_changes_nothing(misuse):
    talk = SMALL.conversation()
    before = talk.save()
    with pytest.raises(TypeError):
        misuse(talk)
    assert talk.save() == before


@pytest.mark.parametrize("value", [object(), float("nan")])
def test_what_is_no_value_denies_a_call_and_is_refused_elsewhere(value):
    talk = Guards.parse("invariant i: true or args.n == result or context").conversation()
    with pytest.raises(Denied, match="cannot set `args`"):
        talk.call("pay", {"n": value})
    with pytest.raises(GuardError, match="cannot set `context`"):
        talk.context = value
    call = talk.call("pay")
    with pytest.raises(GuardError, match="cannot set `result"):
        talk.answer(call, value)
    assert talk.waiting == [call]


@pytest.mark.parametrize(("run", "id_"), [("other", "a"), ("r", "b")])
def test_another_conversations_call_is_neither_answered_nor_abandoned(run, id_):
    talk = SMALL.conversation(run="r")
    own, foreign = talk.call("look", id="a"), SMALL.conversation(run=run).call("look", id=id_)
    with pytest.raises(HithertoError, match="not waiting"):
        talk.answer(foreign, "ok")
    talk.abandon(foreign)
    assert talk.waiting == [own]


def test_options_that_would_check_nothing_are_refused():
    with pytest.raises(GuardError, match="no call would be checked"):
        Guards.parse("guard g: true").conversation()
    with pytest.raises(GuardError, match="no guard named `smal`"):
        SMALL.conversation(guarded={"pay": "smal"})
    with pytest.raises(ValueError, match="mode"):
        SMALL.conversation(mode="watch")


def test_a_damaged_save_is_refused():
    talk = SMALL.conversation()
    talk.call("look", {"n": "\ud800"})
    saved = talk.save()
    assert SMALL.resume(saved).waiting[0].args == {"n": "\ud800"}
    for n in range(0, len(saved), 7):
        for text in (saved[:n], saved[:n] + ("A" if saved[n] != "A" else "B") + saved[n + 1 :]):
            with pytest.raises(StampError):
                SMALL.resume(text)


def test_a_save_does_not_grow_with_the_conversation():
    talk = Guards.parse("invariant i: true or @Tool(failed) or @Assistant(args.n)").conversation()
    sizes = []
    for _ in range(300):
        talk.answer(talk.call("look", {"n": 1}), "ok")
        sizes.append(len(talk.copy().save()))
    assert max(sizes) < 1.1 * sizes[5]
    assert len(talk._earlier) < 40
