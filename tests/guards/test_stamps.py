import json
import pickle
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hitherto import Guards, StampError
from hitherto.guards import envelope
from hitherto.guards import monitor as monitors

TEXT = "guard g: @Tests.status == 'passed' and @Tests(once ran) and not seen alarm"
GUARDS = Guards.parse(TEXT)
PASSED = {"status": "passed", "ran": True}
KEY = b"a shared secret"


def monitor(name, guards=GUARDS, run="r"):
    return guards.monitor(name, run=run)


def assert_refused(receiver, stamp, words):
    before = receiver.save()
    with pytest.raises(StampError, match=words):
        receiver.receive(stamp, {"status": "changed"})
    assert receiver.save() == before


def test_a_stamp_from_another_run_or_other_guards():
    other = Guards.parse(TEXT.replace("passed", "ok"))
    assert_refused(monitor("C"), monitor("Tests", run="other").send(), "from run `other`")
    assert_refused(monitor("C"), monitor("Tests", other).send(), "other guards")
    assert_refused(monitor("C"), GUARDS.encode(monitor("Tests").send()), "guards.decode")
    for refuse in (
        lambda: GUARDS.encode(monitor("Tests", other).send()),
        lambda: GUARDS.decode(other.encode(monitor("Tests", other).send())),
        lambda: GUARDS.restore(monitor("Tests", other).save()),
    ):
        with pytest.raises(StampError, match="other guards"):
            refuse()


def test_comments_layout_and_spelling_do_not_count():
    same = Guards.parse(
        '# hi\nguard g:\n (@Tests.status == "passed" && @Tests((once ran))) ∧ !P alarm'
    )
    committer = monitor("C")
    committer.receive(monitor("Tests", same).send(PASSED))
    assert committer.holds("g")


def test_a_restart_with_a_fresh_monitor_is_an_error_and_never_the_older_pass():
    tests, committer, restarted = monitor("Tests"), monitor("C"), monitor("Tests")
    tests.act()
    committer.receive(tests.send(PASSED))
    assert_refused(restarted, committer.stamp, "another identity")
    for _ in range(3):  # with a lower, the same, and a higher number
        assert_refused(committer, restarted.send({"status": "failed"}), "another identity")
    assert_refused(monitor("D"), [tests.stamp, restarted.stamp], "another identity")


def test_restoring_keeps_the_identity():
    tests, committer = monitor("Tests"), monitor("C")
    committer.receive(tests.send(PASSED))
    committer.receive(GUARDS.restore(tests.save()).send({"status": "failed"}))
    assert not committer.holds("g")


def test_going_back_to_an_older_save():
    tests, committer = monitor("Tests"), monitor("C")
    tests.act()
    older = GUARDS.restore(tests.save())
    committer.receive(tests.send(PASSED))
    assert_refused(older, committer.stamp, "knows Tests #2, but Tests has had only 1")
    assert_refused(committer, older.send({"status": "failed"}), "a different Tests #2")


def test_one_bad_stamp_refuses_the_whole_join():
    good, bad = monitor("Tests").send(PASSED), monitor("X", run="other").send()
    assert_refused(monitor("C"), [good, bad], "from run")


def test_encoding_fits_a_header_and_round_trips():
    stamp = monitor("Tests", run="é\r\n").send({"status": ["\ud800", 0.1, {"a": None}, 10**30]})
    for key in (None, KEY):
        text = GUARDS.encode(stamp, key=key)
        assert re.fullmatch(r"[A-Za-z0-9._-]+", text)
        assert GUARDS.decode(text, key=key) == GUARDS.decode(text.encode(), key=key) == stamp
    assert pickle.loads(pickle.dumps(stamp)) == stamp


@pytest.mark.parametrize(
    ("signed", "checked", "words"),
    [
        (KEY, b"other", "another key"),
        (KEY, None, "is signed"),
        (None, KEY, "not signed"),
        (KEY, b"", "not empty"),
        (KEY, "text", "is bytes"),
    ],
)
def test_signatures(signed, checked, words):
    text = GUARDS.encode(monitor("Tests").send(), key=signed)
    with pytest.raises(StampError, match=words):
        GUARDS.decode(text, key=checked)


