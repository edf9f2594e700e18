"""What the oracle cannot say of kept values and time: errors, formats, and the work done."""

import base64
import json
from datetime import datetime
from decimal import Decimal

import pytest

from hitherto import Denied, GuardError, Guards, StampError
from hitherto.guards import envelope, reading, tables, windows
from hitherto_spec import limits, parse_formula
from hitherto_spec.guards import syntax

BUDGET = """
keep spent[args.customer] at Assistant within 100 += args.amount when event == "refund"
invariant budget at Assistant: event == "refund" -> spent[args.customer] <= 100
"""


class Clock:
    def __init__(self, now=0):
        self.now = now

    def __call__(self):
        return self.now


def payload(text):
    return json.loads(base64.urlsafe_b64decode(text.split(".")[1] + "=="))


def counting(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: calls.append(args) or function(*args))
    return calls


def test_the_clock_is_read_only_where_it_is_needed_and_is_recorded():
    guards, lines = Guards.parse("guard g at A: now() == 7"), []
    guards.monitor("B", clock=pytest.fail, record=lines.append).act()
    monitor = guards.monitor("A", clock=iter([0, 7, 3]).__next__, record=lines.append)
    assert [monitor.decide("g") for _ in range(3)] == [False, True, True]
    assert [line.get("time") for line in lines] == [None, 0, 7, 3]
    assert guards.restore(monitor.save(), clock=Clock(5)).decide("g")
    assert Guards.parse('guard g: now() > instant("2020-01-01")').monitor("A").decide("g")


@pytest.mark.parametrize("time", [None, True, "noon", float("nan"), float("inf")])
def test_an_event_with_no_valid_time_is_refused(time):
    monitor = Guards.parse("guard g: once within 1 x").monitor("A", clock=(clock := Clock(1.5)))
    monitor.act()
    saved, clock.now = monitor.save(), time
    with pytest.raises(GuardError):
        monitor.act({"x": True})
    assert monitor.save() == saved


@pytest.mark.parametrize(
    ("then", "now", "is_recent"),
    [
        (0.1, 0.4, True),  # as floats, these are more than 0.3 apart
        (1800000000.1, 1800000000.4, True),
        (1800000000.1, 1800000000.4000003, False),
        (0.1, Decimal("0.4000000000000000000000000000000001"), False),
        (10**400, 10**400 + 1, False),
    ],
)
def test_a_window_ends_exactly(then, now, is_recent):
    guards = Guards.parse(
        "keep k within 300ms = 1 when x\nguard a: k == 1\nguard b: once within 0.3 x"
    )
    monitor = guards.monitor("A", clock=iter([then, now]).__next__)
    monitor.act({"x": True})
    monitor.act({"x": False})
    assert monitor.holds("a") is monitor.holds("b") is is_recent


@pytest.mark.parametrize("name", ["ok", "ok.field"])
@pytest.mark.parametrize("declared", ["", "var x: any\n"])
def test_a_caller_cannot_set_a_kept_name(name, declared):
    monitor = Guards.parse(f"{declared}keep ok = x\nguard g: ok").monitor("A")
    with pytest.raises(GuardError, match="`ok` is a kept name"):
        monitor.act({"x": False, name: True})


@pytest.mark.parametrize("line", ["t[k] = 1", "t[k] += 1", "t[k] within 9 = 1", "t within 9 += 1"])
def test_nothing_is_evicted(monkeypatch, line):
    monkeypatch.setattr(limits, "KEPT_ENTRIES", 3)
    monitor = Guards.parse(f"keep {line}\nguard g: true").monitor("A", clock=Clock())
    for k in range(3):
        monitor.act({"k": k})
    saved = monitor.save()
    with pytest.raises(GuardError, match="`t` would hold more than the limit of 3 entries"):
        monitor.act({"k": 3})
    assert monitor.save() == saved


