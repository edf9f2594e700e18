"""Input at each limit works, and input past it is refused."""

import pytest

from hitherto import GuardError, Guards, StampError
from hitherto_checker import TraceError, check
from hitherto_spec import parse_guards, show_guards, verdicts
from tests.support import checker_verdicts, monitor_verdicts

TRACE = [{"lifeline": "A", "set": {"p": True, "x": 1}}]
MB = 1 << 20


NESTINGS = {
    "parentheses": lambda n: "guard g: " + "(" * n + "p" + ")" * n,
    "prefixes": lambda n: "guard g: " + "once " * n + "p",
    "at": lambda n: "guard g: " + "@A(" * n + "on(A)" + ")" * n,
    "implications": lambda n: "guard g: " + "p -> " * n + "p",
    "conjunctions": lambda n: "guard g: " + "p and (" * n + "p" + ")" * n,
    "sums": lambda n: "guard g: " + "x + " * n + "x > 0",
    "lists": lambda n: "guard g: x != " + "[" * n + "]" * n,
    "paths": lambda n: "guard g: p or defined(x" + ".a" * n + ")",
    "names": lambda n: (
        "let n0 = p\n"
        + "".join(f"let n{i + 1} = n{i}\n" for i in range(n - 1))
        + f"guard g: n{n - 1}"
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("shape", NESTINGS)
def test_nesting(shape):
    text = NESTINGS[shape](200)
    source, guards = parse_guards(text), Guards.parse(text)
    assert show_guards(parse_guards(show_guards(source))) == show_guards(source)
    assert verdicts(source.definitions["g"].body, TRACE, source) == [True]
    monitor = guards.monitor("A")
    monitor.act(TRACE[0]["set"])
    assert monitor.why("g").startswith("g is true")
    report = check(guards, [TRACE[0] | {"decide": "g", "result": False}])
    assert report.violations[0].reason.startswith("g is true")
    for depth in (201, 5000):
        with pytest.raises(GuardError, match="limit of 200"):
            Guards.parse(NESTINGS[shape](depth))


@pytest.mark.slow
def test_a_flat_conjunction_of_5000_terms():
    text = " and ".join(f"v{n} == {n}" for n in range(5000))
    trace = [
        {"lifeline": "A", "set": {f"v{n}": n for n in range(5000)}},
        {"lifeline": "A", "set": {"v4321": 0}},
    ]
    for ask in (verdicts, monitor_verdicts, checker_verdicts):
        assert ask(text, trace) == [True, False]
    (violation,) = check(Guards.parse(f"invariant i: {text}"), trace).violations
    assert violation.reason.splitlines()[1:] == ["  v4321 == 4321 is false: v4321 = 0"]


def test_names_that_double_at_each_step_are_not_expanded():
    text = "let n0 = p\n" + "".join(f"let n{i + 1} = n{i} and prev n{i}\n" for i in range(60))
    guards = Guards.parse(text + "invariant i: n60")
    assert len(check(guards, TRACE).violations[0].reason.splitlines()) <= 15
    assert verdicts("n60", TRACE, parse_guards(text)) == [False]


def test_guard_file_size(write):
    text = "guard g: p #".ljust(MB, "x")
    assert repr(Guards.load(write("g.cpl", text))) == "<Guards g>"
    with pytest.raises(GuardError, match="1 MB"):
        Guards.load(write("g.cpl", text + "x"))
    with pytest.raises(GuardError, match="1 MB"):
        Guards.parse(text[:-1] + "é")


@pytest.mark.parametrize("before", ["", '{"lifeline": "A"}\n'])
def test_trace_line_size(write, before):
    def line(size):
        return before + '{"lifeline": "A", "set": {"x": "'.ljust(size - 3, "a") + '"}}\n'

    assert checker_verdicts('x matches "a$"', write("t.jsonl", line(16 * MB)))[-1]
    with pytest.raises(TraceError, match="16 MB") as caught:
        checker_verdicts("x", write("t.jsonl", line(16 * MB + 1)))
    assert caught.value.line == 1 + bool(before)


def test_stamp_size():
    guards = Guards.parse("guard g: @A.x == 1")
    monitor = guards.monitor("A", run="r")
    assert guards.decode(guards.encode(monitor.send({"x": "a" * 49_000}))) == monitor.stamp
    with pytest.raises(StampError, match="64 KB"):
        guards.encode(monitor.send({"x": "a" * 50_000}))
    with pytest.raises(StampError, match="64 KB"):
        guards.decode("hs1." + "a" * 65_536)


@pytest.mark.parametrize("depth", [201, 700, 100_000])
def test_value_nesting(write, depth):
    def trace(depth):
        return write(
            "t.jsonl", '{"lifeline": "A", "set": {"x": %s}}\n' % ("[" * depth + "]" * depth)
        )

    assert checker_verdicts("x == x", trace(200)) == [True]
    with pytest.raises(TraceError, match=r"t\.jsonl:1: .*nested"):
        checker_verdicts("x == x", trace(depth))
