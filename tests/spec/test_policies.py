"""Macros, collections, kept values and time: their syntax, their errors, and the oracle."""

import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from hitherto_spec import GuardError, TraceError, limits, parse_guards, show_guards, verdicts
from hitherto_spec import parse_formula as parse
from hitherto_spec.errors import BadValue
from hitherto_spec.guards import syntax, walking
from hitherto_spec.guards.data import as_data, file_as_data, file_from_data, from_data
from hitherto_spec.guards.printer import show_formula
from hitherto_spec.values import UNDEFINED, equal, instant, key_of
from tests.strategies import mangled
from tests.support import ROOT

POLICY = r"""
let ans = @Tool.result_json
let has(fs, y) = any(f.id == y for f in fs)
let paying = event == "refund"
keep orders[ans.order_id] at Assistant = ans
keep spent[args.customer] at Assistant within 1d += args.amount when paying
keep approved[args.id] at Boss within 10m = true when event == "approve"
drop approved[args.id] when event == "revoke"
keep price[f.number, cabin] = p for f in ans if f.open for cabin, p in f.prices when p > 0
keep me = id when not defined(old(me))
let cap = 100 if tier == "gold" else 10
invariant budget at Assistant: paying -> spent[args.customer] <= cap and @Boss.approved[args.id]
invariant ours: all(a matches r"@example\.org$" and has(known, a) for a in args.to)
guard fresh: once within 1h x and y since within 500ms now() - instant(t) <= 2d
guard total: sum(price[n, "a"] * len(`n`) for n in [x, 1]) > orders[1].items[-1].price
"""
SCHEMA = json.loads((ROOT / "spec/hitherto_spec/schemas/definitions.schema.json").read_text())


def run(text, *events):
    """The verdicts of `g`. An event is on A unless it says so, and its other keys are variables."""
    own = ("lifeline", "event", "time", "send", "recv")
    trace = [
        {"lifeline": "A", "set": {k: v for k, v in event.items() if k not in own}}
        | {k: v for k, v in event.items() if k in own}
        for event in events
    ]
    source = parse_guards(text)
    assert parse_guards(show_guards(source)) == source
    return [int(holds) for holds in verdicts("g", trace, source)]


def test_a_policy_is_printed_and_written_as_data():
    source = parse_guards(POLICY)
    assert file_as_data(parse_guards(show_guards(source))) == file_as_data(source)
    Draft202012Validator(SCHEMA | {"$ref": "#/$defs/file"}).validate(file_as_data(source))
    for definition in source.definitions.values():
        assert from_data(as_data(definition.body), source) == definition.body
    assert [(k.name, k.at, k.within, k.adds, k.is_table) for k in source.kept.values()] == [
        ("orders", "Assistant", None, False, True),
        ("spent", "Assistant", 86400, True, True),
        ("approved", "Boss", 600, False, True),
        ("price", None, None, False, True),
        ("me", None, None, False, False),
    ]


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("x == [1.5m, 500ms, -2d, 1h, 1e1s]", "x == [90, 0.5, -172800, 3600, 10]"),
        ("x[a, b]", "x[[a, b]]"),
        ("x[0].a.b", 'x[0]["a"]["b"]'),
        ("x == [(1)]", "x == [1]"),
        ("x + y[0] * 2 == 1", "x + ((y[0]) * 2) == 1"),
        ("a if p or q else b if r else c", "a if (p or q) else (b if r else c)"),
        ("all(p for a in x for b in a)", "all(all(p for b in a) for a in x)"),
        ("once within 5 p and q", "(once within 5s p) and q"),
        ("not p since within 5 q or r", "((not p) since within 5s q) or r"),
        ("once within", "once `within`"),
        ("p since within -5 > 0", "p since (`within` - 5 > 0)"),
        ("if if if else else", "`if` if `if` else `else`"),
        ("all(for for for in when if keep)", "all((for) for for in `when` if `keep`)"),
    ],
)
def test_spellings(text, meaning):
    assert parse(text) == parse(meaning) == parse(show_formula(parse(text)))


