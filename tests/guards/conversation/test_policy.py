"""Options and names that would leave a call unguarded are refused, with how to mend them."""

import pytest

from hitherto import GuardError, Guards
from hitherto.guards.conversation import names
from hitherto.guards.conversation.policy import Policy, require_lifeline

ADD = 'add one, or give `guarded={"TOOL": "GUARD"}`, or the agent\'s `lifeline=`'
NONE = "no invariant is asked at {}, so no call would be checked"


def policy(text, **options):
    return Policy(Guards.parse(text)._compiled, **options)


def refusal(attempt, *arguments, **options):
    with pytest.raises(GuardError) as raised:
        attempt(*arguments, **options)
    return raised.value.message, raised.value.hint


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("guard g: true", {}, (NONE.format("Assistant"), ADD)),
        ("guard g: @Assistant(true)", {}, (NONE.format("Assistant"), ADD)),
        (
            "invariant i at B: true\ninvariant j at A: true\nguard g at Assistant: true",
            {},
            (NONE.format("Assistant"), f"{ADD} (the guards are asked at A, B)"),
        ),
        (
            "guard g: true",
            {"lifeline": "A"},
            (
                NONE.format("A"),
                f"{ADD}; if it is only to be watched, declare it in the file's `lifelines`",
            ),
        ),
        ("invariant i: true", {"lifeline": "Tool"}, ("`Tool` cannot be an agent's lifeline", "")),
        (
            "invariant i at assistant: true",
            {},
            ("the guards name `assistant`, and `Assistant` is another lifeline", ""),
        ),
        (
            "lifelines Assistant, Tool\ninvariant i: true",
            {},
            ("lifeline `User` is not declared", "add it to `lifelines`"),
        ),
        (
            "guard g at A: true",
            {"guarded": {"pay": "g"}},
            ("`g` can be asked only at A, not at Assistant", ""),
        ),
    ],
)
def test_options_that_do_not_fit_the_guards(text, options, expected):
    assert refusal(Guards.parse(text).conversation, **options) == expected


def test_a_front_end_says_how_to_mend_a_lifelines_name():
    compiled = policy("invariant i at Clerk: true").compiled
    assert refusal(require_lifeline, compiled, "clerk", "write {}")[1] == "write Clerk"


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("guard g: true", {"guarded": {"pay": "g"}}),
        ("invariant i at A: true", {"lifeline": "A"}),
        ("invariant i at B: @A(true)", {"lifeline": "A"}),
        ("guard g: on(A)", {"lifeline": "A"}),
        ("lifelines User, Tool, A\nguard g: true", {"lifeline": "A"}),
    ],
)
def test_an_agent_may_be_checked_or_only_watched(text, options):
    call = Guards.parse(text).conversation(**options).call("pay")
    assert call.caller == options.get("lifeline", "Assistant")


@pytest.mark.parametrize(
    ("text", "agents"),
    [
        ("invariant i at A: @B(true) or @Tool(true) or @User(true)", "Own A B"),
        ("lifelines User, Tool, C\ninvariant i: true", "Own C"),
    ],
)
def test_the_agents_are_those_that_the_guards_name(text, agents):
    known = policy(text, lifeline="Own").is_agent
    assert [*filter(known, ["Own", "A", "B", "C", "User", "Tool"])] == agents.split()


def test_a_denial_gives_its_rules_and_what_they_use_once():
    talk = Guards.parse("""
        var args.n: int
        var args.to.name: str
        var text: str
        let most = 5
        let small = args.n < most
        let unused = true
        invariant i at Assistant: small or (small and args.n == 7)
    """).conversation()
    assert talk.try_call("pay", {"n": 9}).rules == (
        "i: small or small and args.n == 7",
        "small: args.n < most",
    )
    assert talk.try_call("pay", {"n": "x"}).rules == ("var args.n: int", "var args.to.name: str")


def test_a_rule_quotes_a_variable_that_has_a_definitions_name():
    assert policy("guard text: `text` == 1").rules(("text",)) == ("text: `text` == 1",)


