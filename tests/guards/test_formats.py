"""Stamps and saved monitors have the form that spec/monitor.md gives, and no other is read."""

import base64
import hashlib
import hmac
import json
from decimal import Decimal

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from hitherto import Guards, StampError
from hitherto.guards import demand, envelope, wire

TEXT = """
keep t[k] at A = v
keep w[k] at A within 9 += 1
guard g: @A.t[k] == 1 and @A(w[k] > 0) and @A.v == 1 and seen once within 5 k == 1
"""


def decoded(text):
    return base64.urlsafe_b64decode(text + "==")


def document(text):
    return decoded(text.split(".")[1])


def payload(text):
    return json.loads(document(text))


def sender(text, *events):
    guards = Guards.parse(text)
    monitor = guards.monitor("A", run="r", clock=lambda: 7)
    for values in events:
        monitor.act(values)
    return guards, monitor


def test_a_monitor_with_no_event():
    _, monitor = sender("guard g: @A.x == 1 or @B.x == 1")
    origin = payload(monitor.save())[4][0][1]
    assert payload(monitor.save())[1:] == ["r", "A", 0, [[0, origin], [0, ""]], "", "", [[]], "000"]


def test_a_lifeline_has_no_part_that_is_under_another_s_at_inside_a_term():
    _, monitor = sender("guard g: (1 if @B(y == 1) else 0) == 0", {})
    assert payload(monitor.save())[8] == "01"


def test_the_digest_is_of_the_data_form():
    guards, monitor = sender(r'guard g: x == "\ud800é"')
    form = '[[],[],[["guard","g",null,["cmp","==",["var","x"],["lit","\ud800é"]]]]]'
    digest = hashlib.sha256(form.encode("utf-8", "surrogatepass")).digest()[:6]
    assert decoded(payload(guards.encode(monitor.stamp))[0]) == digest


def test_a_saved_monitor_goes_on_as_its_first_incarnation_with_dates(monkeypatch):
    guards, monitor = sender("guard g: @A.x == 1", {})
    [[_, origin, *_]] = payload(guards.encode(monitor.stamp))[4]
    assert "." not in origin
    monitor.save()
    monkeypatch.setattr("time.time_ns", lambda: 5_000_000_000)
    [[_, identity, *_]] = payload(guards.encode(monitor.send()))[4]
    assert identity == f"{origin}.5000000.1:"


def test_rows_are_in_the_order_of_their_keys():
    keys = list("qwertyuiopasdfghjklzxcvbnm")
    guards, monitor = sender(TEXT, *({"k": key, "v": 1} for key in keys))
    [record] = payload(guards.encode(monitor.stamp))[4]
    assert record[3] == [[[key, 1] for key in sorted(keys)]]
    assert payload(monitor.save())[9][1] == [[k, keys.index(k) + 1, [1]] for k in sorted(keys)]


def test_a_row_has_the_latest_event_that_changed_it():
    _, monitor = sender(TEXT, {"k": "a", "v": [1]}, {"v": [1]}, {"k": "b"}, {"v": [2]})
    assert payload(monitor.save())[9][1] == [["a", 1, [[1]]], ["b", 4, [[2]]]]


def test_a_loop_that_writes_one_key_twice_changes_it_once():
    text = "keep t[1] at A = x for x in xs\nguard g: t[1] == 2"
    _, monitor = sender(text, {"xs": [1, 2]}, {"xs": [1, 2]})
    assert payload(monitor.save())[9] == [[[1, 1, [2]]]]


def test_a_saved_window_and_time():
    _, monitor = sender(TEXT, {"k": 1, "v": 1}, {"k": "b"})
    now, _, window, latest = payload(monitor.save())[9]
    assert (now, window, latest) == ([7], [[1, 1, [1], 7], ["b", 2, [1], 7]], [7])


def test_a_decimal_is_written_exactly_and_with_no_spaces():
    guards, monitor = sender("guard g: @A.x == 1", {"x": [Decimal("0.1000000000000000000001"), 1]})
    assert document(guards.encode(monitor.stamp)).endswith(b'[[0.1000000000000000000001,1]]]],""]')


def test_an_encrypted_stamp():
    head, body, tag = envelope.seal(envelope.STAMP, ["data"], b"key", encrypted=True).split(".")
    cipher = AESSIV(hmac.digest(b"key", b"hitherto encryption", "sha512"))
    assert (head, tag[0]) == ("hs1", "e")
    assert cipher.decrypt(decoded(tag[1:]) + decoded(body), [b"hs1"]) == b'["data"]'


def test_a_stamp_may_be_exactly_as_long_as_the_limit():
    guards, monitor = sender(TEXT, {"k": 1})
    plan, text = guards._compiled.plan, guards.encode(monitor.stamp)
    assert wire.encode(plan, monitor.stamp, None, len(text)) == text
    assert wire.decode(plan, text, None, len(text)).index == 1