@pytest.mark.parametrize(
    ("line", "x", "problem"),
    [
        ("t = x * x", 10**600, "digits"),
        ("t[x * x] = 1", 10**600, "digits"),
        ("t = [old(t), old(t)] if defined(old(t)) else x", 1, "larger than"),
        ("t = [old(t)] if defined(old(t)) else x", 1, "nested"),
        ("t = x", "a" * 5000, "larger than"),
        ("t[y] = 1 for y in [x]", "a" * 5000, "larger than"),
    ],
    ids=range(6),
)
def test_a_write_past_a_limit_is_refused(monkeypatch, line, x, problem):
    monkeypatch.setattr(limits, "KEPT_SIZE", 5000)
    monitor = Guards.parse(f"keep {line}\nguard g: true").monitor("A")
    with pytest.raises(GuardError, match=f"cannot keep `t`: .*{problem}"):
        [monitor.act({"x": x}) for _ in range(300)]


def test_a_literal_that_macros_nest_too_deep_is_not_kept():
    macro, inner = "[" * 100 + "a" + "]" * 100, "[" * 150 + "1" + "]" * 150
    monitor = Guards.parse(f"let f(a) = {macro}\nkeep t = f({inner})\nguard g: true").monitor("A")
    with pytest.raises(GuardError, match=r"cannot keep `t`: .*nested"):
        monitor.act()


def test_a_sum_longer_than_any_number_is_sent_and_saved():
    guards = Guards.parse("keep n at A += x\nkeep t[1] at A += x\nguard g: @A.n + @A.t[1] == 4 * x")
    sender, reader, x = guards.monitor("A", run="r"), guards.monitor("B", run="r"), 10**1000 - 1
    sender.act({"x": x})
    sender.act()
    reader.receive(guards.decode(guards.encode(guards.restore(sender.save()).stamp)), {"x": x})
    assert reader.holds("g")
    assert guards.restore(sender.save()).send({"x": 0}).index == 3


def test_a_stamp_has_only_what_is_read():
    guards = Guards.parse("""
        let answer = @A.row
        keep sent[id] at A = row
        keep keys[id] at A = row
        keep private[id] at A = row
        guard own at A: private[id].card == "1234"
        guard g at B: @A.sent[id].status == answer.status and id in @A.keys
    """)
    stamp = guards.monitor("A", run="r").send({"id": 1, "row": {"status": "ok", "card": "1234"}})
    [record] = payload(guards.encode(stamp))[4]
    assert record[3:] == [[[[1, {"status": "ok"}]]], [{"status": "ok"}], [[[1, {}]]]]
    reader = guards.monitor("B", run="r")
    for copy in (stamp, guards.decode(guards.encode(stamp)), stamp):  # none is taken for a fork
        reader.receive(copy, {"id": 1})
        assert reader.holds("g")


@pytest.mark.parametrize("rows", [[[1, {"a": True}]], [[2, {"a": 1}]], []])
def test_two_tables_of_one_event_are_a_fork(rows):
    guards = Guards.parse("keep t[id] at A = row\nguard g: @A.t[id].a == 1")
    sender, reader = guards.monitor("A", run="r"), guards.monitor("B", run="r")
    reader.receive(stamp := sender.send({"id": 1, "row": {"a": 1}}))
    data = payload(guards.encode(stamp))
    data[4][0][3] = [rows]
    for monitor in (sender, reader):
        with pytest.raises(StampError, match="a different A #1"):
            monitor.receive(guards.decode(envelope.seal(envelope.STAMP, data)))


def test_a_table_too_large_to_send_is_named():
    guards = Guards.parse("keep t[k] at A = 1 for k in ks\nguard g: k in @A.t")
    stamp = guards.monitor("A", run="r").send({"ks": list(range(10_000))})
    with pytest.raises(StampError, match="64 KB") as error:
        guards.encode(stamp)
    assert "keep `t` at the lifeline that reads it" in error.value.hint