def test_a_plain_file_has_only_formulas_and_three_members():
    source = parse_guards("let tests = tests.ok  guard g: tests and tests.count > 0")
    path = ["cmp", ">", ["var", "tests.count"], ["lit", 0]]
    let = ["let", "tests", None, ["cmp", "==", ["var", "tests.ok"], ["lit", True]]]
    assert file_as_data(source) == [
        [],
        [],
        [let, ["guard", "g", None, ["and", ["name", "tests"], path]]],
    ]


@pytest.mark.parametrize(
    ("text", "column", "words"),
    [
        (
            'guard g: all(once (event == "look" and id == x.id) for x in xs)',
            14,
            'keep met[id] = true when event == "look"` above, and `x.id in met`',
        ),
        ("guard g: all(once within 1h x == y for x in xs)", 14, "keep met[y] within 1h = true`"),
        ("guard g: any(@B(y == x) for x in xs)", 14, "keep met[KEY] at B"),
        ("guard g: any(true for x in xs if p since x)", 36, "`since` stands between"),
        ("let was(v) = seen v  guard g: any(was(x) for x in xs)", 35, "`seen` stands between"),
        ("keep t[x] = 1 for x in xs when prev x", 32, "`prev` stands between"),
        ("guard g: all(x for x, x in xs)", 23, "twice"),
        ("guard g: all(xs)", 10, "all(x > 0 for x in xs)"),
        ("guard g: len(x for x in xs) > 1", 10, "sum(1 for"),
        ("guard g: lenn(x) > 1", 10, "`len`"),
        ("guard g: x.keys() == 1", 16, "no methods"),
        ("guard g: x == 1 if p else 2", 10, "expected a term"),
        ("guard g: x > 0 for x in xs", 16, "all(...)"),
        ("guard g: prev within 1h p", 10, "no window"),
        ("guard g: once within limit p", 22, "takes a duration"),
        ("guard g: once within 1w p", 22, "ms, s, m, h or d"),
        ("guard g: old(x) == 1", 14, "kept name"),
        ("let f(x) = f(x)", 12, "cannot use itself"),
        ("let f(x) = x  guard g: f(1, 2)", 24, "`f(x)`"),
        ("let f(x) = x  guard g: f", 24, "takes 1 argument"),
        ("let f(x) = x > 0  guard g: f(1) == true", 28, "expected a term"),
        ("let len(x) = 1", 5, "built-in"),
        ("let d = x == true  keep t = d", 29, "formula, not a term"),
        ("keep t = cap  let cap = 5", 10, "before it is defined"),
        ("guard g: d.f  let d = x", 10, "before it is defined"),
        ("let d = d.ok  guard g: d.f", 9, "before it is defined"),
        ("let a = g  guard g: p", 9, "before it is defined"),
        ("let f(x) = g  guard g: p", 12, "before it is defined"),
        ("keep n = n + 1", 10, "old(n)"),
        ("guard g: @A.n > 1  keep n += 1", 12, "before its last"),
        ("keep a = 1  keep b = 1  keep a = 2", 30, "stand together"),
        ("keep a = 1  keep a += 2", 18, "`=` or `+=`"),
        ("keep a at A = 1  keep a = 2", 23, "`at`"),
        ("keep a within 1m = 1  keep a within 61 = 2", 28, "`within`"),
        ("keep a[k] = 1  drop a", 21, "number of keys"),
        ("keep a = 1 if p", 16, "`when`"),
        ("keep a within 1m at A = 1", 18, "at L within D"),
        ("keep a -= 1", 8, "no `-=`"),
        ("keep a[k][j] = 1", 10, "with commas"),
        ("drop a", 6, "never kept"),
        ("keep a = 1  var a.b: int", 17, "is kept"),
        ("keep t[k] = 1  guard g: t", 25, "is a table"),
        ("keep t[k] = old(t)", 13, "is a table"),
        ("keep t[k] = 1  let f(x) = x == 1  guard g: f(@A.t)", 44, "is a table"),
        ("keep t[k] = 1  guard g: sum(t for x in t) > 0", 25, "is a table"),
        ("keep t[k] = 1  keep u = x for x in t", 36, "no order"),
        ("keep t[a, b] += 1  guard g: t[a, b, c] < 5", 29, "has 2 keys"),
        ("keep t[a, b] += 1  guard g: t[args.a] < 5", 29, "has 2 keys"),
        ("keep t[a, b] += 1  let k = @A.x.a  guard g: k not in t", 45, "has 2 keys"),
        ("keep t[a] += 1  guard g: t[a, b] < 5", 26, "has 1 key"),
        ("keep t[a] at A = 1  guard g at B: not (a in t)", 35, "write `@A.t`"),
        ("keep n at A = 1  let f = n > 0  guard g at A: not @B(f)", 47, "no value at B"),
        ("keep n at A = 1  guard g at A: not @B.n > 0", 32, "no value at B"),
        ("var n: int  guard g: n[0] == 1", 22, "never be a list"),
        ('var n: int  let f(x) = x == "a"  guard g: f(n)', 43, 'never be "a"'),
        ("lifelines A  keep n at B = 1", 24, "not declared"),
    ],
)
def test_errors_are_located_and_suggest_the_mend(text, column, words):
    with pytest.raises(GuardError) as caught:
        parse_guards(text)
    assert (caught.value.line, caught.value.column) == (1, column)
    assert words in str(caught.value)


