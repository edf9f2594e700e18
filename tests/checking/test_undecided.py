"""A check that may pass only through a slip in the guards is undecided."""

import json
from dataclasses import dataclass

import pytest

from hitherto import Guards
from hitherto.guards.typos import is_typo
from hitherto_checker import TraceError, check

ARGS = {"order": {"total": 5}, "ids": [1], "price": "12"}
TRACE = [
    {"lifeline": "Agent", "event": "get_user", "set": {"tool": "get_user", "args": ARGS}},
    {"lifeline": "Agent", "set": {"status": "failed", "amount": "5000", "limit": 9, "error": None}},
    {"lifeline": "Tests", "set": {"amount": 1, "http.code": 500, "urgent": "true"}},
]


def checked(formula, head="", **options):
    return check(Guards.parse(f"{head}\ninvariant i: {formula}"), TRACE, **options)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ('not stauts == "failed"', "did you mean `status`"),
        ('not @Agent.Status == "failed"', "did you mean `status`"),
        ('not status == "ok" and not stauts == "failed"', "did you mean `status`"),
        ("not args.order.totl > 1", "did you mean `args.order.total`"),
        ("not args.ordr.total > 1", "did you mean `args.order.total`"),
        ("not arg.order.total > 1", "did you mean `args.order.total`"),
        ("not http.cod > 1", "did you mean `http.code`"),
        ("not http_code > 1", "did you mean `http.code`"),
        ('event != "get_users"', "did you mean `get_user`"),
        ('event not in ["pay", "getUser"]', "did you mean `get_user`"),
        ('event == "get_usr" -> args.price < 1', "did you mean `get_user`"),
        ('not tool == "get_uesr"', "tool `get_uesr` never occurs"),
        ("not seen on(Test)", "did you mean `Tests`"),
        ("not @tests.amount > 0", "did you mean `Tests`"),
        ("not @Agent.amount > 100", "compared with a number, but its values are of kind string"),
        ("not @Agent(amount * 2 > 100)", "compared with a number"),
        ("not @Agent(amount > limit)", "compared with `limit`, a number"),
        ('not args.price > 1 and not args.price == "free"', "compared with a number"),
        ("not urgent", "compared with a boolean"),
        ('not limit matches "9"', "compared with a string"),
        ('not limit in ["9"]', "compared with a string"),
        ("not 9 in limit", "compared with a list"),
    ],
)
def test_a_slip_leaves_it_undecided(formula, words):
    report, lenient = checked(formula), checked(formula, lenient=True)
    [reason] = report.undecided
    assert (report.result, words in reason) == ("undecided", True)
    assert (lenient.result, lenient.undecided, lenient.violations) == ("holds", [], [])
    assert reason in lenient.warnings


@pytest.mark.parametrize(
    "formula",
    [
        'event != "refund" and not tool == "refund"',
        'event != "set_user"',
        'event == "get_users" -> once event == "get_user"',
        'event == "get_users" -> once tool == "get_user"',
        'event == "refund" -> args.price < 1 and args.idz == 1',
        'not (tool in ["refund", "pay"] and args.price > 1)',
        "not @Billing(stauts) and not on(Audit)",
        "not defined(coupon) and not args.coupon > 1",
        'not error == "timeout"',
        "not amount > 100",
        'not (limit == "none" or limit == 0)',
        "not 2 in args.ids",
    ],
)
def test_what_simply_did_not_happen_passes(formula):
    report = checked(formula)
    assert (report.result, report.undecided, report.violations) == ("holds", [], [])


def test_a_lifeline_after_at_and_a_misspelt_let():
    guards = Guards.parse("invariant a: true\ninvariant b at Agnet: false")
    assert "did you mean `Agent`" in check(guards, TRACE).undecided[0]
    assert "did you mean `broken`" in checked("not brokn", "let broken = true").undecided[0]


