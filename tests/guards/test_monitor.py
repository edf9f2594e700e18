import copy
import dataclasses
import datetime
import enum
import json
import pickle
import sys
import threading
from decimal import Decimal
from types import MappingProxyType

import pydantic
import pytest

from hitherto import Denied, GuardError, Guards, Violation
from hitherto.guards.state import SOUND
from hitherto_checker import check
from tests.support import REVIEW

PASSED = {"status": "passed", "checked": "c1"}


@pytest.fixture
def review():
    return Guards.load(REVIEW)


def team(guards, **options):
    return [guards.monitor(n, run="pr-17", **options) for n in ("Tests", "Security", "Committer")]


def test_a_merge_is_allowed_until_a_failure_is_known(review):
    tests, security, committer = team(review)
    committer.receive([tests.send(PASSED), security.send(PASSED)], {"candidate": "c1"})
    failure = tests.send({"status": "failed"})
    assert committer.decide("may_merge") is True
    committer.receive(failure)
    assert committer.holds("may_merge") is False
    assert committer.why("may_merge") == (
        "may_merge is false at Committer #3, because:\n"
        "  @Tests(clean) is false: the latest Tests event known is Tests #2, "
        'where status = "failed"'
    )
    assert committer.stamp.index == 3


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("@B(p)", "no B event is known"),
        ("@B.x > 0", "no B event is known"),
        ("x == 1", "x is not set"),
        ("prev p", "`p` was true at A #2"),
        ("once q", "`q` held at an earlier event of A"),
        ("once x", "`x` has held at no event of A"),
        ("historically p", "`p` fails now"),
        ("historically not q", "`not q` failed at an earlier event of A"),
        ("p since q", "neither `p` nor `q` holds now"),
        ("true since q", "`q` held earlier, and `true` at every event after that"),
        ("true since x", "`x` has never held, or not since `true` failed"),
        ("seen q", "`q` held at an event in the causal past"),
    ],
)
def test_why_says_only_what_the_monitor_knows(formula, expected):
    monitor = Guards.parse(f"guard g: {formula}").monitor("A")
    for values in ({"p": True, "q": True}, {"q": False}, {"p": False}):
        monitor.act(values)
    assert monitor.why("g").splitlines()[1].endswith(": " + expected)


@pytest.mark.parametrize(
    ("name", "words"),
    [("may_merge", "only at Committer"), ("may_mrege", "`may_merge`"), ("clean", "is a `let`")],
)
def test_asking_wrongly_is_an_error_and_no_event(review, name, words):
    tests = review.monitor("Tests")
    tests.act()
    for ask in (tests.decide, tests.holds, tests.why):
        with pytest.raises(GuardError, match=words):
            ask(name)
    assert tests.stamp.index == 1


def test_nothing_holds_or_fails_before_the_first_event(review):
    with pytest.raises(GuardError, match="no event yet"):
        review.monitor("Committer").holds("may_merge")


def test_a_violation_is_raised_once_the_event_is_counted(review):
    lines = []
    committer = review.monitor("Committer", run="r", record=lines.append)
    with pytest.raises(Violation, match="no Tests event is known") as caught:
        committer.act(event="merge")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.name, error.run, error.lifeline) == ("merges_tested_code", "r", "Committer")
    assert error.index == committer.stamp.index == len(lines) == 1


def test_a_handler_takes_every_violation():
    found = []
    guards = Guards.parse("invariant a: x > 0\ninvariant b: x > 1\ninvariant c at B: false")
    stamp = guards.monitor("A", on_violation=found.append).send({"x": 0})
    assert ([violation.name for violation in found], stamp.index) == (["a", "b"], 1)


def test_a_failing_recorder_does_not_hide_a_violation():
    def broken(line):
        raise OSError("disk full")

    found = []
    monitor = Guards.parse("invariant i: false").monitor(
        "A", record=broken, on_violation=found.append
    )
    with pytest.raises(OSError, match="disk full"):
        monitor.act()
    assert len(found) == 1


