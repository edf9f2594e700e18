"""Resuming under edited guards is refused, or is exact (V15). For limits it is exact (V16)."""

import random
from collections import Counter

import msgspec
import pytest

from hitherto import Denied, Guards, StampError
from hitherto_checker.conformance.generators.conversations import Talker
from hitherto_checker.conformance.generators.random_source import RandomSource
from hitherto_checker.conformance.live.conversations import Driver
from hitherto_spec.conversations import Definition, Resume, Step, only_limits_differ
from hitherto_spec.guards.parser import parse_guards
from tests.guards.conversation import scripts

ANY = "invariant any at Assistant: true\n"


def edited(rng, talker, template):
    """One line is written afresh, added, dropped, or asked everywhere."""
    lines, fresh = template.splitlines(), talker.template().splitlines()
    place = rng.below(len(fresh))
    match rng.below(4):
        case 0 if len(lines) > 2:
            lines.pop()
        case 1:
            head, body = lines[-1].split(":", 1)
            lines[-1] = f"{head.partition(' at ')[0]}:{body}"
        case _:
            names = [line.split()[1].rstrip(":") for line in [*lines, fresh[place]]]
            at = names.index(names[-1])
            lines[at : at + 1] = [fresh[place]]
    return "\n".join(lines) + "\n"


def play(seed, counts):
    rng = RandomSource(random.Random(seed).randrange)
    talker = Talker(rng)
    text = talker.filled(template := talker.template())
    options = {"pay": "g"} if rng.chance(0.3) else {}, rng.chance(0.5)
    live, defined = Driver(text, *options), Definition(text, *options)
    for _ in range(20):
        if rng.chance(0.7):
            step = msgspec.convert(talker.step(), Step)
            assert live.step(step) == defined.step(step), f"seed {seed}"
            continue
        draft = template if rng.chance(0.3) else edited(rng, talker, template)
        new = talker.filled(draft)
        try:
            live.take(Resume(new))
        except StampError:
            assert not only_limits_differ(parse_guards(text), parse_guards(new)), f"seed {seed}"
            counts["refused"] += 1
        else:
            counts["limits" if draft == template else "carried"] += 1
            defined.step(Resume(new))
            text, template = new, draft


@pytest.mark.slow
def test_an_edit_is_refused_or_exact_and_one_of_limits_is_never_refused():
    counts = Counter()
    for seed in range(150):
        play(seed, counts)
    assert min(counts[kind] for kind in ("refused", "limits", "carried")) > 100


def resumed(talk, text):
    return Guards.parse(text).resume(talk.save())


def test_a_new_rule_on_a_calls_own_arguments_needs_no_past():
    talk = Guards.parse(ANY).conversation()
    talk.user("hi")
    talk.answer(talk.call("pay", {"n": 9}), "ok")
    talk = resumed(talk, 'invariant small: on(Assistant) and event == "pay" -> args.n < 5')
    with pytest.raises(Denied):
        talk.call("pay", {"n": 9})


def test_a_past_that_is_gone_is_named():
    talk = Guards.parse(ANY).conversation(run="r")
    talk.call("pay")
    with pytest.raises(StampError, match='`once event == "pay"` needs a past that run `r`'):
        resumed(talk, 'invariant i: not once event == "pay"')


def test_a_waiting_call_whose_arguments_were_not_kept():
    talk = Guards.parse(ANY).conversation()
    talk.call("look", {"n": 9})
    with pytest.raises(StampError, match=r"@Tool\.args\.n"):
        resumed(talk, "invariant i at Assistant: not @Tool.args.n > 5")


def test_what_one_edit_left_blank_is_not_trusted_by_the_next():
    talk = Guards.parse('invariant i at Assistant: @User.event == "user"').conversation()
    talk.user("no")
    talk = resumed(talk, 'invariant i at Assistant: @User.event == "user"\nguard g at Tool: text')
    with pytest.raises(StampError, match=r"@User\.text"):
        resumed(talk, 'invariant i at Assistant: not @User.text == "no"')


