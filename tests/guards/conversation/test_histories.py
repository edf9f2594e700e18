"""Several histories are as several conversations, and a tail of steps is as the state."""

import pytest

from hitherto import Denied, Guards, StampError
from hitherto.guards.conversation import saving, steps
from hitherto.guards.conversation.conversation import Conversation
from hitherto.guards.conversation.histories import IN_DOUBT, MOST, Histories, Tail
from tests.guards.conversation.scripts import ONCE, TYPED, having, pasts, play, start

SCRIPT = (
    "at 2, user hi, context 1, reply so, at 3, call a 1, call bad 2, at 4, fail bad no 7, "
    'context 2, answer a "8", call b, answer b [9] 6'
)
TIMED = Guards.parse("invariant i: now() > 0")
PASTS = ("", "call mail, answer mail ok", "user hi, call sign, call sign, call sign")


def test_each_event_goes_to_every_history():
    script = f"{SCRIPT}, to Other, call c 1, to Assistant, answer c ok"
    early = [f"at 1, {past}" for past in PASTS]
    apart = [having(past) for past in early]
    for one in apart:
        for call in one.waiting:
            one.abandon(call)
    talk = Histories.of(apart[0].copy(), [one.copy() for one in apart[1:]])
    untouched = talk.copy()
    play(talk, script)
    assert pasts(talk) == pasts(having(*(f"{past}, {script}" for past in early)))
    assert pasts(untouched) == pasts(having(*early))


def test_a_call_waits_in_every_history_until_it_is_answered_or_abandoned():
    talk = having("", "user hi")
    talk.answer(talk.call("a", id="1"), "ok")
    lost, _ = talk.call("b", id="2"), talk.call("c", id="3")
    for _ in range(2):
        talk.abandon(lost)
    assert [[call.id for call in one.talk.waiting] for one in talk.twins()] == [["3"]] * 2
    script = "call a, answer a ok, call b, call c"
    assert pasts(talk) == pasts(having(script, f"user hi, {script}"))


def test_a_call_that_was_only_observed_and_is_no_event_is_none_in_any_history():
    talk = having("", "user hi", guards=TYPED, mode="observe")
    talk.answer(talk.call("a", {"n": "many"}), "ok")
    assert pasts(talk) == pasts(having("", "user hi", guards=TYPED))


LIMITS = Guards.parse("""
let mails = event == "mail"
let lately = once within 9 event == ""
invariant one at Assistant: mails -> context.vip or not (lately and prev once mails)
invariant small at Assistant: event == "mail" -> args.n < 5
""")


@pytest.mark.parametrize("scripts", [("", "call mail"), ("call mail", "")])
def test_a_call_is_allowed_only_if_every_history_allows_it(scripts):
    options = {"guards": LIMITS, "run": "r", "context": {"vip": False}}
    talk = having(*(f"at 1, user hi, {script}" for script in scripts), **options)
    sure = vars(having("at 1, user hi, call mail, at 2", **options).try_call("mail", {"n": 1}))
    doubted = {key: f"{IN_DOUBT} {sure[key]}" for key in ("reason", "message", "for_model")}
    found = {}
    for time, number in [(2, 1), (2, 9), (20, 1)]:
        (copy := talk.copy()).time = time
        found[time, number] = copy.try_call("mail", {"n": number})
    assert vars(found[2, 1]) == sure | doubted
    assert found[2, 9].names == (("one", "small") if scripts[0] else ("small",))
    assert IN_DOUBT not in found[2, 9].reason
    assert not isinstance(found[20, 1], Denied)


def test_the_hooks_hear_of_one_history_and_of_no_trial():
    lines = []
    talk = having("", "user hi").copy(start(record=lines.append).hooks)
    talk.call("a")
    assert [line["event"] for line in lines] == ["a"]


def test_histories_that_no_guard_could_tell_apart_are_one():
    talk = having("", "call a, call a", "call mail", "user hi, call mail", guards=ONCE)
    talk = play(Histories.of(*restored(talk)), "call b, answer b ok, user hi, reply so")
    talk.merge()
    assert len(talk.twins()) == 2


def restored(talk, monitors=None):
    policy = saving.SavedPolicy.of(talk.policy)
    first, *others = (
        Conversation.resume(
            saving.Saved(policy, "", "chat", "Assistant", None, one, []), talk.policy, talk.hooks
        )
        for one in Histories.split(talk.saved_monitors() if monitors is None else monitors)
    )
    return first, others


def test_all_histories_are_stored():
    talk = having("user hi", "call a", "call b")
    assert [*talk.saved_monitors()] == ["User", "Assistant", "1\nAssistant", "2\nAssistant"]
    assert pasts(Histories.of(*restored(talk))) == pasts(talk)


def test_too_many_histories_stop_the_run():
    talk = having(*(f"call a {n}" for n in range(MOST)))
    talk.merge()
    with pytest.raises(StampError) as raised:
        talk.merge(having("call b").twins())
    assert (raised.value.message, raised.value.hint) == (
        "so many calls may or may not have run that the guards' verdicts cannot be known",
        "give each of them its answer in the history, or start a new conversation",
    )


def keeping(*terms):
    lines = [f"keep t{n}[count] = {term}" for n, term in enumerate(("event", *terms))]
    return Guards.parse("\n".join(["keep count += 1", *lines, 'invariant i: event != "bad"']))


def with_a_tail(guards, script="at 1, user first"):
    talk = having(script, guards=guards)
    talk.tail = Tail(talk.saved_monitors())
    return talk


@pytest.mark.parametrize(
    ("terms", "kept"),
    [
        (["now()", "text", "args", "result", "result_json", "failed", "context"], "hi so no 8 [9]"),
        (["result"], "no 8 [9]"),
        (["result_json"], "8"),
        (["failed"], ""),
    ],
)
def test_a_tail_gives_the_state_and_holds_only_what_the_guards_read(terms, kept):
    talk = play(with_a_tail(keeping(*terms)), SCRIPT).copy()
    monitors, taken = talk.tail
    again, _ = restored(talk, monitors=monitors)
    steps.replay(again, loaded := list(map(steps.load, taken)))
    assert again.saved_monitors() == talk.saved_monitors()
    said = [step.text for step in loaded if isinstance(step, steps.Said)]
    results = [step.result for step in loaded if isinstance(step, steps.Answered)]
    apart = [step.structured for step in loaded if isinstance(step, steps.Answered)]
    assert apart == ([(7,), (), (6,)] if "result_json" in terms else [(None,), (), (None,)])
    assert [text.strip('"') for text in said + results if text] == kept.split()


def test_a_denied_call_is_not_in_a_tail_and_an_untimed_step_is():
    talk = with_a_tail(keeping(), "")
    with pytest.raises(Denied):
        talk.call("bad")
    talk.answer(talk.call("a"), "ok")
    talk.hand_to("Assistant")
    assert talk.tail.steps == (
        '["called",0.0,null,1,"a",{}]',
        '["answered",0.0,null,1,null,false,[]]',
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda talk: talk.hand_to("Other"),
        lambda talk: talk.merge(having("call a", guards=TIMED).twins()),
        lambda talk: Histories.of(talk, [start(TIMED)]),
        lambda talk: play(talk, "at null, user hi"),
        lambda talk: play(talk, "user hi, " * 1001),
    ],
)
def test_a_tail_that_would_not_tell_all_or_would_be_long_is_dropped(change):
    talk = with_a_tail(TIMED)
    change(talk)
    assert talk.tail is None
