import json

import pytest

from hitherto import Guards
from hitherto_checker import lint
from hitherto_spec import parse_guards, verdicts
from tests.solver.test_answers import AMPLE
from tests.support import ROOT

pytestmark = pytest.mark.slow


def findings(text, expected, **options):
    """Holds them to `expected`: each one's name, result, and some words of its message."""
    found = lint(Guards.parse(text), timeout=AMPLE, **options)
    assert [(f.name, f.result) for f in found] == [(name, result) for name, result, _ in expected]
    for finding, (_, _, words) in zip(found, expected, strict=True):
        assert words in finding.message
    return found


def on(tool, rule, name="i"):
    return f'\ninvariant {name} at Assistant: event == "{tool}" -> {rule}\n'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("guard g: p and not p", [("g", "never-true", "")]),
        ("invariant i: p -> once p", [("i", "always-true", "")]),
        ("guard g: x > 3 and x > 2", [("g", "redundant-part", "`x > 2`")]),
        ("guard g: p and (p or q and r)", [("g", "redundant-part", "`p or q and r`")]),
        ("guard g: @A((p or not p) since q)", [("g", "redundant-part", "`p or not p`")]),
        (
            "let a = p and q guard g: a and q",
            [("a", "redundant-part", "`q`"), ("g", "redundant-part", "`q`")],
        ),
        ("let a = p and q guard g: a and q guard h: a or r", [("g", "redundant-part", "`q`")]),
        (
            "guard g: once p guard h: true since p",
            [("h", "equivalent", "`g`"), ("h", "redundant-part", "`true`")],
        ),
        ("guard g at A: p guard h at B: p", []),
        ("guard g at A: @A(p) and p guard h at B: g and q", []),
        ("invariant i: p -> q and not once p", [("i", "redundant-part", "with `false` in")]),
        ("guard g at C: not @Tests(failed)", [("g", "passes-unheard", "Tests")]),
        ('guard g: ok and not (@Tests.status == "failed")', [("g", "passes-unheard", "Tests")]),
        ("guard g: @Boss(not @Tests(failed))", [("g", "passes-unheard", "Tests")]),
        ("guard g: @A(p) <-> q", [("g", "passes-unheard", "A")]),
        ("guard g: @Tests(true) and not @Tests(failed)", []),
        ('guard g: @Tests.status != "failed"', []),
        ("guard g: @A(ok) or @B(ok)", []),
        ("guard g: not @A(true) or @A(ok)", []),
        ("guard g at A: not @A(failed)", []),
    ],
)
def test_vacuous_and_unheard_guards(text, expected):
    for finding, (_, result, words) in zip(findings(text, expected), expected, strict=True):
        if result == "passes-unheard":
            assert verdicts(f"g and not @{words}(true)", finding.witness, parse_guards(text))[-1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("let a = p and (p or q) keep n += 1 when a guard g: n < 3", ["`p or q`"]),
        ("let a = p and q keep n += 1 when a guard g: n < 3", []),
        ("let a = p and q keep n += 1 when a guard g: n < 3 and q and a", ["`q`"]),
        ("let a = p and q guard g: (1 if a else 2) == x", []),
        ("guard g: len(xs) > 0 and any(x > 1 for x in xs)", ["`len(xs) > 0`"]),
        ("guard g: once within 1m p and once p", ["`once p`"]),
    ],
)
def test_idle_parts_among_kept_values_collections_and_time(text, expected):
    found = lint(Guards.parse(text), timeout=AMPLE)
    assert [(f.result, f.message.split(" never")[0]) for f in found] == [
        ("redundant-part", f"The part {part}") for part in expected
    ]