junk = st.sampled_from(["", *"()[],.=", "+=", "ans", "me", "spent", "cap", "has", "once", "1h"])
junk |= st.sampled_from(["keep", "drop", "for", "if", "else", "when", "within", "old", "`f`"])


@given(mangled(POLICY, junk.map(" {} ".format)))
def test_a_mangled_policy_is_printed_back_or_refused_with_a_place(text):
    try:
        source = parse_guards(text)
    except GuardError as error:
        place = error.line, error.column
    else:
        place = 1, 1
        assert parse_guards(show_guards(source)) == source
    assert min(place) >= 1


@pytest.mark.parametrize(
    "data",
    [
        ["defined", ["bound", "x"]],
        ["defined", ["kept", "missing"]],
        ["defined", ["kept", "spent"]],
        ["defined", ["var", "me.id"]],
        ["call", "has", ["lit", 1]],
        ["call", "cap"],
        ["once_within", -1, ["const", True]],
        ["once_within", True, ["const", True]],
        ["all", ["x", "x"], ["var", "xs"], ["const", True], ["const", True]],
        ["all", ["x"], ["var", "xs"], ["const", True], ["prev", ["defined", ["bound", "x"]]]],
    ],
)
def test_data_that_no_text_gives_is_refused(data):
    with pytest.raises(BadValue):
        from_data(data, parse_guards(POLICY))


NAMES = st.sampled_from(["a", "x", "d", "t"]).map(syntax.Variable)
LEAVES = NAMES | st.sampled_from([syntax.Label(), syntax.Now(), syntax.Remote("A", syntax.Label())])
LEAVES |= st.sampled_from([-1, "f", "in", "a.b", True, [1, 2]]).map(syntax.Literal)
WINDOWS = st.sampled_from([0, 0.001, 90, 7200])


def grown(terms):
    atoms = st.builds(syntax.Compare, st.sampled_from(["==", "in"]), terms, terms)
    windowed = st.builds(syntax.OnceWithin, WINDOWS, atoms)
    formulas = atoms | windowed | st.builds(syntax.SinceWithin, WINDOWS, atoms, windowed)
    loops = st.builds(syntax.Loop, st.sampled_from([("x",), ("if", "a")]), terms, formulas)
    return st.one_of(
        st.builds(syntax.Index, terms, terms),
        st.builds(syntax.Arithmetic, st.sampled_from("-*"), terms, terms),
        st.builds(syntax.Conditional, formulas | st.builds(syntax.All, loops, atoms), terms, terms),
        st.builds(syntax.Sum, loops, terms),
        st.builds(syntax.Length, terms),
        st.lists(terms, min_size=1, max_size=2).map(syntax.list_of),
    )