def test_fields_of_objects_are_seen():
    @dataclass
    class Order:
        total: str

    trace = [{"lifeline": "A", "set": {"order": Order("5")}}]
    for formula in ("not order.total > 1", "not order.totl > 1"):
        assert check(Guards.parse(f"invariant i: {formula}"), trace).result == "undecided"


def test_a_violation_outranks_a_doubt():
    report = checked('stauts == "failed"')
    assert (report.result, report.undecided, len(report.violations)) == ("violated", [], 3)


def test_an_undecided_report_cannot_be_read_as_a_pass():
    report = checked('not stauts == "failed"')
    for read in (bool, len, list, lambda found: found == []):
        with pytest.raises(TraceError, match="undecided: variable `stauts`"):
            read(report.violations)
    with pytest.raises(TypeError, match="compare its `result`"):
        bool(report)
    assert "violations=<undecided>" in repr(report)


def test_the_command_says_why_in_every_form(cli, write):
    trace = write("run.jsonl", "".join(json.dumps(line) + "\n" for line in TRACE))
    command = ("check", "-e", 'not stauts == "failed"', trace)
    plain, as_json, lines = (cli(*command, *more) for more in ([], ["--json"], ["--verdicts"]))
    assert [one.exit_code for one in (plain, as_json, lines)] == [3, 3, 3]
    assert "\nUNDECIDED variable `stauts`" in plain.stdout
    assert plain.stdout.endswith(": undecided.\n")
    report = json.loads(as_json.stdout)
    assert (report["result"], report["violations"]) == ("undecided", [])
    assert "`stauts`" in report["undecided"][0]
    assert "undecided: variable `stauts`" in lines.stderr
    lenient = cli(*command, "--lenient")
    assert (lenient.exit_code, "`stauts`" in lenient.stderr) == (0, True)


@pytest.mark.parametrize(
    "pair",
    ["refnd/refund", "pay/pai", "userId/user_id", "a/A", "id/ids", "gte_x/get_x", "größe/gröse"],
)
def test_typos(pair):
    assert is_typo(*pair.split("/"))


@pytest.mark.parametrize(
    "pair",
    [
        "x/y",
        "a/a",
        "plan_a/plan_b",
        "AgentA/AgentB",
        "step1/step2",
        "n1/n12",
        "lock/unlock",
        "args.x/args.y",
    ],
)
def test_other_names(pair):
    assert not is_typo(*pair.split("/"))


@pytest.mark.parametrize(
    ("formula", "values", "result"),
    [
        ("not (5 in b)", [{"b": ["5"]}], "undecided"),
        ("5 not in b", [{"b": ["5", None]}], "undecided"),
        ("not (id in b)", [{"id": "5", "b": [5]}], "undecided"),
        ("not (id in @A.b.c)", [{"b": {"c": [5]}}, {"id": "5"}], "undecided"),
        ("not (id in b)", [{"id": 5, "b": "5"}], "undecided"),
        ("not (id + 1 in b)", [{"id": 4, "b": ["5"]}], "undecided"),
        ("not (event in b)", [{"b": [5]}], "undecided"),
        ("not (5 in b)", [{"b": []}], "holds"),
        ("not (5 in b)", [{"b": ["5"]}, {"b": ["5", 6]}], "holds"),
        ("not (5 in b or '5' in b)", [{"b": ["6"]}], "holds"),
        ("not (id in b)", [{"id": "5", "b": [5]}, {"id": 6}], "holds"),
        ("not (id in b)", [{"id": "5", "b": [5]}, {"b": []}], "holds"),
        ("not (id in b)", [{"id": "5", "b": "67"}], "holds"),
        ("not (id in b)", [{"id": None, "b": [5]}], "holds"),
    ],
)
def test_a_membership_test_must_meet_its_kind_of_member(formula, values, result):
    trace = [{"lifeline": "A", "set": one} for one in values]
    report = check(Guards.parse(f"invariant i: {formula}"), trace)
    assert report.result == result
    assert any("its members are of kind" in one for one in report.warnings) == (result != "holds")