def test_a_recording_is_a_trace_with_the_same_decisions(review):
    lines = []
    tests, security, committer = team(review, record=lines.append)
    tests.act(PASSED, event="run_tests")
    security.receive([tests.stamp, committer.stamp], PASSED)
    committer.receive(review.decode(review.encode(security.stamp)), {"candidate": "c1"})
    assert committer.decide("may_merge")
    assert lines[0] == {
        "run": "pr-17", "lifeline": "Tests", "event": "run_tests", "set": PASSED, "send": "Tests#1",
    }  # fmt: skip
    report = check(review, json.loads(json.dumps(lines)))
    assert [(d.value, d.recorded) for d in report.decisions] == [(True, True)]


cyclic = []
cyclic.append(cyclic)


@pytest.mark.parametrize(
    ("declared", "values", "words"),
    [
        ("var x: int", {"x": 1, "y": 1}, "`y` is not declared"),
        ("var x: int", {"x": True}, "declared as int"),
        ("var x: int", {"x": 1.5}, "declared as int"),
        ("var x: 1 | 2", {"x": 3}, r"declared as 1 \| 2"),
        ("var x: int var unread: str", {"x": 1, "unread": 1}, "declared as str"),
        ("var x: number", {"x": float("inf")}, "NaN and infinity"),
        ("", {"x": float("nan")}, "NaN and infinity"),
        ("", {"x": [Decimal("sNaN")]}, "NaN and infinity"),
        ("", {"x": 10**1000}, "1,000 digits"),
        ("", {"x": 1j}, "a complex is not a JSON value"),
        ("", {"x": {1: 2}}, "key that is not a string"),
        ("", {"x": cyclic}, "contains itself"),
    ],
)
def test_a_refused_value_leaves_the_monitor_as_it_was(declared, values, words):
    monitor = Guards.parse(f"{declared} guard g: x == 1").monitor("A")
    monitor.act({"x": 1.0})
    before = monitor.save()
    with pytest.raises(GuardError, match=words):
        monitor.act(values)
    assert monitor.save() == before


def test_an_undeclared_lifeline_has_no_monitor(review):
    with pytest.raises(GuardError, match="did you mean `Tests`"):
        review.monitor("tests")


def test_arguments_in_the_wrong_place_are_type_errors():
    monitor = Guards.parse("guard g: x").monitor("A")
    with pytest.raises(TypeError, match="mapping"):
        monitor.act("merge")
    with pytest.raises(TypeError, match="label is a string"):
        monitor.act(None, {"x": 1})
    with pytest.raises(TypeError, match="fork"):
        copy.deepcopy(monitor)
    assert monitor.stamp.index == 0


@pytest.mark.parametrize("hook", ["record", "on_violation"])
def test_a_hook_that_could_never_run_is_refused(review, hook):
    async def later(_):
        pass

    for wrong in (later, "log.jsonl"):
        with pytest.raises(TypeError, match=hook):
            review.monitor("Tests", **{hook: wrong})


def test_why_does_not_offer_some_of_the_values_as_the_cause():
    guards = Guards.parse("guard g: @B(x == 1 and ok) and @B.x > 0")
    monitor = guards.monitor("A")
    monitor.receive(guards.monitor("B").send({"x": 1}))
    assert monitor.why("g").endswith("the latest B event known is B #1")


def test_values_are_copied_and_unread_ones_ignored():
    lines, items = [], ["a"]
    monitor = Guards.parse('guard g: items == ["a"]').monitor("A", record=lines.append)
    monitor.act(MappingProxyType({"items": items, "socket": object()}))
    assert lines[0]["set"] == {"items": ["a"]}
    items.append("b")
    lines[0]["set"]["items"].append("c")
    assert monitor.decide("g")


def test_objects_count_as_their_json_form():
    class Status(enum.StrEnum):
        PASSED = "passed"

    class Result(pydantic.BaseModel):
        status: Status
        day: datetime.date

    @dataclasses.dataclass
    class Job:
        result: Result
        cost: Decimal
        tags: tuple

    guards = Guards.parse("""guard g: job.result.status == "passed" and job.cost * 3 == 0.3
        and job.result.day == "2026-01-02" and job.tags == ["passed", 1] and event == "passed" """)
    job = Job(Result(status="passed", day="2026-01-02"), Decimal("0.10"), (Status.PASSED, 1))
    monitor = guards.monitor("A")
    monitor.act({"job": job}, Status.PASSED)
    assert monitor.holds("g")


