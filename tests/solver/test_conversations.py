"""Questions about conversations (Q16, Q18, Q19), and their soundness (Q21 to Q23)."""

import json
import os
import time
from contextlib import closing

import pytest

from benchmarks import conversations
from hitherto import Guards
from hitherto_checker import compare, sat, valid
from hitherto_checker.smt.z3_process import Z3
from hitherto_checker.solver.answers import bodies_of
from hitherto_checker.solver.problem import Chat, Problem, Question, World
from hitherto_checker.solver.proof import prove_impossible
from hitherto_checker.solver.scope import scope_of
from hitherto_checker.solver.search import unroll
from hitherto_spec import parse_formula, parse_guards

TIME = 600  # seconds, so that no result depends on speed


def ask(formula, at=None, text="", **options):
    guards = Guards.parse(f"{text}\nguard unused: true")
    (answer,) = sat(guards, formula=formula, at=at, timeout=TIME, **{"chat": True} | options)
    return answer


@pytest.fixture
def tools(tmp_path):
    (file := tmp_path / "tools.json").write_text(json.dumps(conversations.TOOLS))
    return file


@pytest.mark.parametrize(
    ("text", "formula", "at", "is_chat"),
    [
        ('guard g at Assistant: event == "a"', "g", None, True),
        ("", "@Tool.failed", None, True),
        ("", "args.n > 1", "Assistant", True),
        ("lifelines User, Assistant, Tool", "true", None, True),
        ("", "args.n > 1", None, False),
        ("guard g at Assistant: score > 1", "g", None, False),
        ("guard g at Assistant: true", "score > 1", None, False),
        ("guard g at Assistant: @Clerk(true)", "true", None, False),
        ("guard g at Assistant: true", "true", "Clerk", False),
        ("lifelines Assistant, Tool", "true", None, False),
    ],
)
def test_the_default(text, formula, at, is_chat):
    answer = ask(formula, at, text, chat=None)
    assert (answer.result, answer.chat) == ("sat", is_chat)


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (
            "guard g:\n@Tol(true)",
            ["--chat"],
            "a.cpl:1: a conversation of one agent has no lifeline",
        ),
        ("guard g: true", ["--chat", "--at", "Clerk"], "no lifeline `Clerk`"),
        ("lifelines Assistant  guard g: true", ["--chat"], "`User`, which is not declared"),
        ("guard g: true", ["--no-chat", "--tools", "t.json"], "a tool list is for conversations"),
        ("guard g: true", ["--tools", "t.json"], "cannot read the tool list"),
        ("guard g: true", ["--transcript", "t.json"], "not about conversations"),
        ("guard g: true", ["--chat", "--transcript", "a.cpl"], "overwrite"),
    ],
)
def test_bad_input(cli, write, text, options, words):
    done = cli("sat", write("a.cpl", text), *options)
    assert (done.exit_code, words in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("formula", "at"),
    [
        ('@Tool.event == "a" and not once event == "a"', "Assistant"),
        ('event == "a" and tool != "a"', "Assistant"),
        ('event == "" and prev args.n == 1 and args.n == 2', "Assistant"),
        ('prev text == "a" and text == "b" and event != "reply"', "Assistant"),
        ("defined(result)", "Assistant"),
        ("defined(context)", "User"),
        ("@Tool(defined(context)) and not defined(context)", "Assistant"),
        ('@User.event == ""', "Assistant"),
        ('event == "a" and @User(true) and not prev true', "Assistant"),
        ("failed != true and failed != false", "Tool"),
        ("args.n == 1 and not @Assistant(once args.n == 1)", "Tool"),
        ('event == "" and @Assistant.event != "reply"', "User"),
        ('seen event == "a" and not once event == "a"', "Assistant"),
    ],
)
def test_what_no_conversation_gives(formula, at):
    answer = ask(formula, at)
    assert (answer.result, "in any conversation of one agent" in answer.message) == ("unsat", True)
    assert ask(formula, at, chat=False).result == "sat"


@pytest.mark.parametrize(
    ("formula", "at", "labels"),
    [
        (
            '@Tool(event == "a" and prev event == "b") '
            'and not once (event == "a" and once event == "b")',
            "Assistant",
            "a b b a",
        ),
        ('event == "a" and @Assistant.event == "b"', "Tool", "a b b a"),
        ('event == "b" and @Assistant(prev event == "a") and not prev true', "Tool", "a b b"),
        ('event == "reply" and tool == "reply"', "Assistant", "reply"),
        ('event == "a" and @Assistant.event == "b" and @User.text == "x"', "Tool", "* * b b a"),
        ('event == "user" and @Assistant.text == "x" and @Tool.failed', "User", "* * reply user"),
        ('result == "x" and result_json.n == 1', "Tool", "* *"),
        ('result_json.n == 1 and failed and context.user == "ann"', "Tool", "* *"),
        (
            'event == "a" and once event == "b" and not once within 1m event == "b"',
            "Assistant",
            "b a",
        ),
    ],
)
def test_a_shortest_conversation_that_check_reads_alike(cli, write, formula, at, labels):
    write("a.cpl", f"invariant never at {at}: not ({formula})")
    done = cli("valid", "a.cpl", "--transcript", "chat.json", "--json", "--timeout", TIME)
    (answer,) = json.loads(done.stdout)["results"]
    found = [line["event"] for line in answer["witness"] if "event" in line]
    assert all(want in ("*", got) for want, got in zip(labels.split(), found, strict=True))
    report = json.loads(cli("check", "a.cpl", "chat.json", "--json").stdout)
    assert [violation["name"] for violation in report["violations"]] == ["never"]
    # The search would win the race against a wrong proof, so that is asked alone.
    with closing(Z3(time.monotonic() + TIME)) as z3:
        question = Question(parse_formula(formula), at, {}, World(chat=Chat()))
        assert not prove_impossible(Problem(question), z3)


