"""`check` on collections, kept values, macros and time. Its reasons, and a monitor's."""

import random
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from hitherto import Guards
from hitherto.guards.reading import value_at
from hitherto_checker import check
from hitherto_checker.checking.evaluation import causal_order, evaluate
from hitherto_checker.checking.explanation import TraceExplainer
from hitherto_checker.checking.replay import Replay
from hitherto_checker.checking.trace import Trace
from hitherto_checker.conformance import features, questions
from hitherto_checker.conformance.generators import mixture
from hitherto_checker.conformance.generators.random_source import RandomSource
from hitherto_spec import TraceError, parse_guards, show_guards
from hitherto_spec.events import Event
from hitherto_spec.guards import syntax
from hitherto_spec.guards.oracle import Oracle
from hitherto_spec.guards.runs import moments
from hitherto_spec.values import spell
from tests.guards.test_policies import without_kept_names
from tests.support import play


def generated(seeds):
    """Guards with one named `g`, a run that they accept, and its oracle."""
    for seed in seeds:
        question = mixture.policy(
            RandomSource(random.Random(seed).randrange), features.chosen(None)
        )
        formula, within = questions.formula_of(question)
        guard = syntax.Definition("guard", "g", formula)
        guards = parse_guards(show_guards(replace(within, definitions={"g": guard})))
        lines = without_kept_names(question["trace"], guards)
        try:
            yield guards, lines, Oracle(moments(lines), guards)
        except TraceError:
            continue


def evaluated(guards, lines):
    trace = Trace(guards._compiled.plan)
    located = ((Event(**line), number, 0) for number, line in enumerate(lines, 1))
    trace.add("run", located, lambda *_: None)
    trace.close()
    return evaluate(guards._compiled, trace, causal_order(trace), lambda *_: None)


def test_every_verdict_is_the_oracles_and_has_a_reason():
    for source, lines, oracle in generated(range(250)):
        guards = Guards.parse(show_guards(source))
        explainer = TraceExplainer(evaluated(guards, lines))
        both = zip(play(guards, lines), play(guards, lines, serialized=True), strict=True)
        for event, (near, far) in enumerate(both):
            verdict = f"g is {spell(event in oracle.named['g'])} at "
            assert explainer.explain("g", event)[0].startswith(verdict)
            assert near.why("g").startswith(verdict)
            # A stamp that was encoded has only the fields that are read. A reason uses no others.
            assert near.why("g") == far.why("g")


