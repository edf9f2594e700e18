"""What the conformance cases cannot reach: hooks, threads, and bad input."""

import pickle
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hitherto import Denied, GuardError, Guards, HithertoError, StampError, Violation
from hitherto.guards import envelope
from hitherto.guards.conversation import saving
from hitherto.guards.conversation.policy import Policy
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


def test_a_call_that_has_happened_counts_even_if_a_handler_raises():
    talk = SMALL.conversation(on_violation=fail)
    with pytest.raises(Violation):
        talk.count_call("pay", {"n": 9})
    assert [call.tool for call in talk.waiting] == ["pay"]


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


async def later(_):
    pass


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda talk: talk.user(None), "a message's text is a string, not a NoneType"),
        (lambda talk: talk.reply(b"bytes"), "a message's text is a string, not a bytes"),
        (lambda talk: talk.call(7), "a tool's name and a call's id are strings"),
        (lambda talk: talk.call("pay", id=7), "a tool's name and a call's id are strings"),
        (lambda talk: talk.answer("c1", "ok"), "expected what `call` returned, not a str"),
        (lambda talk: talk.abandon("c1"), "expected what `call` returned, not a str"),
        (pickle.dumps, "to store a conversation, use save() and guards.resume()"),
        (lambda _: SMALL.conversation(run=7), "a run is named by a string"),
        (
            lambda _: SMALL.conversation(guarded={"pay": SMALL}),
            '`guarded` maps names to names, as in {"refund": "may_refund"}',
        ),
    ],
)
def test_a_wrong_type_is_refused_and_changes_nothing(misuse, message):
    talk = SMALL.conversation()
    before = talk.save()
    with pytest.raises(TypeError) as raised:
        misuse(talk)
    assert (str(raised.value), talk.save()) == (message, before)


@pytest.mark.parametrize("name", ["record", "on_denial", "on_violation", "clock"])
@pytest.mark.parametrize("hook", ["print", later])
def test_a_hook_that_would_never_run_is_refused(name, hook):
    with pytest.raises(TypeError, match=f"^`{name}` must be a function, and not an async one$"):
        SMALL.conversation(**{name: hook})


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


@pytest.mark.parametrize(
    "harm", [lambda data: data.pop("run"), lambda data: data["policy"].update(guards="(")]
)
def test_a_save_with_a_good_seal_and_bad_contents_is_refused(harm):
    harm(data := envelope.unseal(saving._FORMAT, SMALL.conversation().save()))
    with pytest.raises(StampError, match="saved conversation is damaged"):
        SMALL.resume(envelope.seal(saving._FORMAT, data))


def test_a_stored_policy_has_its_lifelines_and_its_guards_for_tools():
    stored = saving.SavedPolicy.of(Policy(SMALL._compiled, "Clerk", {"pay": "small"}, "Bank"))
    policy = stored.opened()
    assert (policy.lifeline, policy.tool_lifeline) == ("Clerk", "Bank")
    assert policy.guarded == {"pay": "small"}


def test_a_save_does_not_grow_with_the_conversation():
    talk = Guards.parse("invariant i: true or @Tool(failed) or @Assistant(args.n)").conversation()
    sizes = []
    for _ in range(300):
        talk.answer(talk.call("look", {"n": 1}), "ok")
        sizes.append(len(talk.copy().save()))
    assert max(sizes) < 1.1 * sizes[5]
    assert len(talk._earlier) < 40


@pytest.mark.parametrize(
    ("options", "start"),
    [
        ({}, "denied `pay`"),
        ({"run": "r\n", "mode": "observe"}, "would deny `pay` in run `r\\u000a`"),
    ],
)
def test_what_is_logged_of_a_denial_and_of_a_violation(options, start, caplog):
    guards = Guards.parse(AGREED + "invariant fine at Tool: not failed")
    denials, violations = [], []
    for hooks in ({}, {"on_denial": denials.append, "on_violation": violations.append}):
        talk = guards.conversation(**options, **hooks)
        is_allowed(talk)
        talk.answer(talk.call("look"), "no", failed=True)
    denial = f"{start}: {denials[0]}"
    assert caplog.messages == [denial, str(violations[0]), denial]


def test_a_record_has_each_event_with_the_context_where_it_is_news():
    guards = Guards.parse("invariant i: true or context or args or tool or text or failed")
    lines = []
    talk = guards.conversation(run="r", context={"n": 1}, record=lines.append)
    for number in (1, 1, 2):
        talk.context = {"n": number}
        talk.user("hi"), talk.reply("so"), talk.answer(talk.call("a"), "ok")
    for number, act in enumerate([lambda: talk.reply("so"), lambda: talk.call("a")], 3):
        talk.context = {"n": number}
        act(), act()
    told = [
        (line["lifeline"], line.get("event"), line["set"]["context"]["n"])
        for line in lines
        if "context" in line.get("set", ())
    ]
    assert told == [
        *(("Assistant", None, 1), ("Tool", "a", 1), ("Assistant", None, 2), ("Tool", "a", 2)),
        *(("Assistant", "reply", 3), ("Assistant", "a", 4)),
    ]
    assert lines[4]["set"] == {"tool": "a", "args": {}}
    assert lines[5] == {
        "run": "r",
        "lifeline": "Tool",
        "event": "a",
        "recv": "Assistant#3",
        "send": "Tool#1",
        "set": {"tool": "a", "args": {}, "failed": False, "context": {"n": 1}},
    }


