"""Each rule of the cookbook implies a goal, and does not once it is weakened."""

import re

import pytest

from hitherto import Guards
from hitherto_checker import check, valid
from tests.support import ROOT

TIME = 600  # seconds, so that no result depends on speed
_PAGE = (ROOT / "docs" / "cookbook.md").read_text("utf-8")
RULES = {
    title: re.sub(r"^\.\.\. ", "", text, flags=re.M)
    for title, text in re.findall(
        r'^## ([^\n]*)\n.*?start\(r?"""\n(.*?)\.\.\. """', _PAGE, re.M | re.S
    )
}
# For each, a goal; then a part of the rule, and what weakens it.
GOALS = {
    "Looked up first": (
        'event == "cancel" -> once event == "get_order"',
        'event == "get_order" and ',
        "",
    ),
    "Once for each key": (
        'event == "refund" -> old(refunds)[args.order_id] == 0',
        "<= 1",
        "<= 2",
    ),
    "Budget": ('event == "refund" -> args.amount <= 100', "args.amount > 0 and ", ""),
    "Rate limit": ("mails <= 2", "<= 2", "<= 3"),
    "Expiring approval": (
        'event == "deploy" -> @Tool(once (event == "approve" and not failed))',
        " and not failed",
        "",
    ),
    "Allow-list": (
        'event == "mail" -> "eve@example.org.test" not in args.to',
        r"\Z",
        "",
    ),
    "No sending after a private read": (
        'event == "mail" -> not once (event == "read" and args.path == "public/../keys")',
        r"\Z",
        "|public/.*",
    ),
    "Four eyes": (
        'event == "pay" -> once event == "request"',
        "args.id in asked and ",
        "",
    ),
}


def test_each_rule_has_a_goal():
    assert RULES.keys() == GOALS.keys()


def ask(text, goal):
    (answer,) = valid(Guards.parse(text), formula=goal, at="Assistant", enforced=True, timeout=TIME)
    return answer


@pytest.mark.parametrize("title", GOALS)
def test_a_rule_implies_its_goal(title):
    answer = ask(RULES[title], GOALS[title][0])
    assert (answer.result, "Enforcement" in answer.message) == ("valid", False)


@pytest.mark.parametrize("title", GOALS)
def test_a_weakened_rule_is_got_round(title):
    goal, part, weaker = GOALS[title]
    assert RULES[title].count(part) == 1
    weakened = RULES[title].replace(part, weaker)
    answer = ask(weakened, goal)
    assert answer.result == "invalid"
    judged = Guards.parse(f"{weakened}invariant goal at Assistant: {goal}")
    assert {one.name for one in check(judged, answer.witness).violations} == {"goal"}
