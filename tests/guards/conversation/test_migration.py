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