def test_a_model_is_told_every_reason_but_not_the_context():
    guards = Guards.parse("""
        var context.most: int
        var args.n: int
        invariant small: event == "pay" -> args.n < context.most
        invariant odd at Assistant: args.n != 900
    """)
    violations = []
    talk = guards.conversation(run="r", context={"most": 417}, on_violation=violations.append)
    denied = talk.try_call("pay", {"n": 900})
    talk.count_call("pay", {"n": 900})
    for one in (denied, violations[0]):
        assert ("417" in one.reason, "417" in one.for_model) == (True, False)
        assert ("900" in one.for_model, one.run, one.lifeline) == (True, "r", "Assistant")
    assert denied.reason == "\n".join(one.reason for one in violations)
    talk.context = {"most": "secret"}
    unfit = talk.try_call("pay", {"n": 1})
    assert unfit.for_model == "the application's `context` does not fit the guards"


@pytest.mark.parametrize("args", [{"n": 9}, {"n": "many"}, {"n": float("nan")}])
def test_a_call_that_is_only_observed_goes_ahead_and_can_be_answered_whatever_it_holds(args):
    guards = Guards.parse("var args.n: int\ninvariant small at Assistant: args.n < 5")
    denials, lines = [], []
    hooks = {"on_denial": denials.append, "on_violation": repr, "record": lines.append}
    talk = guards.conversation(mode="observe", **hooks)
    call = talk.call("pay", args, id="c")
    assert (call.caller, call.tool, call.args, call.id) == ("Assistant", "pay", args, "c")
    talk.answer(call, "ok")
    assert ([one.arguments for one in denials], talk.waiting) == ([args], [])
    assert [line.keys() & {"run"} for line in lines if "denied" in line] == [set()]


@pytest.mark.parametrize("args", [{"n": 9}, {"n": "many"}, {"n": 1}])
def test_arguments_that_need_no_copy_are_judged_alike(args):
    talk = Guards.parse("var args.n: int\ninvariant small: args.n < 5").conversation()
    (call, denied), (same, also) = (
        talk.copy().admit("pay", args, "c", copied=copied) for copied in (False, True)
    )
    assert (call and (call.id, call.args), denied and vars(denied)) == (
        same and (same.id, same.args),
        also and vars(also),
    )
    assert not same or same.args is args


def test_what_is_no_value_is_refused_with_a_hint():
    talk = Guards.parse("invariant i: true or args or context").conversation()
    hints = []
    for attempt in (talk.count_call, lambda _, value: setattr(talk, "context", value)):
        with pytest.raises(GuardError) as raised:
            attempt("pay", {"n": object()})
        hints.append(raised.value.hint)
    assert hints[0]
    assert hints[0] == hints[1]


def test_a_guard_for_a_tool_binds_its_own_agent_and_a_hand_off_passes_on_what_is_known():
    guards = Guards.parse("""
        guard never at Assistant: false
        invariant agreed at Other: event == "pay" -> @User.text == "yes"
    """)
    talk = guards.conversation(guarded={"pay": "never"})
    talk.user("yes")
    assert not is_allowed(talk)
    talk.hand_to("Other")
    assert is_allowed(talk)


def test_a_stamp_from_another_run_is_refused():
    guards = Guards.parse("invariant i: @Auditor(true)")
    with pytest.raises(StampError, match=r"^the stamp is from run `other`, not from `r`$"):
        guards.conversation(run="r").receive([guards.monitor("Auditor", run="other").send()])


def test_a_stamp_from_a_sender_that_may_have_forked_is_refused():
    guards = Guards.parse("invariant i: true or @Auditor.ok")
    talk, auditor = guards.conversation(run="r"), guards.monitor("Auditor", run="r")
    auditor.act({"ok": True})
    fork = guards.restore(auditor.save()).send({"ok": False})
    for _ in range(20):
        (auditor := guards.restore(auditor.save())).act({"ok": True})
    talk.receive([auditor.send()])
    with pytest.raises(StampError, match="restores behind"):
        talk.receive([fork])


def test_a_resumed_conversation_keeps_its_run_and_a_call_too_large_for_a_stamp():
    guards = Guards.parse('invariant i: on(Tool) -> @Assistant.args.note != ""')
    talk = guards.conversation(run="r", on_violation=fail)
    call = talk.call("look", {"note": random.Random(0).randbytes(70_000).hex()})
    resumed = guards.resume(talk.save(), on_violation=fail)
    resumed.answer(call, "ok")
    assert (resumed.run, resumed.lifelines) == ("r", ["Assistant", "Tool"])