def test_what_was_heard_from_outside_cannot_be_worked_out_again():
    text = "invariant i at Assistant: not @Auditor(risk > {})"
    guards = Guards.parse(text.format(9))
    talk = guards.conversation(run="r")
    talk.receive([guards.monitor("Auditor", run="r").send({"risk": 7})])
    with pytest.raises(StampError, match="@Auditor"):
        resumed(talk, text.format(5))


def file_of(lines):
    """Each is a line of a file, or else `A: f` for an invariant at A."""
    return Guards.parse(
        ANY
        + "\n".join(
            line if line.split()[0].islower() else f"invariant i{n} at {line}"
            for n, line in enumerate(lines.split("; "))
        )
    )


FUTURE = ["user yes", "reply no", "call a 2 2, answer a 2", "call b 7, fail b no", "call pay 1 7"]


def verdicts(talk, first):
    told = []
    talk = talk.copy(scripts.start(on_violation=told.append).hooks)
    answers = [f"answer {call.tool} ok" for call in talk.waiting]
    future = [", ".join(answers), *FUTURE]
    scripts.play(talk, ", ".join(future[first:] + future[:first]))
    return [(one.lifeline, one.index, one.name) for one in told]


PAST = "context 1, user hi, call a 3, answer a 3, reply so, call b 4, answer b 4"
WAITING = "call a 3, call b 4"
BOTH = "call a 3 3, answer a ok, reply so"
ROW = "(@Tool.args)"

CARRIED = [
    # Limits.
    ("Assistant: @Tool(args.n < 2)", "Assistant: @Tool(args.n < 5)", PAST),
    ("Assistant: @User(len(text) < 2)", "Assistant: @User(len(text) < 5)", PAST),
    ("Tool: @Assistant(args.n < 2)", "Tool: @Assistant(args.n < 4)", WAITING),
    ("User: @Assistant(args.n < 2)", "User: @Assistant(args.n < 4)", PAST),
    ("User: @Tool(args.n < 2)", "User: @Tool(args.n < 4)", PAST),
    (f"Assistant: @Assistant({ROW}.n < 2)", f"Assistant: {ROW}.n < 5", PAST),
    # What is left of a past.
    ("Tool: @Assistant(args.n < 2)", "Tool: args.n < 2", WAITING),
    ('Tool: seen failed; User: seen event == "b"', 'Tool: seen event == "b"', PAST),
    ("Assistant: @Tool.args.n < 5 and @Tool.failed", "Assistant: not @Tool.failed", PAST),
    ("keep k = 1; keep j = k; User: j == 1", "keep k = 1; keep j = k; User: j == 2", PAST),
    ("keep k = 1; keep j = old(j); User: true", "keep j = old(j); User: j == 2", PAST),
    ("Tool: once args.n < 5", "let few = args.n < 5; Tool: once few", PAST),
    ("Tool: @Assistant.args.n < 4", "Tool: @Assistant.args.n > 3", WAITING),
    ("Tool: (@Assistant.args).n == 3", "Tool: (@Assistant.args).n == 4", WAITING),
    (
        f"User: @Assistant({ROW}.n == 3)",
        f"User: @Assistant({ROW}.n == 3); Assistant: {ROW}.m",
        BOTH,
    ),
    ("keep k at Assistant = text", "keep k at Assistant = text; Assistant: text", "call a"),
    (
        "keep k at Tool = 1 when @User(text); Tool: k",
        "keep k at Tool = 1 when @User(text); Tool: @User(text)",
        "user hi, call a, answer a ok, user yes",
    ),
    ("keep k = 1 when text", "keep k = 1 when text; Assistant: text", "call a"),
    # What coming events set for themselves.
    ("User: true", "Tool: result_json < 5 and args.n < 5 and context.n == 1", PAST),
    ("User: true", "Assistant: now() > 0", PAST),
    ("User: true", 'User: event == "user" -> text == "yes"', PAST),
    ("User: true", "guard g at Assistant: args.n < 5", PAST),
    ("User: true", "guard g at User: text; guard h at Tool: text", PAST),
    ("User: true", 'Assistant: event != "pay" or args.n < 5', PAST),
    ("User: true", 'Assistant: not event == "pay" or args.n < 5', PAST),
    ("User: true", 'Assistant: event == "pay" or event == "a" -> args.n < 5', PAST),
    ("User: true", 'Assistant: (event == "pay" -> args.n < 5) or args.m < 5', PAST),
    ("User: true", 'Assistant: args.n > 5 -> on(Assistant) and event != "pay"', PAST),
    ("User: true", "Assistant: on(Assistant) or args.n < 5", PAST),
    ("User: true", "Assistant: on(Tool) and args.n < 5", PAST),
    ("User: true", "Tool: result == 4", WAITING),
    # What no event sets.
    ("User: true", "Assistant: undeclared == 1; User: args.n < 5", PAST),
    ("Assistant: @User(true)", "Assistant: @User.args.n < 5", "user hi"),
    # What happens to have been kept.
    ('Assistant: event == "pay" -> args.n < 9', "Assistant: args.n < 5", PAST),
    ('Assistant: event == "reply" -> text == "a"', 'Assistant: text == "so"', PAST),
    ("Tool: args.n < 9", "Tool: args.n < 9; Assistant: true", WAITING),
    ("Assistant: args.n < 9", "Tool: args.n < 4", WAITING),
    ("Tool: result; Assistant: @Tool(failed)", "Assistant: @Tool(result == 4)", PAST),
    (
        "Tool: (@Assistant.args).n == 3",
        "Tool: (@Assistant.args).m == 3 and @Assistant(args.n == 3)",
        "call a 3 3",
    ),
    # What has not happened yet.
    ("keep k at Tool = 1; User: @Tool.k", "keep k at Tool = 2; User: @Tool.k", "user hi"),
    ("User: true", "Assistant: @Tool(args.n < 5)", "user hi"),
    ("User: true", "Assistant: @Auditor(once risk) and seen failed", ""),
    ("Tool: @Assistant(true)", "Tool: @Assistant(@User(text))", WAITING),
]