@given(st.recursive(LEAVES, grown, max_leaves=20))
def test_printing_then_parsing_a_term_is_the_identity(term):
    formula = syntax.Compare("==", term, syntax.Literal(True))
    assert parse(show_formula(formula)) == formula == from_data(as_data(formula))


def test_a_macros_loop_does_not_capture_an_argument():
    text = "let has(xs, y) = any(x == y for x in xs)  guard g: all(has(a, x) for x in b)"
    assert run(text, {"a": [1], "b": [2]}, {"b": [1]}) == [0, 1]


def test_a_macros_variable_is_not_captured_by_a_loop():
    assert run("let big(n) = n > x  guard g: all(big(x) for x in xs)", {"x": 1, "xs": [2]}) == [1]


def test_an_argument_is_read_where_its_parameter_stands():
    assert run("let was(v) = prev v == 1  guard g: was(x)", {"x": 1}, {"x": 2}) == [0, 1]


@pytest.mark.parametrize(
    ("text", "macros"),
    [
        ("let ans = @Tool.result_json  invariant x: ans.total <= 5", "ans"),
        ("let d = x  let ok = p  guard g: ok and d.a", "d"),
        ("let d = x  guard g: d and d.a", ""),
        ("let d = x  keep s = 1  guard g: d and d.a", ""),
        ("let d = x  guard g: d and d == 1", "d"),
        ("let d = x  guard g: `d`.a and @A.d.a", ""),
        ("let d = d.ok", ""),
        ("let d = x == true  guard g: d.a", ""),
        ("let d = x == true  let e = d  guard g: e.a", ""),
        ("var x: any  var d.a: any  let d = x  guard g: d.a", ""),
        ('var x: any  var d.a: any  let d = x  guard g: d["a"]', "d"),
        ("let d = x  let e = d  guard g: e.a", "d e"),
        ("let d = x  let e = d  guard g: d.a", "d"),
        ("let d = x  let e = d  guard g: e and d.a", ""),
        ("let d = x  let f(d) = d  guard g: d.a", "d f"),
        ("let d = x  guard g: all(d for d in d.a)", "d"),
        ("let d = x  guard g: all(d.a == 1 for d in y)", ""),
        ("let d = x  keep s = 1 for d in d.a if d when d", "d"),
        ("let d = x  keep s = (1 if d else 2) when d  drop s when d", ""),
        ("let d = x  keep s[d] = 1", "d"),
    ],
)
def test_the_uses_of_a_term_let_say_what_it_is(text, macros):
    source = parse_guards(text)
    assert list(source.macros) == macros.split()
    assert parse_guards(show_guards(source)) == source == file_from_data(file_as_data(source))


@pytest.mark.parametrize("guard", ["d.a == 1", 'd["a"] == 1', "(d).a == 1", "d.a == len(d)"])
def test_a_field_of_a_term_let(guard):
    assert run(f"let d = x  guard g: {guard}", {"x": {"a": 1}}) == [1]


def test_calls_that_double_at_each_step_are_shared():
    text = "let f0(x) = x\n" + "".join(f"let f{n + 1}(x) = f{n}(x) + f{n}(x)\n" for n in range(60))
    text += f"guard g: all(f60(v) == {2**60} for v in xs)"
    assert run(text, {"xs": [1]}, {"xs": [2]}) == [1, 0]
    body = parse_guards(text).definitions["g"].body
    assert len(list(walking.walk(body))) < 200
    assert list(syntax.readings(body)) == [syntax.Variable("xs")]
    assert len({body, parse_guards(text).definitions["g"].body}) == 1
    assert body != parse_guards(text.replace("= x\n", "= 1\n")).definitions["g"].body


@pytest.mark.parametrize("step", ["f{n}(x + x)", "f{n}(x + 1) + f{n}(x + 2)"])
def test_expansions_that_cannot_be_shared_are_refused(step, monkeypatch):
    monkeypatch.setattr(limits, "EXPANDED_NODES", 5000)
    lets = "".join(f"let f{n + 1}(x) = {step.format(n=n)}\n" for n in range(40))
    with pytest.raises(GuardError, match="limit of 5,000"):
        parse_guards("let f0(x) = x\n" + lets)


