"""Assumed invariants (Q17), and the actions that they constrain (Q20)."""

import json
from pathlib import Path

import pytest

from hitherto import Guards
from hitherto_checker import check, compare, sat, valid
from hitherto_checker.solver.actions import actions_of
from hitherto_checker.solver.scope import scope_of
from hitherto_spec import parse_guards
from hitherto_spec.errors import GuardError

TIME = 600  # seconds, so that no result depends on speed
SHOP = """
keep paid at Assistant += args.amount when event == "refund"
invariant budget at Assistant: event == "refund" -> paid <= 100
"""
SMALL = 'invariant small at Assistant: event == "refund" -> args.amount <= 50\n'
LARGE = 'invariant large at Assistant: event == "refund" -> args.amount >= 100\n'


def proof(text, formula, **options):
    (answer,) = valid(Guards.parse(text), formula=formula, enforced=True, timeout=TIME, **options)
    return answer


def results(answers):
    return [(answer.name, answer.result) for answer in answers]


@pytest.mark.parametrize("chat", [None, False])
def test_rules_imply_a_goal_only_if_they_are_assumed(chat):
    assert proof(SHOP, "paid <= 100", chat=chat).result == "valid"
    (answer,) = valid(Guards.parse(SHOP), formula="paid <= 100", chat=chat, timeout=TIME)
    assert answer.result == "invalid"


def test_a_negative_refund_makes_room_for_a_large_one():
    answer = proof(SHOP, 'event == "refund" -> args.amount <= 100', at="Assistant")
    first, second = (line["set"]["args"]["amount"] for line in answer.witness)
    assert (answer.result, first < 0, second > 100) == ("invalid", True, True)
    talk = Guards.parse(SHOP).conversation()
    talk.call("refund", {"amount": first})
    talk.call("refund", {"amount": second})


def test_an_invariant_must_follow_from_the_others():
    text = SMALL + 'invariant sane at Assistant: event == "refund" -> args.amount <= 1000'
    answers = valid(Guards.parse(text), enforced=True, timeout=TIME)
    assert results(answers) == [("small", "invalid"), ("sane", "valid")]
    assert "the other invariants have held" in answers[1].message


def test_a_guard_is_asked_under_the_invariants():
    guards = Guards.parse("invariant low: x < 3  guard g at B: @A.x > 5")
    found = [sat(guards, enforced=on, timeout=TIME)[1].result for on in (False, True)]
    assert found == ["sat", "unsat"]


@pytest.mark.parametrize("at", [None, "Assistant"])
def test_invariants_that_leave_no_run_prove_nothing(cli, write, at):
    text = "invariant a at Assistant: defined(text)  invariant b at Assistant: not defined(text)"
    answer = proof(text, "not on(Assistant)", at=at)
    assert (answer.result, "no event of Assistant" in answer.message) == ("vacuous", True)
    assert (
        cli("valid", write("a.cpl", text), "--enforced", "-e", "not on(Assistant)").exit_code == 1
    )


def test_a_proof_says_when_denying_calls_is_not_enough(cli, write):
    text = """
        keep paid at Assistant += @Tool.result_json.n when event == "" and @Tool.event == "refund"
        invariant budget at Assistant: paid <= 100
    """
    answer = proof(text, "paid <= 100")
    assert answer.result == "unenforced"
    assert "Enforcement may not ensure this" in answer.message
    assert "`budget` may be false" in answer.message
    (violation,) = check(Guards.parse(text), answer.second_witness).violations
    assert violation.name == "budget"
    assert "event" not in answer.second_witness[-1]
    ran = cli("valid", write("a.cpl", text), "--enforced", "-e", "paid <= 100", "--timeout", TIME)
    assert ran.exit_code == 1
    old, new = (
        Guards.parse(f"{text} guard g at Assistant: {g}") for g in ("not paid > 200", "true")
    )
    assert compare(old, new, enforced=True, timeout=TIME)[-1].result == "unenforced"


@pytest.mark.parametrize(
    "text",
    [
        SHOP,
        SHOP.replace('event == "refund" -> ', ""),
        SHOP + "invariant calm at Tool: not failed",
    ],
)
def test_a_proof_that_needs_only_denials_has_no_such_warning(text):
    answer = proof(text, "paid <= 100")
    assert (answer.result, "Enforcement" in answer.message) == ("valid", False)


def test_outside_a_conversation_nothing_is_said_to_be_prevented():
    assert "does not prevent it" in proof("invariant low: x < 3", "x < 4").message


def test_there_must_be_something_to_assume():
    guards = Guards.parse("guard g: p")
    for ask in (sat, valid, lambda one, **options: compare(one, one, **options)):
        with pytest.raises(GuardError, match="no invariant"):
            ask(guards, enforced=True)