@pytest.mark.parametrize(
    ("path", "wrong"),
    [
        ((4,), []),  # the records
        ((4, 0, 2), "X"),  # a record's bits
        ((4, 0, 2), "11"),
        ((4, 0, 2), ["1"]),
        ((4, 0, 4), [1, 2]),  # a box
        ((4, 0, 4), "1"),
        ((5,), "X"),  # the `seen` bits
        ((5,), ""),
        ((7,), [[1]]),  # the variables
        ((8,), "1"),  # the parts
        ((9, 1, 0, 1), 0),  # the event of a row
        ((9, 1, 0, 1), 1.5),
    ],
)
def test_a_misshapen_save_is_damaged(path, wrong):
    guards, monitor = sender(TEXT, {"k": 1, "v": 1})
    data = holder = payload(monitor.save())
    assert guards.restore(envelope.seal(envelope.SAVED, data)).holds("g")
    for place in path[:-1]:
        holder = holder[place]
    holder[path[-1]] = wrong
    with pytest.raises(StampError, match="damaged"):
        guards.restore(envelope.seal(envelope.SAVED, data))


def test_a_record_with_a_value_too_many_is_damaged():
    guards, monitor = sender(TEXT, {"k": 1, "v": 1})
    data = payload(guards.encode(monitor.stamp))
    data[4][0].append([1])
    with pytest.raises(StampError, match="damaged"):
        guards.decode(envelope.seal(envelope.STAMP, data))


ROW = {"a": {"p": 1, "q": 2, "r": 3}, "b": {"p": 4, "q": 5, "r": 6}}
KEYS_ONLY = [[["a", {}], ["b", {}]]]


@pytest.mark.parametrize(
    ("text", "sent"),
    [
        ("guard g: @A.x['a']['p'] == @A.x['a']['q']", [{"a": {"p": 1, "q": 2}}]),
        ("guard g: @A.x[k]['p'] == @A.x['a']['q']", [{"a": {"p": 1, "q": 2}, "b": {"p": 4}}]),
        ("guard g: all(v.p > 0 for k, v in @A.x)", [{"a": {"p": 1}, "b": {"p": 4}}]),
        ("guard g: @A.x['a']['p'] == @A.x", [ROW]),
        ("keep n += v.p for k, v in @A.x\nguard g: n > 0", [{"a": {"p": 1}, "b": {"p": 4}}]),
        (
            "keep t[@A.x['a']['p']] = @A.x['a']['q'] for k in ks\nguard g: @A.x['b']['r'] in t",
            [{"a": {"p": 1, "q": 2}, "b": {"r": 6}}],
        ),
        (
            "keep t[k] = 1 for k in ks when @A.x['a']['p'] == k\nguard g: @A.x['b']['r'] in t",
            [{"a": {"p": 1}, "b": {"r": 6}}],
        ),
        (
            "guard g: all(k != 'c' for k, v in @A.x) and @A.x['a']['p'] == 1",
            [{"a": {"p": 1}, "b": {}}],
        ),
        ("keep n at A = x\nguard g: @A.n['a']['p'] == 1", [{"a": {"p": 1}}]),
        ("keep n at A += 2\nguard g: @A.n['a'] == 1", [2]),
        ("keep t[k] at A = v for k, v in x\nguard g: len(@A.t) > 0", KEYS_ONLY),
        ("keep t[k] at A = v for k, v in x\nguard g: 'a' not in @A.t", KEYS_ONLY),
        ("keep t[k] at A = v for k, v in x\nguard g: all(k == 'a' for k in @A.t)", KEYS_ONLY),
        (
            "keep t[k] at A = v for k, v in x\nguard g: all(v.p > 0 for k, v in @A.t)",
            [[["a", {"p": 1}], ["b", {"p": 4}]]],
        ),
    ],
)
def test_only_what_is_read_is_sent(text, sent):
    """Whether a guard reads it, or a line does."""
    guards, monitor = sender(text, {"x": ROW})
    [record] = payload(guards.encode(monitor.stamp))[4]
    assert record[3:] == [sent]


@pytest.mark.parametrize(
    ("kept", "wanted", "covers"),
    [
        ("t['a']['p'] == 1", "t['a']['p']['z'] == 1", True),
        ("t[k]['p'] == 1", "t['a']['p'] == 1", True),
        ("t[k]['p'] == 1", "len(t) == 1", True),
        ("t['a']['p'] == 1", "t[k]['p'] == 1", False),
        ("t['a']['p'] == 1", "t['a']['q'] == 1", False),
        ("t['a']['p'] == 1", "t['a'] == 1", False),
        ("len(t) == 1", "t[k]['p'] == 1", False),
    ],
)
def test_whether_what_was_sent_is_enough_for_other_guards(kept, wanted, covers):
    def paths(formula):
        guards = Guards.parse(f"keep t[k] at A = x\nguard g: {formula.replace('t', '@A.t')}")
        [found] = guards._compiled.plan.watched["A"].read.values()
        return found

    assert demand.covers(paths(kept), paths(wanted)) == covers