@pytest.mark.parametrize("key", [None, KEY])
def test_every_changed_or_missing_character_is_noticed(key):
    text = GUARDS.encode(monitor("Tests").send(PASSED), key=key)
    for n, char in enumerate(text):
        for damaged in (text[:n], text[:n] + ("B" if char == "A" else "A") + text[n + 1 :]):
            with pytest.raises(StampError):
                GUARDS.decode(damaged, key=key)


json_junk = st.recursive(
    st.sampled_from([None, True, -1, 0, 1, 1.5, 2**70, "", "1", "01", "x"]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.just("a"), inner),
    max_leaves=5,
)


@given(st.data(), st.booleans())
def test_a_well_sealed_but_misshapen_payload_is_refused_or_harmless(data, saved):
    tests = monitor("Tests")
    stamp, format_ = tests.send(PASSED), envelope.SAVED if saved else envelope.STAMP
    payload = holder = envelope.unseal(format_, tests.save() if saved else GUARDS.encode(stamp))
    while True:
        place = data.draw(st.integers(0, len(holder) - 1))
        if not (isinstance(holder[place], list) and holder[place] and data.draw(st.booleans())):
            break
        holder = holder[place]
    holder[place : place + 1] = data.draw(st.lists(json_junk, max_size=2))
    text, user = envelope.seal(format_, payload), monitor("C")
    try:
        if saved:
            user = GUARDS.restore(text)
        else:
            user.receive(GUARDS.decode(text))
    except StampError:
        return
    assert type(user.decide("g")) is bool


def test_formats_are_versioned_and_not_mixed_up():
    tests = monitor("Tests")
    with pytest.raises(StampError, match="version 2"):
        GUARDS.restore(tests.save().replace("hm1.", "hm2."))
    with pytest.raises(StampError, match="not a stamp"):
        GUARDS.decode(tests.save())
    with pytest.raises(StampError, match="expected text"):
        GUARDS.decode(None)


def test_what_version_1_stored_still_opens():
    """Never regenerate this fixture: it stands for what users have on disk."""
    stored = json.loads((Path(__file__).parent / "stored_v1.json").read_text())
    guards = Guards.parse(stored["guards"])
    tests, committer = guards.restore(stored["tests"]), guards.restore(stored["committer"])
    assert (committer.stamp.run, committer.stamp.index) == ("pr-17", 2)
    assert {name: committer.holds(name) for name in stored["verdicts"]} == stored["verdicts"]
    assert guards.decode(stored["signed"], key=KEY) == guards.decode(stored["stamp"]) == tests.stamp
    committer.receive(tests.send())
    assert (committer.holds("may_merge"), committer.holds("changed")) == (False, True)


def test_a_fork_of_true_against_one_is_refused():
    guards = Guards.parse("guard g: @A.x == 1")
    sender, receiver = guards.monitor("A"), guards.monitor("B")
    saved = sender.save()
    receiver.receive(sender.send({"x": 1}))
    with pytest.raises(StampError, match="a different A #1"):
        receiver.receive(guards.restore(saved).send({"x": True}))


def test_a_stamp_from_before_the_first_event_tells_of_no_identity():
    idle, tests, committer = monitor("Tests"), monitor("Tests"), monitor("C")
    committer.receive(idle.stamp)
    committer.receive(tests.send(PASSED))
    for receiver in (committer, tests):
        receiver.receive(idle.stamp)
        assert receiver.holds("g")


def test_each_fork_of_the_process_begins_an_incarnation():
    tests = monitor("Tests")
    for count in (1, 2, 3):
        monitors._begin_era()  # as `os.fork` does
        [[_, identity, *_]] = envelope.unseal(envelope.STAMP, GUARDS.encode(tests.send()))[4]
        assert identity.count(",") == count