def test_threads_lose_no_event():
    monitor = Guards.parse("guard g: once x").monitor("A")
    threads = [
        threading.Thread(target=lambda: [monitor.act({"x": [1]}) for _ in range(3000)])
        for _ in range(4)
    ]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert monitor.stamp.index == 12_000


def test_no_text_of_the_user_s_enters_the_generated_code():
    guards = Guards.parse(
        """guard EVIL: @"EVIL'"(`EVIL\\n` == "EVIL" or `EVIL`.EVIL matches "EVIL")"""
    )
    for lifeline in ("EVIL'", "other"):
        assert "EVIL" not in guards._compiled.program(lifeline).source


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_a_guard_file_as_people_save_it(write, review, encoding, newline):
    saved = Guards.load(write("g.cpl", REVIEW.read_text().replace("\n", newline).encode(encoding)))
    assert saved.restore(review.monitor("Tests").save()).stamp.lifeline == "Tests"


def test_unreadable_guard_files(write):
    with pytest.raises(GuardError, match=r"g\.cpl:2:16: the text is not UTF-8"):
        Guards.load(write("g.cpl", '\nguard g: x == "é"'.encode("latin-1")))
    with pytest.raises(GuardError, match=r"absent\.cpl: cannot read"):
        Guards.load("absent.cpl")
    with pytest.raises(GuardError, match="nothing would be checked"):
        Guards.parse("let a = true  # and no guard")


def test_an_event_has_no_label_unless_it_is_given_one():
    monitor = Guards.parse('guard g: event == ""').monitor("A")
    for event in (monitor.act, monitor.send, lambda: monitor.receive(monitor.stamp)):
        event()
        assert monitor.holds("g")
    assert monitor.decide("g")


def test_a_recorded_line_names_one_message_alone_and_several_in_a_list():
    guards, lines = Guards.parse("guard g: true"), []
    stamps = [guards.monitor(name).send() for name in "AB"]
    monitor = guards.monitor("C", record=lines.append)
    monitor.receive(stamps[0])
    monitor.receive(stamps)
    assert [line["recv"] for line in lines] == ["A#1", ["A#1", "B#1"]]


def test_stamps_can_be_kept_in_a_set():
    guards = Guards.parse("guard g: @A.x == 1\ninvariant i: true")
    monitor = guards.monitor("A", run="r")
    first, second = monitor.send({"x": [1]}), monitor.send()
    assert len({first, guards.decode(guards.encode(first)), second}) == 2
    assert hash(first) != hash(second)
    assert repr(guards) == "<Guards g, i>"


@pytest.mark.parametrize(
    ("text", "looks_back"),
    [
        ("guard g: x == 1 and not y", False),
        ("guard g: prev x", True),
        ("guard g: @A.x == 1", True),
        ("keep n += 1\nguard g: n > 1", True),
    ],
)
def test_whether_guards_look_at_earlier_events(text, looks_back):
    assert Guards.parse(text)._compiled.plan.looks_back == looks_back


def test_the_options_of_a_conversation_and_of_its_resumption():
    guards = Guards.parse("guard a at Clerk: context.n == 1\nguard b at Clerk: context.n == 2")
    talk = guards.conversation(lifeline="Clerk", guarded={"pay": "a"}, context={"n": 2})
    saved, lines = talk.save(), []
    assert talk.run == ""
    with pytest.raises(Denied, match="a is false at Clerk"):
        guards.resume(saved).call("pay", {})
    guards.resume(saved, guarded={"pay": "b"}).call("pay", {})
    guards.resume(saved, context={"n": 1}, record=lines.append).call("pay", {})
    assert (lines[0]["lifeline"], lines[0]["event"]) == ("Clerk", "pay")


def test_a_state_says_whether_its_invariants_hold():
    guards = Guards.parse("invariant i: x != 1")
    monitor = guards.monitor("A", on_violation=lambda _: None)
    assert monitor._state[SOUND] is True
    for x in (0, 1):
        monitor.act({"x": x})
        assert monitor._state[SOUND] is guards.restore(monitor.save())._state[SOUND] is (x != 1)