def test_each_direction_of_a_comparison_assumes_its_own_file():
    cap = 'invariant cap at Assistant: event == "refund" -> args.amount <= {}\n'
    old, wider = (Guards.parse(SMALL + cap.format(limit)) for limit in (60, 70))
    assert compare(old, wider, timeout=TIME)[1].result == "looser"
    assert compare(old, wider, enforced=True, timeout=TIME)[1].result == "equivalent"
    alone = Guards.parse(cap.format(70))
    found = compare(old, alone, enforced=True, timeout=TIME)
    assert results(found) == [("cap", "looser"), ("small", "removed")]
    assert 60 < found[0].witness[-1]["set"]["args"]["amount"] <= 70


def test_an_edit_of_a_keep_is_an_edit_of_its_invariant():
    old, new = (
        Guards.parse(SHOP),
        Guards.parse(SHOP.replace("+= args.amount", "+= 2 * args.amount")),
    )
    assert results(compare(old, new, timeout=TIME)) == [("budget", "stricter")]


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ('invariant i: event == "a" -> p', ["a"]),
        ('invariant i: "a" != event or p', ["a"]),
        ('invariant i: tool == "a" -> p', ["a"]),
        ('let w = event in ["a", "b"]  invariant i: w and q -> p', ["a", "b"]),
        ('let names = ["a", "b"]  invariant i: event in names -> p', ["a", "b"]),
        ('let is(n) = event == n  invariant i: is("a") -> once is("b")', ["a"]),
        ('invariant i at A: @A.event == "a" -> @B.event == "b"', ["a"]),
        ('invariant i: event not in ["", "reply"] -> p', []),
        ('keep n += 1 when event == "a"  invariant i: n < 3', ["a"]),
        ('keep n += 1 when event == "a"  invariant i: event == "b" -> n < 3', ["b"]),
        ('guard g: event == "a" -> p', []),
    ],
)
def test_which_actions_are_constrained(text, wanted):
    source = parse_guards(text)
    assert [action.name for action in actions_of(source, scope_of([source]))] == wanted


def test_two_rules_that_together_forbid_an_action(cli, write):
    other = 'invariant asked at Assistant: event in ["refund", "mail"] -> @User(true)\n'
    answers = sat(Guards.parse(SMALL + other + LARGE), timeout=TIME)
    assert [answer.result for answer in answers] == ["sat"] * 3
    refund, mail = answers[1].actions
    assert results([refund, mail]) == [("refund", "never-allowed"), ("mail", "allowed")]
    assert "`small` and `large` have held" in refund.message
    assert [line.get("event") for line in mail.witness] == ["user", None, "mail"]
    done = cli("sat", write("a.cpl", SMALL + other + LARGE), "--timeout", TIME)
    assert (done.exit_code, done.stdout.count("refund: never-allowed")) == (1, 1)
    assert done.stdout.count("calls mail") == 1
    (first, *_) = json.loads(cli("sat", "a.cpl", "--json", "--timeout", TIME).stdout)["results"]
    assert [action["result"] for action in first["actions"]] == ["never-allowed"]


def test_never_allowed_says_when_denying_calls_is_not_enough():
    text = """
        invariant calm at Tool: not failed
        invariant r at Assistant: event == "retry" -> @Tool.failed
    """
    (retry,) = sat(Guards.parse(text), timeout=TIME)[1].actions
    assert retry.result == "never-allowed"
    assert "Enforcement may not ensure this" in retry.message
    assert retry.second_witness[-1]["event"] == "retry"
    assert [v.name for v in check(Guards.parse(text), retry.second_witness).violations] == ["calm"]


def test_an_action_that_waits_for_one_that_waits_for_it():
    text = """
        invariant x at Assistant: event == "a" -> once event == "b"
        invariant y at Assistant: event == "b" -> once event == "a"
    """
    for answer in sat(Guards.parse(text), timeout=TIME):
        assert "`x` and `y` have held" in answer.actions[0].message


@pytest.mark.parametrize(
    ("rule", "result", "status"),
    [
        ('event != "wipe"', "banned", 0),
        ('event not in ["wipe"]', "banned", 0),
        ('event == "wipe" -> event == "check"', "never-allowed", 1),
    ],
)
def test_a_ban_is_no_finding(cli, write, rule, result, status):
    done = cli("sat", write("a.cpl", f"invariant i at Assistant: {rule}"), "--timeout", TIME)
    assert (done.exit_code, f"wipe: {result}." in done.stdout) == (status, True)


@pytest.mark.parametrize("command", [["sat"], ["valid", "--enforced"], ["compare", "old.cpl"]])
def test_witnesses_with_kept_values_and_times_are_drawn_and_saved(cli, write, command):
    text = SHOP.replace("+=", "within 1d +=")
    write("old.cpl", text.replace("+=", "+= 0 -"))
    outputs = ["--html", "a.html", "--witness", "a.jsonl", "--transcript", "a.json"]
    done = cli(*command, write("new.cpl", text), *outputs, "--timeout", TIME)
    assert (done.stderr, "calls refund" in done.stdout) == ("", True)
    assert "refund" in Path("a.html").read_text("utf-8")
    found = [len(check("old.cpl", file).violations) for file in ("a.jsonl", "a.json")]
    assert found[0] == found[1] >= (command != ["sat"])
