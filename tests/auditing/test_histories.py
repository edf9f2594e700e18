"""The findings about single reads and sends, and the reading of histories."""

import json

import pytest

from hitherto_checker import TraceError, audit
from tests.auditing.oracles import aborted, committed, history

SKEW = history(committed("r x -", "w é 1"), committed("r é -", "w x 1"))
SKEW_TEXT = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in SKEW)
FIRST = '{"id": 0, "status": "committed", "ops": [["write", "x", 1]]}\n'


def found(*lines):
    return [(one.kind, *one.transactions) for one in audit(history(*lines)).findings]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([aborted("w x 1"), committed("r x 1")], ("aborted-read", "T2", "T1")),
        ([committed("w x 1", "w x 2"), committed("r x 1")], ("intermediate-read", "T2", "T1")),
        ([committed("w y 1"), committed("r x 1")], ("unwritten-read", "T2")),
        ([committed("r x 1", "w x 1")], ("unwritten-read", "T1")),
        ([committed("w x 1", "r x -")], ("missed-write", "T1")),
        ([committed("w x 1", "w x 2", "r x 1")], ("missed-write", "T1")),
        ([committed("w x 1"), committed("r x -", "r x 1")], ("unrepeatable-read", "T2")),
        ([committed(["send", "m"]), aborted(["send", "m"])], ("leak", "T2")),
    ],
)
def test_each_kind_of_finding(lines, expected):
    assert found(*lines) == [expected]


def test_what_an_aborted_transaction_read_is_not_judged():
    assert found(committed("w x 1"), aborted("r x 7", "w x 2", "r x 1")) == []
    assert "only sends" in audit(history(aborted("r x 7"))).warnings[0]


def test_a_session_passes_over_its_aborted_transactions():
    lines = committed("w x 1", session=1), aborted(session=1), committed("r x -", session="1")
    assert found(*lines) == [("cycle", "T1", "T3")]


def test_order_places_versions_and_not_transactions():
    report = audit(history(committed("w x 1", order=1), committed("r x -", "w y 1", order=1.5)))
    assert report.order == ["T2", "T1"]


def test_order_may_tie_or_be_absent_where_it_places_nothing():
    lines = committed("w x 1", order=1), committed("w y 1", order=1), committed("r x 1")
    assert found(*lines, aborted("w x 2"), aborted("w x 3", order=1)) == []


@pytest.mark.parametrize(
    ("written", "read", "same"),
    [
        ("1", "true", False),
        ("[0]", "[false]", False),
        ('{"a": 1}', '{"a": true}', False),
        ("1", '"1"', False),
        ("[]", "{}", False),
        ("true", '["boolean", 1]', False),
        ("0.1", "0.1000000000000000055511151231257827021181583404541015625", False),
        ("9007199254740993", "9007199254740992.0", False),
        ("100", "1.0e2", True),
        ("0.5", "0.50000000000000000000", True),
        ('{"a": 1, "b": [null]}', '{"b": [null], "a": 1.0}', True),
    ],
)
def test_values_are_compared_strictly(written, read, same):
    line = '{"id": "%s", "status": "committed", "ops": [["%s", "x", %s]]}'
    report = audit([line % ("W", "write", written), line % ("R", "read", read)])
    assert report.result == ("holds" if same else "violated")


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + SKEW_TEXT.encode(),
        SKEW_TEXT.replace("\n", "\r\n"),
        SKEW_TEXT.replace("\n", "\n \n"),
        SKEW_TEXT.rstrip(),
        SKEW_TEXT.encode("utf-16"),
        SKEW_TEXT.encode("utf-16-be"),
        SKEW_TEXT.replace('"id"', '"ID"').replace("committed", "Committed").replace("read", "READ"),
        json.dumps(SKEW),
        json.dumps(SKEW, indent=2),
    ],
    ids=range(9),
)
def test_the_way_a_file_was_saved_changes_nothing(write, content):
    report = audit(write("history.db", content))
    assert [one.proof.cycle for one in report.findings] == [["T1", "T2"]]
    assert report.warnings == []


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ("7", "expected an object"),
        ("{'id': 1}", "not JSON"),
        ('{"lifeline": "A"}', "hitherto check"),
        ({"id": None}, "no `id`"),
        ({"id": "0"}, "the id on line 1 too"),
        ({"id": True}, "a string or an integer"),
        ({"ID": 2}, "given twice"),
        ({"status": "commited"}, "did you mean `committed`"),
        ({"status": 1}, "`status` must be"),
        ({"ops": None, "op": []}, "meant to be `ops`"),
        ({"ops": {}}, "must be a list"),
        ({"ops": ["read", "x", 1]}, "operation 1 is no read"),
        ({"ops": [[]]}, "operation 1 is no read"),
        ({"ops": [["send", "m"], ["wrote", "x", 2]]}, "did you mean `write`"),
        ({"ops": [["read", "x"]]}, "KEY, VALUE"),
        ({"ops": [["read", ["x"], 1]]}, "a string or an integer"),
        ({"ops": [["read", "x", 10**1000]]}, "1,000 digits"),
        ({"ops": [["read", "x", json.loads("[" * 201 + "]" * 201)]]}, "200 deep"),
        ({"ops": [["write", "y", None]]}, "the initial value"),
        ({"ops": [["write", "x", 1.0]], "status": "aborted"}, "as line 1 does"),
        ({"order": "3"}, "must be a number"),
        ({"order": True}, "must be a number"),
        ({"session": 1.5}, "a string or an integer"),
        ({"sesion": 1}, "did you mean `session`"),
        ({"session_id": 1}, "did you mean `session`"),
        ('{"id": 1, "status": "committed", "ops": [["read", "x"', "cut short"),
    ],
)
def test_bad_input_is_located(write, second, words):
    if isinstance(second, dict):
        second = json.dumps({"id": 1, "status": "committed", "ops": []} | second)
    with pytest.raises(TraceError) as caught:
        audit(write("h", FIRST + second))
    assert (caught.value.file, caught.value.line) == ("h", 2)
    assert words in str(caught.value)


@pytest.mark.parametrize(("more", "words"), [({}, "has no `order`"), ({"order": 1.0}, "the same")])
def test_an_order_that_leaves_versions_unplaced_is_refused(more, words):
    with pytest.raises(TraceError, match=f"<lines>:2: .*{words}"):
        audit(history(committed("w x 1", order=1), committed("w x 2", **more)))


@pytest.mark.parametrize("content", ["", "\n\n", "[]", history(committed())])
def test_auditing_nothing_is_an_error(write, content):
    with pytest.raises(TraceError, match="nothing to audit"):
        audit(write("h", content))


def test_an_unknown_key_is_warned_of_once():
    report = audit(history(committed("w x 1", at=1), committed(at=2, session_id=1, session=None)))
    assert [warning.split("`")[1] for warning in report.warnings] == ["at", "session_id"]


def test_mistakes_in_the_call(write):
    with pytest.raises(TraceError, match="this is a path"):
        audit([write("h", SKEW)])
    with pytest.raises(TraceError, match="one mapping"):
        audit(SKEW[0])
    with pytest.raises(TypeError, match="no condition"):
        bool(audit(SKEW))