def test_a_guard_for_a_tool_that_is_not_there():
    check = policy("guard g: true", guarded={"refnud": "g"}).check_tools
    assert refusal(check, ["refund"], "agent") == (
        "`guarded` names `refnud`, and the agent has no such tool",
        "did you mean `refund`?",
    )


@pytest.mark.parametrize(
    ("named", "guarded", "meant"),
    [
        ('["refund_all"]', {}, "refund_it"),
        ('["refund_all", "refund_it"]', {}, None),
        ('["refund_all"]', {"refund_it": "g"}, None),
        ('["refnud_it", "refund_it"]', {}, "refund_it"),
        ('["cancel"]', {}, None),
    ],
)
def test_a_near_miss_of_a_tool_is_warned_of_unless_that_has_its_own_rule(
    named, guarded, meant, caplog
):
    policy(f"guard g: event in {named}", guarded=guarded).check_tools(["refund_it"], "agent")
    first = named.split('"')[1]
    said = f"the guards name `{first}`, and the agent has no such tool; did you mean `{meant}`?"
    assert caplog.messages == [said] * bool(meant)


@pytest.mark.parametrize(
    ("formula", "here", "anywhere"),
    [
        ('not failed and event == "a" and "b" != tool', "a b", "a b"),
        ('event in ["a", 1, "b"] or tool not in ["c"]', "a b c", "a b c"),
        ('"a" in event or "b" not in tool or text == "c" or event == text', "", ""),
        ('@Tool.event == "a" or @Tool.text == "b"', "", "a"),
    ],
)
def test_the_tools_that_a_formula_names(formula, here, anywhere):
    formulas = [part.formula for part in policy(f"guard g: {formula}").compiled.plan.parts]
    found = (names.compared_labels(formulas, remote=remote) for remote in (False, True))
    assert [" ".join(one) for one in found] == [here, anywhere]


def elsewhere(name):
    return (
        f"the guards name the lifeline `{name}`, which has no event here",
        "calls are at Assistant, and answers at Tool; if the file also serves another system, "
        "declare all its `lifelines`",
    )


def unset(name, hint):
    return f"the guards read `{name}`, which no call or answer sets", hint


def no_tool(name, meant):
    hint = f"did you mean `{meant}`? If not, add it to `tools=`"
    return f"the guards name `{name}`, and the engine has no such tool", hint


VARIABLES = "the variables are text, context, tool, args, result, result_json, failed"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('invariant i: event == "refund" -> args.amount < 5 and @Tool(result.ok)', []),
        ('invariant i: event == "reply" or event == "cancel" or args.customer or context.x', []),
        ("invariant i at Agent: odd", [elsewhere("Agent")]),
        ("guard g at Agent: true", []),
        ("keep n at B = 1\ninvariant i: @A(true)", [elsewhere("A"), elsewhere("B")]),
        ("lifelines Assistant, A\ninvariant i at A: odd", []),
        ("lifelines Assistant, A\ninvariant i: odd", []),
        ("lifelines Assistant, Tool\ninvariant i: odd.x.y", [unset("odd", VARIABLES)]),
        ("invariant i at Assistant: amount", [unset("amount", "did you mean `args.amount`?")]),
        ("invariant i: evnet", [unset("evnet", "did you mean `event`?")]),
        ('invariant i: @Tool.event == "refunded"', [no_tool("refunded", "refund")]),
        ('invariant i: event in ["refunded", "refund"]', []),
        ('invariant i: event in ["refnud", "refund"]', [no_tool("refnud", "refund")]),
        (
            "invariant i: args.amont.cents or context.amont",
            [
                (
                    "the guards read `args.amont`, and no tool has that parameter",
                    'did you mean `args.amount`? If not, write `args["amont"]`',
                )
            ],
        ),
        ("invariant i: args.amt", []),
    ],
)
def test_names_that_no_event_of_an_engine_will_have(text, expected):
    found = names.mistakes(policy(text).compiled.plan, ["refund", "replys"], ["amount"])
    assert [(error.message, error.hint) for error in found] == expected