SMALL, LARGE = (
    on("refund", "args.amount <= 50", "small"),
    on("refund", "args.amount >= 99", "large"),
)
OTHER = on("mail", 'args.to == "me"', "other")
# No call is denied by these, so they make no rule about calls needless.
CALM = "invariant calm at Tool: failed == false\n"
UNHEARD = 'invariant deaf at Assistant: event == "" -> not @Tool(true)'
EACH_OTHER = [(name, "never-allowed", "`i` and `j`") for name in "ab"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (SMALL + OTHER + LARGE, [("refund", "never-allowed", "obeys `small` and `large`.")]),
        (on("a", 'once event == "b"') + on("b", 'once event == "a"', "j"), EACH_OTHER),
        (
            'keep n at Assistant += "1" when event == "a"' + on("a", "n <= 3"),
            [("a", "never-allowed", "`i`")],
        ),
        (on("a", 'now() < "2027-01-01"'), [("a", "never-allowed", "`i`")]),
        (on("a", 'now() < instant("tomorrow")'), [("a", "never-allowed", "`i`")]),
        ('invariant i at Assistant: event != "wipe"' + OTHER, []),
        (
            SMALL + OTHER + on("refund", "args.amount <= 70", "loose"),
            [("loose", "implied", "nothing to `small`.")],
        ),
        (
            on("c", 'once event == "b"')
            + on("b", 'once event == "a"', "j")
            + on("c", 'once event == "a"', "k"),
            [("k", "implied", "nothing to `i` and `j`.")],
        ),
        (SMALL + SMALL.replace("small", "twin"), [("twin", "equivalent", "`small`")]),
        (SMALL + OTHER, []),
        (CALM + on("pay", "@Tool(not failed) or not @Tool(true)"), []),
        (UNHEARD + on("pay", "not once @Tool(true)"), []),
        (CALM + "invariant j at Tool: once failed == false", [("j", "implied", "to `calm`.")]),
        (
            SMALL.replace(" at Assistant", "") + on("refund", "args.amount <= 70"),
            [("i", "implied", "nothing to `small`.")],
        ),
    ],
)
def test_what_the_invariants_come_to_together(text, expected):
    findings(text, expected)


@pytest.mark.parametrize(
    ("rule", "test"),
    [
        ("not (args.amount > 100)", "args.amount > 100"),
        ('args.amount > 100 -> @User.text == "yes"', "args.amount > 100"),
        ('args.to != "me" -> @User.text == "yes"', 'args.to != "me"'),
        ('not (args.mode == "force")', 'args.mode == "force"'),
        ("defined(args.id) and not (args.id == 7)", "args.id == 7"),
        ('not ("force" in args.flags)', '"force" in args.flags'),
        ('not args.path matches "secret"', 'args.path matches "secret"'),
        ("len(args.items) > 0 and all(not (i.price > 9) for i in args.items)", "i.price > 9"),
        ("not any(i == 9 for i in args.items)", "any(i == 9 for i in args.items)"),
        ("args.amount <= 100", None),
        ('args.mode == "force" -> @User.text == "yes"', None),
        ("not args.force", None),
        ("args.amount > 0 and not (args.amount > 100)", None),
        ("not once args.amount > 100", None),
    ],
)
def test_a_negated_test_that_passes_on_a_missing_value(rule, test):
    text = on("pay", rule)
    for finding in findings(text, [("i", "passes-undefined", f"`{test}`")] * bool(test)):
        assert finding.witness[-1]["event"] == "pay"
        assert verdicts("i", finding.witness, parse_guards(text))[-1]


def test_unless_another_rule_or_the_tool_list_rules_that_value_out(tmp_path):
    text = on("pay", "not (args.amount > 100)")
    findings(text + on("pay", "args.amount > 0", "positive"), [])
    schema = {"type": "object", "properties": {"amount": {"type": "number"}}}
    for required, expected in ([], [("i", "passes-undefined", "")]), (["amount"], []):
        listed = [{"name": "pay", "inputSchema": schema | {"required": required}}]
        (tools := tmp_path / "tools.json").write_text(json.dumps(listed))
        findings(text, expected, tools=tools)