@pytest.mark.parametrize(("old", "new", "past"), CARRIED)
def test_an_edit_that_needs_no_more_than_was_kept_is_as_if_it_had_always_been(old, new, past):
    saved = scripts.play(scripts.start(file_of(old)), past).save()
    guards = file_of(new)
    talk, always = guards.resume(saved), scripts.play(scripts.start(guards), past)
    for first in range(1 + len(FUTURE)):
        assert verdicts(talk, first) == verdicts(always, first)


GONE = [
    # Past operators, and the lines of kept names.
    (
        'Tool: once result matches "a"',
        'Tool: once result matches "b"',
        PAST,
        'once result matches "b"',
    ),
    (
        "Tool: once @User(text) and @Assistant(text)",
        "Tool: once @Assistant(text) and @User(text)",
        PAST,
        "once @Assistant(text)",
    ),
    (
        "Tool: once any(x == 1 for x, y in args)",
        "Tool: once any(x == 1 for y, x in args)",
        PAST,
        "once any(x == 1 for y, x in args)",
    ),
    ("Tool: once args.n < 5", "let most = 6; Tool: once args.n < most", PAST, "once args.n < most"),
    ("keep k[1] = 1; keep k[2] = 3", "keep k[1] = 1; drop k[2] when 3 == 3", PAST, "k"),
    # Variables that an earlier event has left.
    ("User: true", "Assistant: args.n < 5", PAST, "@Assistant.args.n"),
    ("User: true", 'Assistant: text == "so" and args.n < 5', PAST, "@Assistant.args.n"),
    ("User: true", 'User: text == "yes"', PAST, "@User.text"),
    ("User: true", 'guard g at Assistant: text == "so"', PAST, "@Assistant.text"),
    ("User: true", 'Assistant: not event != "reply" -> args.n < 5', PAST, "@Assistant.args.n"),
    ("User: true", 'Assistant: event == "pay" or args.n < 5', PAST, "@Assistant.args.n"),
    ("User: true", "Assistant: on(Assistant) and args.n < 5", PAST, "@Assistant.args.n"),
    ("User: true", "Assistant: args.n < 5 and on(Assistant)", PAST, "@Assistant.args.n"),
    ("User: @Tool(true)", "Assistant: args.n < 5 and @Tool(true)", PAST, "@Assistant.args.n"),
    ("User: true", "Assistant: any(args.n < 5 for x in [1])", PAST, "@Assistant.args.n"),
    ('Assistant: event == "pay" -> args.n', "Assistant: args.m < 5", PAST, "@Assistant.args.m"),
    ('Assistant: event == "pay" -> args.n', "Assistant: len(args) < 5", PAST, "@Assistant.args"),
    ('Assistant: event == "reply" -> text', "Assistant: text or tool", "call a", "@Assistant.tool"),
    ("Assistant: args.n", "Tool: args.m < 5", WAITING, "@Tool.args.m"),
    # Other lifelines' records.
    ("User: true", "Assistant: @Tool(true)", PAST, "@Tool(true)"),
    ("User: true", "Assistant: @Auditor.risk < 5", "user hi", "@Auditor.risk"),
    ("Assistant: @Tool(true)", "Assistant: @Tool.result == 4", PAST, "@Tool.result"),
    ("Assistant: @Tool(true)", "Assistant: @Tool(now() < 5)", PAST, "@Tool(now())"),
    (
        "keep k at Tool += 1; Assistant: @Tool(true)",
        "keep k at Tool += 1; Assistant: @Tool(old(k) < 5)",
        PAST,
        "@Tool(old(k))",
    ),
    (
        "Tool: @Assistant(args.n)",
        "Tool: @Assistant(args.m)",
        "call a 1, call b 1 1",
        "@Assistant(args.m)",
    ),
    (
        "Tool: @Assistant.args.n",
        "let most = 5; Tool: @Assistant(args.n < most)",
        WAITING,
        "@Assistant(args.n < most)",
    ),
    (
        "keep k at Assistant += 1; Tool: @Assistant.args.n",
        "keep k at Assistant += 1; Tool: @Assistant.k < 2",
        WAITING,
        "@Assistant.k",
    ),
    (
        "Tool: (@Assistant.args).n == 3",
        "Tool: (@Assistant.args).m == 3",
        "call a 3 3, call b 4 4",
        "@Assistant.args",
    ),
    (
        "Tool: (@Assistant.args).n == 3",
        "Tool: len(@Assistant.args) == 3",
        "call a 3 3, call b 4 4",
        "@Assistant.args",
    ),
    (
        "Assistant: @Tool((@Assistant.args).n == 3)",
        "Assistant: @Tool((@Assistant.args).m == 3)",
        "call a 3 3, answer a ok",
        "@Assistant.args",
    ),
    (
        "Assistant: @Tool(failed); User: @Assistant(true)",
        "Assistant: @Tool(@Assistant(args.n < 5))",
        PAST,
        "@Assistant.args.n",
    ),
    (f"User: @Assistant({ROW}.n == 3)", f"User: @Assistant({ROW}.m == 3)", BOTH, "@Tool.args"),
    (
        f"User: @Assistant({ROW}.n == 3)",
        f"User: @Assistant({ROW}.n == 3) and @Assistant({ROW}.m)",
        BOTH,
        "@Tool.args",
    ),
    # A variable that has a definition's name is quoted.
    ("User: true", "let text = true; Tool: once `text` == 1", PAST, "once `text` == 1"),
    ("User: true", "let text = true; Assistant: @Tool(`text` == 1)", PAST, "@Tool(`text` == 1)"),
    # Of several agents, one may yet learn what another knows.
    (
        "Other: @User.text",
        "Other: @User(text)",
        "to Other, call a, to Assistant, user hi, reply so",
        "@User(text)",
    ),
]


@pytest.mark.parametrize(("old", "new", "past", "named"), GONE)
def test_an_edit_that_needs_more_is_refused_and_names_it(old, new, past, named):
    saved = scripts.play(scripts.start(file_of(old)), past).save()
    with pytest.raises(StampError) as raised:
        file_of(new).resume(saved)
    assert (raised.value.message, raised.value.hint) == (
        f"the guards have changed, and `{named}` needs a past that the conversation has not kept",
        "go on with the guards that it had, or start a new run",
    )