def test_a_change_of_context_fits_no_transcript(cli, write):
    formula = 'prev context.user == "ann" and context.user == "bob"'
    assert ask(formula, "Assistant").transcript is None
    done = cli("sat", "-e", formula, "--at", "Assistant", "--transcript", write("chat.json", ""))
    assert "use --witness" in done.stderr
    assert '(context is {"user": "bob"})' in done.stdout


def test_a_witness_is_spelt_out_safely(cli):
    formula = '@Tool(event == "a\\u001b" and failed and result == "no") and @User.text == "hi"'
    done = cli("sat", "-e", f"{formula} and @Tool(@User(true))", "--at", "Assistant")
    assert done.stdout.splitlines()[2:6] == [
        '   1. User says "hi"',
        "   2. Assistant calls a\\u001b {}",
        '   3. Tool fails 2 with "no"',
        "      Assistant receives that",
    ]


def test_declared_types_bind_each_step():
    assert ask("args.n > 0 and args.n < 1", text="var args.n: int").result == "unsat"
    assert ask("on(Tool)", text="var failed: int").result == "unsat"
    assert ask("on(User)", text='var text: "yes" | "no"').witness[0]["set"]["text"] in ("yes", "no")


def test_a_comparison_says_which_runs_it_is_about():
    old, new = (
        Guards.parse(f'invariant i at Assistant: event == "a" -> {test}')
        for test in ('tool == "a" and args.n > 0', "args.n > 0")
    )
    (answer,) = compare(old, new, timeout=TIME)
    assert (answer.result, "every conversation of one" in answer.message) == ("equivalent", True)
    assert compare(old, new, chat=False, timeout=TIME)[0].result == "looser"


@pytest.mark.parametrize(
    ("formula", "wanted"),
    [
        ('event == "a" and not args.n >= 0', "unsat"),
        ('event == "a" and args.n > 0 and args.n < 1', "unsat"),
        ('event == "a" and args.id not in [1, "k"]', "unsat"),
        ('event == "b" and defined(args.n)', "unsat"),
        ('event == "b" and len(args.xs) > 2', "unsat"),
        ('event == "b" and args.xs[0] == "x"', "unsat"),
        ('event == "b" and any(x == "x" for x in args.xs)', "unsat"),
        ('event == "a" and not defined(args.id) and args.xs == "text"', "sat"),
        ('event not in ["a", "b"] and args.n < 0', "sat"),
    ],
)
@pytest.mark.parametrize("at", ["Assistant", "Tool"])
def test_calls_fit_the_tool_list(tools, formula, wanted, at):
    assert ask(formula, at, tools=tools).result == wanted


def test_a_witness_calls_listed_tools_with_all_that_they_require(tools):
    assert ask('event == "a"', "Assistant", tools=tools).witness[0]["set"]["args"] == {"n": 0}
    assert ask("on(Tool)", tools=tools).witness[0]["event"] in ("a", "b")


def test_an_unlisted_name_is_a_warning_in_python(tools):
    with pytest.warns(UserWarning, match="the tool list has no such tool"):
        valid(formula='event != "web_search"', tools=tools, timeout=TIME)


@pytest.mark.parametrize("seed", range(int(os.environ.get("HITHERTO_EXAMPLES", "200")) // 8))
def test_nothing_that_a_live_conversation_shows_is_ruled_out(tools, seed):
    """By the clauses, or by an unrolling of its length. The seeds cover each mix of options."""
    case = conversations.case(seed, steps=5)
    source = parse_guards(case.text)
    scope = scope_of([source], chat=True, tools=tools if case.has_tools else None)
    world = scope.world(World.of(source, enforced=case.enforced))
    formula = parse_formula(case.formula, within=source)
    problem = Problem(Question(formula, case.trace[-1]["lifeline"], bodies_of(source), world))
    steps = sum("event" in line for line in case.trace)
    with closing(Z3(time.monotonic() + TIME)) as z3:
        z3.send(unroll(problem, steps, z3.poll, width=4).script.text())
        assert z3.check() == "sat", case
        assert not prove_impossible(problem, z3), case