DEEP = {
    "indexes": lambda n: "guard g: defined(x" + "[0]" * n + ")",
    "keys": lambda n: "guard g: " + "x[" * n + "0" + "]" * n,
    "fields": lambda n: "keep k = x  guard g: k" + ".a" * n,
    "lists": lambda n: "guard g: 1 == " + "[" * n + "x" + "]" * n,
    "lengths": lambda n: "guard g: 1 == " + "len(" * n + "x" + ")" * n,
    "conditionals": lambda n: "guard g: " + "1 if p else " * n + "2",
    "conditions": lambda n: "guard g: " + "(p if " * n + "p" + " else p)" * n,
    "loops": lambda n: "guard g: all(p" + " for a in x" * n + ")",
    "quantifiers": lambda n: "guard g: " + "all(" * n + "p" + " for a in x)" * n,
    "filters": lambda n: "guard g: " + "any(p for i, a in x if " * n + "p" + ")" * n,
    "windows": lambda n: "guard g: " + "once within 1s " * n + "p",
    "arguments": lambda n: "let f(a) = a  guard g: " + "f(" * (n // 2) + "p" + ")" * (n // 2),
    "macros": lambda n: (
        "let f1(a) = a  "
        + "".join(f"let f{i + 1}(a) = f{i}(a)  " for i in range(1, n // 2))
        + f"guard g: f{n // 2}(p)"
    ),
}


@pytest.mark.parametrize("shape", DEEP)
def test_nesting(shape):
    source = parse_guards(DEEP[shape](200))
    assert show_guards(parse_guards(show_guards(source))) == show_guards(source)
    body = source.definitions["g"].body
    assert not syntax.free_names(from_data(as_data(body), source))
    assert len(verdicts(body, [{"lifeline": "A", "time": 0, "set": {"x": [0]}}], source)) == 1
    for depth in (202, 2000):
        with pytest.raises(GuardError, match="limit of 200"):
            parse_guards(DEEP[shape](depth))


def test_what_a_leaf_holds():
    source = parse_guards(
        "keep t[k] = 1  guard g: all(x > n and t[x] == (m if once p else 0) or q for x in @B.xs)"
    )
    body = source.definitions["g"].body
    assert list(map(show_formula, syntax.embedded(body))) == ["true", "once p", "q"]
    assert [as_data(term)[-1] for term in syntax.readings(body)] == ["xs", "n", "m"]
    assert list(syntax.kept_readings(body)) == [syntax.Kept("t")]
    assert (syntax.free_names(body), syntax.free_names(body.body)) == (set(), {"x"})


@pytest.mark.parametrize(
    ("text", "features", "timed"),
    [
        ("let f(x) = x > 1m  guard g: f(y)", "", []),
        ("guard g: len(x) > instant(y)", "collections time", []),
        ("keep n at B within 1m += 1  guard g: @B.n > 1", "kept time", ["B"]),
        ("keep n[k] at B = now()  guard g: 1 in n", "collections kept time", ["B"]),
        ("let d = once within 1s p  guard g at A: d and @B(d)", "time", ["A", "B"]),
        ("guard g at A: seen now() > 1", "time", [None]),
    ],
)
def test_what_a_file_needs(text, features, timed):
    source = parse_guards(text)
    assert walking.file_features(source) == set(features.split())
    assert walking.features(syntax.Named("g"), source) == set(features.split())
    assert walking.timed_lifelines(source) == set(timed)


@pytest.mark.parametrize("time", [None, "soon", True, [1], float("nan")])
def test_a_time_is_read_only_where_it_is_needed(time):
    events = [{"lifeline": "B", "time": time}, {"time": 5}]
    assert run("guard g at A: now() == 5", *events)[1]
    with pytest.raises(TraceError) as caught:
        run("guard g: now() == 5", *events)
    assert caught.value.line == 1


def test_ages_are_exact():
    events = [{"p": True, "time": 0.1}, {"p": False, "time": 0.4}, {"time": Decimal("0.40000001")}]
    assert run("guard g: once within 300ms p", *events) == [1, 1, 0]


def test_a_bad_addition_leaves_the_window_as_any_other():
    events = [{"time": 0, "k": 1}, {"time": 5, "n": 1}, {"time": 6}]
    assert run("keep t[k] within 5 += n  guard g: t[k] == 2 and k in t", *events) == [0, 0, 1]


def test_an_object_is_written_in_the_order_of_its_keys():
    assert run("keep t = v for k, v in o  guard g: t == 2", {"o": {"b": 2, "a": 1}}) == [1]


def test_a_line_may_look_back_and_at_other_lifelines():
    text = "keep n += 1 when not once old(n) == 2  keep m = @B.n  guard g: m == 2"
    events = [{"recv": "m"}, *[{"lifeline": "B"}] * 3, {"lifeline": "B", "send": "m"}]
    assert run(text, *events) == [1, 0, 1, 1, 1]


def test_a_long_run_does_not_exhaust_the_stack():
    text = "keep n = old(n) + 1 if defined(old(n)) else 1  guard g: n == 400"
    assert run(text, *[{}] * 400)[-2:] == [0, 1]


@pytest.mark.parametrize(
    ("line", "refused"),
    [("t[k] = 1", 4), ("t[k] += 1", 4), ("t[k] within 9 += 1", 3), ("t = k * 1e999 * 5", 3)],
)
def test_an_event_past_a_limit_is_refused(line, refused, monkeypatch):
    monkeypatch.setattr(limits, "KEPT_ENTRIES", 2)
    with pytest.raises(TraceError) as caught:
        run(f"keep {line}  guard g: true", *[{"k": k, "time": 0} for k in (1, 1, 2, 3)])
    assert caught.value.line == refused


@pytest.mark.parametrize("line", ["x = {}", "t[{}] = 1", "x += {}"])
def test_a_value_with_shared_parts_is_refused_without_being_copied(line):
    lets = "let a0 = n\n" + "".join(f"let a{n + 1} = [a{n}, a{n}]\n" for n in range(60))
    with pytest.raises(TraceError, match="limit of 1,000,000 values"):
        run(f"{lets} keep {line.format('a60')}  guard g: true", {"n": "a" * 100})


def test_repeated_doubling_meets_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "KEPT_SIZE", 23)
    text = "keep x = [old(x), old(x)] if defined(old(x)) else v  guard g: true"
    with pytest.raises(TraceError) as caught:  # the sizes are 5, 11, 23 and 47
        run(text, *[{"v": {"ab": "c"}}] * 60)
    assert caught.value.line == 4


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("1970-01-02", 86400),
        ("1970-01-01 00:01", 60),
        ("1970-01-01T00:00:00+01", -3600),
        ("1970-01-01T00:00:00-0130", 5400),
        ("1969-12-31t23:59:59,25z", -0.75),
        ("2026-01-01T00:00:00.000000001Z", Decimal("1767225600.000000001")),
        *[(text, UNDEFINED) for text in ("2026-02-30", "2026-01-01T24:00", "2026-01-01Z", 5)],
        *[(text, UNDEFINED) for text in ("20260101", "2026-01-01\n", "\u0662026-01-01")],
    ],
)
def test_instants(text, seconds):
    assert instant(text) == seconds


def test_keys_are_equal_as_values_are():
    scalars = [
        None,
        True,
        False,
        0,
        1,
        Decimal("1.0"),
        0.1,
        Decimal("0.1"),
        Decimal.from_float(0.1),
        "1",
        "",
    ]
    values = [*scalars, *([one] for one in scalars), *({"a": one} for one in scalars), [], {}]
    values += [["boolean", True], {"a": 1, "b": 2}, {"b": 2, "a": 1}, [["a", 1]]]
    for one in values:
        for other in values:
            assert (key_of(other) in {key_of(one)}) == equal(one, other)