def damaged(data):
    """Each piece in turn, replaced by one of every other kind."""
    if isinstance(data, list):
        for n, item in enumerate(data):
            yield from ([*data[:n], other, *data[n + 1 :]] for other in damaged(item))
        yield data[1:]
    yield from (None, "x", -1, 0.5, [], [[]], {"a": 1})


def test_a_misshapen_save_is_refused_or_works():
    guards = Guards.parse("""
        keep t[k] at A within 9 += 1
        keep u[k] at A = old(t)[k] + 1
        keep n at A += 1
        guard g: @A.t[k] + @A.u[k] + @A.n > 0 and once within 5 k == 1
    """)
    monitor = guards.monitor("A", run="r", clock=Clock(1))
    monitor.act({"k": 1})
    monitor.act()
    refused = 0
    for data in damaged(payload(monitor.save())):
        try:
            restored = guards.restore(envelope.seal(envelope.SAVED, data), clock=Clock(20))
        except StampError:
            refused += 1
        else:
            restored.act()
            restored.save()
    assert refused > 300


def test_lines_and_loops_are_skipped_while_their_inputs_stay(monkeypatch):
    writes, sums = (
        counting(monkeypatch, tables, "assigned"),
        counting(monkeypatch, tables, "storable"),
    )
    guards = Guards.parse(
        "keep t[x] = x + 1 for x in xs\ndrop t[k] when event == 'drop'\nguard g: k in t"
    )
    monitor = guards.monitor("A")
    monitor.act({"xs": [1, 2, 3], "k": 2})
    for _ in range(5):
        assert monitor.decide("g")
    assert (len(writes), len(sums)) == (3, 6)
    monitor.act(event="drop")
    assert not monitor.holds("g")
    assert monitor.decide("g")  # the first line writes it again


def test_denied_calls_do_not_each_let_the_same_writes_expire(monkeypatch):
    conversation = Guards.parse(BUDGET).conversation(clock=(clock := Clock()))
    for n in range(1000):
        conversation.abandon(conversation.call("refund", {"customer": n, "amount": 100}))
    checks, saved, clock.now = counting(monkeypatch, windows, "is_recent"), conversation.save(), 101
    for _ in range(20):
        with pytest.raises(Denied):
            conversation.call("refund", {"customer": 0, "amount": 101})
    assert len(checks) == 1000
    assert conversation.save() == saved
    clock.now = 100  # at which, since no event has been later, none has expired
    with pytest.raises(Denied):
        conversation.call("refund", {"customer": 0, "amount": 1})


def test_overwritten_writes_do_not_pile_up():
    monitor = Guards.parse("keep t[k] within 1d = k\nguard g: true").monitor("A", clock=Clock())
    for n in range(2000):
        monitor.act({"k": n % 3})
    _, window = monitor._state[6]
    assert window.end - window.start < 50


def test_a_clock_that_gives_a_datetime_is_told_what_to_give():
    monitor = Guards.parse(BUDGET).monitor("Assistant", clock=datetime.now)
    with pytest.raises(GuardError, match="a `clock` gives seconds"):
        monitor.act({}, "refund")


def test_a_state_can_be_read():
    guards = Guards.parse(BUDGET)
    monitor = guards.monitor("Assistant", clock=iter([5, 6, 7]).__next__)
    for customer, amount in [("a", 1), ("b", 2), ("a", 4)]:
        monitor.act({"args": {"customer": customer, "amount": amount}}, "refund")
    at, source = (guards._compiled, "Assistant", monitor._state), guards._compiled.plan.source
    entries = reading.entries_at(*at, syntax.Kept("spent"))
    assert {key: entry[2] for key, entry in entries.items()} == {"a": 3, "b": 2}
    formula = parse_formula("all(spent[c] > 2 for c in spent)", within=source)
    assert reading.value_at(*at, formula) is False
    assert [reading.value_at(*at, formula.body, {"c": c}) for c in "ab"] == [True, False]
    assert reading.value_at(*at, syntax.Now()) == 7


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("keep t[args.a] = args.b.c for x in args.d when args.e\nguard g: true", set("abde")),
        ("guard g: all(x == @Tool.args.b for x in args.a if once args.c)", set("abc")),
        ("let f(x) = x.b\nguard g: f(args.a) == 1", {"a"}),
        ("guard g: args[k] == args.a", None),
        ("guard g: k in args", None),
        ("guard g: len(args) == 1", None),
        ("keep last = args\nguard g: last.a", None),
    ],
)
def test_the_arguments_that_are_read(text, keys):
    assert Guards.parse(text)._compiled.plan.keys_read("args") == keys