def test_a_replay_gives_the_state_of_any_event_in_any_order():
    guards = Guards.parse("keep n += 1  guard g: @A.n > 0")
    lines = []
    for n in range(1500):
        lines += [{"lifeline": "A", "send": n}, {"lifeline": "B", "recv": n // 2}]
    replay, read = Replay(evaluated(guards, lines)), syntax.RemoteKept("A", "n")
    for event in random.Random(0).sample(range(3000), 600):
        value = value_at(guards._compiled, "AB"[event % 2], replay.state(event), read)
        assert value == 1 + (event // 4 if event % 2 else event // 2)


def on_a(label="", time=0, **values):
    return {"lifeline": "A", "event": label, "time": time, "set": values}


def reasons(text, *lines):
    """Of `g` at the last event, from the trace and from a monitor."""
    guards = Guards.parse(text)
    *_, monitor = play(guards, lines)
    told = TraceExplainer(evaluated(guards, lines)).explain("g", len(lines) - 1)[0]
    return [reason.partition("\n")[2] for reason in (told, monitor.why("g"))]


ORDERS = 'keep orders[o.id] = o when event == "look"  guard g: orders[id].status == "open"'
LOOKS = [on_a("look", o={"id": n, "status": "sent", "note": "private"}) for n in range(3)]
SPENT = 'keep spent[who] {} += amount when event == "pay"  guard g: spent[who] <= 10'
PAYS = [on_a("pay", 60 * n, who="w", amount=n) for n in range(1, 6)]
OK = """
keep ok[id] within 10m = true when event == "ok"
drop ok[id] when event == "no"
guard g: ok[id]
"""

REASONS = {
    "entry": (
        ORDERS,
        [*LOOKS, on_a(id=1)],
        'orders[id].status = "sent" (orders[1] written at A #2 (line 2))',
        'orders[id].status = "sent" (orders[1] written at A #2)',
    ),
    "no entry": (
        ORDERS,
        [*LOOKS, on_a(id="1")],
        *['(orders["1"] has no entry)\n    orders is written by `keep orders[o.id] = o when'] * 2,
    ),
    "no key": (ORDERS, LOOKS, *["orders[id].status is not set, since id is not set"] * 2),
    "sum": (
        SPENT.format(""),
        PAYS,
        'spent[who] = 15 (spent["w"] adds 5 at this event, 4 at A #4 (line 4), '
        "3 at A #3 (line 3) and 3 earlier)",
        'spent[who] = 15 (spent["w"] last changed at this event)',
    ),
    "sum in a window": (
        SPENT.format("within 150"),
        PAYS,
        '= 12 (spent["w"] adds 5 at this event, 4 (1m ago) at A #4 (line 4), '
        "3 (2m ago) at A #3 (line 3))",
        '= 12 (spent["w"] adds 5 at this event, 4 (1m ago) at A #4, 3 (2m ago) at A #3)',
    ),
    "expired": (
        OK,
        [on_a("ok", id=1), on_a(time=600.5)],
        "ok[1] has no entry in the last 10m, the latest write being 10m 0.5s ago at A #1",
        "(ok[1] has no entry in the last 10m)",
    ),
    "dropped": (
        OK,
        [on_a("ok", id=1), on_a("no"), on_a()],
        "since it was removed at A #2 (line 2)",
        "(ok[1] has no entry in the last 10m)",
    ),
    "all": (
        'guard g: all(a matches "@us$" for a in to)',
        [on_a(to=["a@us", "b@them", "c@them"])],
        *['fails for 2 of 3 items\n    for a = to[1], a matches "@us$" is false: a = "b@them"'] * 2,
    ),
    "any": (
        "guard g: any(n > 1 for k, n in sizes)",
        [on_a(sizes={"a": 1, "b": 2})],
        *['holds for 1 of 2 items\n    for n = sizes["b"], n > 1 is true: n = 2'] * 2,
    ),
    "no collection": (
        "guard g: all(x for x in xs)",
        [on_a(xs=3)],
        *["xs is no list or object"] * 2,
    ),
    "addends": (
        "guard g: sum(p.n for p in ps) < 3",
        [on_a(ps=[{"n": 1}, {"n": 2.5}])],
        *["= 3.5, from 1 + 2.5"] * 2,
    ),
    "no number": (
        "guard g: sum(p.n for p in ps) < 3",
        [on_a(ps=[{"n": 1}, {"n": "2"}])],
        *['since an item is no number\n    for p = ps[1], p.n = "2"'] * 2,
    ),
    "macro": (
        "let small(n, most) = n <= most  guard g: small(x, 3)",
        [on_a(x=4)],
        *["small(x, 3) is false: it tests `x <= 3`; x = 4"] * 2,
    ),
    "window": (
        'guard g: once within 1h event == "login"',
        [on_a("login"), on_a(time=90061)],
        "last held at A #1 (line 1), 1d 1h 1m 1s ago, which is more than 1h",
        "has held at no event of A in the last 1h",
    ),
    "lapse": (
        "guard g: historically within 1h x",
        [on_a(x=False), on_a(time=90, x=True)],
        "`x` failed at A #1 (line 1), 1m 30s ago",
        "`x` failed 1m 30s ago",
    ),
    "remote": (
        "keep limit[who] at B = n  guard g at A: @B.limit[who] > 5",
        [
            {"lifeline": "B", "set": {"who": 1, "n": 2}},
            {"lifeline": "B", "send": 1},
            on_a(who=1) | {"recv": 1},
        ],
        "= 2 (@B.limit[1] written at B #1 (line 1), as of B #2 (line 2))",
        "= 2 (@B.limit[1] is present as of B #2)",
    ),
}


@pytest.mark.parametrize(("text", "lines", "in_check", "in_monitor"), REASONS.values(), ids=REASONS)
def test_a_reason_names_what_decides(text, lines, in_check, in_monitor):
    checked, live = reasons(text, *lines)
    assert in_check in checked
    assert in_monitor in live
    assert "private" not in checked + live


TYPED = [
    on_a("look", answer={"order_id": 1, "status": "open", "items": [{"price": 3}]}),
    on_a("cancel", id=1, to=[{"address": "a"}], amounts=["1"], flags={"force": True}),
]
KEEP = 'let ans = answer  keep orders[ans.order_id] = ans when event == "look"\n'


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (KEEP.replace("look", "lok") + "invariant g: len(orders) < 5", "did you mean `look`?"),
        (
            KEEP.replace("order_id", "ordr_id") + "invariant g: len(orders) < 5",
            "`answer.order_id`?",
        ),
        (KEEP + 'invariant g: not orders[id].stauts == "x"', "did you mean `answer.status`?"),
        (KEEP + 'invariant g: not ordres[id].status == "x"', "did you mean `orders`?"),
        ('invariant g: not any(a.adress == "b" for a in to)', "did you mean `to.*.address`?"),
        ("invariant g: not any(n > 5 for n in amounts)", "its values are of kind string"),
        ("invariant g: not any(n > 5 for n in id)", "compared with a list or object"),
        ('let is(name) = event == name  invariant g: not is("cancle")', "did you mean `cancel`?"),
        ('invariant g: not once within 1h event == "cancle"', "did you mean `cancel`?"),
        (KEEP + 'invariant g: not orders[id].status == "x"', None),
        ('invariant g: not "quiet" in flags', None),
        ('keep n += answer.staus when event == "refund"  invariant g: n < 5', None),
    ],
)
def test_a_mistaken_name_leaves_a_check_undecided(text, complaint):
    report = check(Guards.parse(text), TYPED)
    assert report.result == ("undecided" if complaint else "holds")
    assert complaint is None or complaint in report.undecided[0]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (on_a(n=1), "`n` is a kept name"),
        (on_a(**{"n.x": 1}), "`n` is a kept name"),
        (on_a(time=None), "this event has none"),
        (on_a(time="noon"), "cannot be read"),
    ],
)
def test_a_line_that_does_not_suit_the_guards_is_located(line, complaint):
    guards = Guards.parse("keep n at A within 1h += 1  invariant g at A: n < 5")
    with pytest.raises(TraceError, match=complaint) as error:
        check(guards, [on_a(), {"lifeline": "B"}, line])
    assert error.value.line == 3


def test_a_time_in_memory_may_be_a_datetime():
    line = on_a(time=datetime(1970, 1, 2, tzinfo=UTC))
    assert check(Guards.parse("invariant g: now() == 1d"), [line]).result == "holds"


def test_milliseconds_do_not_pass_for_seconds():
    guards = Guards.parse("keep n within 1h += 1  invariant g: n < 2")
    report = check(guards, [on_a(time=1767225600000), on_a(time=1767225605000)])
    assert "`time` is read as seconds" in report.undecided[0]