def results(text, result):
    found = lint(Guards.parse(text), timeout=AMPLE)
    return [finding for finding in found if finding.result == result]


@pytest.mark.parametrize(
    ("text", "is_found"),
    [
        (on("cancel", 'once (@Tool.tool == "look" and @Tool.args.id == args.id)'), True),
        (on("cancel", 'once (event == "look" and args.id == args.id)'), True),
        (on("cancel", "once within 1h args.id in @Tool.result"), True),
        ("let shown(id) = once @Tool.result_json.id == id" + on("cancel", "shown(args.id)"), True),
        ("guard g at A: not stop since @B.commit == commit", True),
        (on("ship", 'once (event == "pay" and args.sum == @Tool.result_json.sum)'), False),
        (on("cancel", '@Tool.args.id == args.id and once event == "look"'), False),
        ("guard g at A: @B.commit == commit since start", False),
    ],
)
def test_a_comparison_that_looks_meant_for_the_present(text, is_found):
    assert len(results(text, "compares-past")) == is_found


@pytest.mark.parametrize(
    ("line", "is_found"),
    [
        ('at Assistant += @Tool.result_json.sum when @Tool.event == "refund"', True),
        ('at Assistant += 1 when event == "" and @Tool(event == "refund")', True),
        ('at Assistant += x for x in @Tool.result_json when @Tool.event == "refund"', True),
        ('at Assistant += 1 when tool == "refund"', True),
        ("at Assistant += args.sum", True),
        ('at Assistant += args.sum when event == "refund"', False),
        ('at Assistant += args.sum if event == "refund" else 0', False),
        ('at Assistant += @Tool.result_json.price when event == "buy"', False),
        ("at Assistant += 1 when @Tool(failed) and not prev @Tool(failed)", False),
    ],
)
def test_an_addition_that_counts_twice(line, is_found):
    found = results(f"\n\nkeep n {line}" + on("a", "n < 2"), "counts-twice")
    assert [(f.name, f.line, bool(f.witness)) for f in found] == [("n", 3, True)] * is_found


APPROVED = 'keep ok[args.id] at Tool within 10m = now() when event == "approve"'


@pytest.mark.parametrize(
    ("text", "is_found"),
    [
        (on("pay", '@Tool(once within 10m event == "approve")'), True),
        (APPROVED + on("pay", "args.id in @Tool.ok"), True),
        (APPROVED + on("pay", "@Tool(len(ok) > 0)"), True),
        (APPROVED + on("pay", "now() - @Tool.ok[args.id] <= 10m"), False),
        (on("pay", 'once within 10m event == "approve"'), False),
        (on("pay", '@Assistant(once within 10m event == "approve")'), False),
    ],
)
def test_a_window_behind_another_lifeline(text, is_found):
    assert len(results(text, "stale-window")) == is_found


def test_findings_are_in_the_order_of_their_lines():
    text = "guard a: p and not p\n\nlet b = q and q\nguard c: b\ninvariant d: true"
    assert [(f.name, f.line) for f in lint(Guards.parse(text), timeout=AMPLE)] == [
        ("a", 1),
        ("b", 3),
        ("d", 5),
    ]


NOT_CLEAN = ("new.cpl", "tangled.cpl", "policy.cpl")


@pytest.mark.parametrize(
    "path",
    sorted(p for p in ROOT.glob("examples/*/*.cpl") if p.name not in NOT_CLEAN),
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_the_examples_are_clean(path):
    assert lint(path, timeout=AMPLE) == []


@pytest.mark.parametrize(
    ("policy", "rule"), [("airline", "reservation_is_looked_up"), ("retail", "order_is_looked_up")]
)
def test_a_whole_policy_has_only_a_rule_that_is_there_for_its_clearer_denial(policy, rule):
    found = lint(ROOT / "examples" / policy / "policy.cpl", timeout=10 * AMPLE)
    assert [(finding.name, finding.result) for finding in found] == [(rule, "implied")]