@pytest.mark.parametrize(
    "text",
    [
        "guard g: defined(x" + "[0]" * 195 + ") or true",
        "guard g: " + "all(" * 95 + "y == 1" + " for y in x)" * 95,
        "guard g: all(y == 1" + " for y in x" * 190 + ")",
        "keep t = y" + " for y in x" * 190 + "\nguard g: t == 1",
        "let f0(a) = a == 1\n"
        + "".join(f"let f{n + 1}(a) = f{n}(a) and f{n}(a)\n" for n in range(60))
        + "guard g: all(f60(y) for y in x)",
    ],
    ids=range(5),
)
def test_guards_at_the_limits_compile(text):
    monitor = Guards.parse(text).monitor("A")
    monitor.act({"x": [1]})
    assert monitor.holds("g")


def test_a_formula_is_read_from_the_parts_that_are_written_like_it():
    guards = Guards.parse("guard g: once (x == 1 and y) or once x == 3")
    monitor = guards.monitor("A")
    monitor.act({"x": 1, "y": True})
    monitor.act({"x": 2})
    texts = ["once (x == 1 and y)", "once x == 3", "x == 2 and once (x == 1 and y)"]
    at = guards._compiled, "A", monitor._state
    assert [reading.value_at(*at, parse_formula(text)) for text in texts] == [True, False, True]


def test_a_table_of_one_event_cannot_be_both_there_and_missing():
    guards = Guards.parse("keep t[id] at A = 1\nguard g: @A.t[id] == 1")
    reader, stamp = guards.monitor("B", run="r"), guards.monitor("A", run="r").send({"id": 1})
    reader.receive(stamp)
    data = payload(guards.encode(stamp))
    data[4][0][3] = []
    with pytest.raises(StampError, match="a different A #1"):
        reader.receive(guards.decode(envelope.seal(envelope.STAMP, data)))


def test_a_key_that_is_not_sent_is_no_sign_of_a_fork():
    guards = Guards.parse("keep t[k] at A = 1 for k in ks\nguard g: @A.t['a'] == 1")
    reader, stamp = guards.monitor("B", run="r"), guards.monitor("A", run="r").send({"ks": ["b"]})
    reader.receive([stamp, guards.decode(guards.encode(stamp))])
    data = payload(guards.encode(stamp))
    data[4][0][3] = [[["a", 1]]]
    with pytest.raises(StampError, match="a different A #1"):
        reader.receive(guards.decode(envelope.seal(envelope.STAMP, data)))


def test_a_window_of_assignments_is_restored_as_one():
    guards = Guards.parse("keep t[k] within 9 = v\nguard g: t[k] == 'a'")
    monitor = guards.monitor("A", clock=Clock())
    monitor.act({"k": 1, "v": "a"})
    monitor.act({"k": 2})
    assert payload(guards.restore(monitor.save()).save())[9] == payload(monitor.save())[9]


def test_a_sum_is_spoilt_until_the_write_that_spoils_it_expires():
    guards = Guards.parse("keep n within 9 += v when event == 'add'\nguard g: defined(n)")
    monitor = guards.monitor("A", clock=(clock := Clock()))
    for clock.now, value in enumerate([1, "x", 1]):
        monitor.act({"v": value}, "add")
    assert [monitor.decide("g") for clock.now in (9, 10, 11)] == [False, False, True]


@pytest.mark.parametrize(("first", "second"), [(0.1, 1), (1, 0.1), (0.1, 0.2)])
def test_a_sum_in_a_window_is_exact_as_writes_come_and_go(first, second):
    guards = Guards.parse("keep n within 9 += v when event == 'add'\nguard g: n == total")
    monitor = guards.monitor("A", clock=(clock := Clock()))
    for clock.now, value in enumerate([first, second, 2]):
        monitor.act({"v": value}, "add")
    amounts = [Decimal(str(amount)) for amount in (first, second, 2)]
    for gone in range(3):
        clock.now = 9 + gone
        monitor.act({"total": sum(amounts[gone:])})
        assert monitor.holds("g")


def test_the_expiries_of_a_denied_call_are_not_used_at_an_earlier_time():
    conversation = Guards.parse(BUDGET).conversation(clock=(clock := Clock()))
    for n in range(40):
        conversation.abandon(conversation.call("refund", {"customer": n, "amount": 100}))
    for clock.now, amount in [(200, 101), (201, 101), (100, 1)]:
        with pytest.raises(Denied):
            conversation.call("refund", {"customer": 0, "amount": amount})


@pytest.mark.parametrize("is_rising", [True, False])
def test_times_that_only_exact_numbers_tell_apart(is_rising):
    # The float 0.1 stands for one tenth, though its binary value is above both.
    times = [0.1, Decimal("0.100000000000000001")]
    clock = iter(times if is_rising else times[::-1]).__next__
    monitor = Guards.parse("guard g: now() > 0.1").monitor("A", clock=clock)
    monitor.act()
    assert monitor.decide("g")


def test_a_window_whose_length_no_float_spells():
    guards = Guards.parse("guard g: once within 0.99999999999999999999 event == 'e'")
    monitor = guards.monitor("A", clock=iter([0.5, 1.25, 1.5]).__next__)
    monitor.act(event="e")
    assert [monitor.decide("g"), monitor.decide("g")] == [True, False]


def test_a_window_that_began_at_a_time_that_no_float_spells():
    times = [Decimal("0.49999999999999999999"), 1.25, 1.5]
    monitor = Guards.parse("guard g: once within 1 event == 'e'").monitor(
        "A", clock=iter(times).__next__
    )
    monitor.act(event="e")
    assert [monitor.decide("g"), monitor.decide("g")] == [True, False]


def test_a_value_that_is_sent_whole_beside_one_that_is_not():
    guards = Guards.parse("guard g: @A.x['a'] == @A.y")
    stamp = guards.monitor("A", run="r").send({"x": {"a": [1], "b": 2}, "y": [1]})
    reader = guards.monitor("B", run="r")
    reader.receive([stamp, guards.decode(guards.encode(stamp))])
    assert reader.holds("g")


def test_a_sum_past_the_limit_cannot_be_kept_under_another_name():
    monitor = Guards.parse("keep s += x\nkeep copy = s\nguard g: true").monitor("A")
    monitor.act({"x": 9 * 10**999})
    with pytest.raises(GuardError, match="cannot keep `copy`"):
        monitor.act()


def test_a_formula_that_is_no_part_is_worked_out():
    guards = Guards.parse("let has(n) = x == n\nguard g: x == 1 and y == 1")
    monitor = guards.monitor("A")
    monitor.act({"x": 1, "y": 1})
    at, source = (guards._compiled, "A", monitor._state), guards._compiled.plan.source
    texts = ["x == 1 and y == 2", "has(1)", "has(2)"]
    found = [reading.value_at(*at, parse_formula(text, within=source)) for text in texts]
    assert found == [False, True, False]


def test_whether_guards_use_time():
    texts = ["guard g: x > 0", "guard g at A: now() > 0"]
    assert [Guards.parse(text)._compiled.plan.uses_time for text in texts] == [False, True]


def test_a_program_lists_its_loops_for_the_proof_of_its_code():
    loop = "all(x > 0 for x in xs)"
    program = Guards.parse(f"guard g: {loop}")._compiled.program("A")
    assert list(program.loops) == [parse_formula(loop)]
