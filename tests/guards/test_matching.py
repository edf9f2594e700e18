"""Regexes in a monitor, the oracle and `check`: searched once, and refused if they are slow."""

import pytest

from hitherto import GuardError, Guards
from hitherto_checker import TraceError, check
from hitherto_spec import limits, verdicts
from hitherto_spec.regexes.matching import Regex
from tests.spec.test_regexes import HOSTILE, SLOW

FORMULA = f'not text matches r"{SLOW}"'
TRACE = [{"lifeline": "A", "set": {"text": text}} for text in ("b", HOSTILE)]


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(limits, "REGEX_SECONDS", 0.02)


@pytest.fixture
def searched(monkeypatch):
    texts, search = [], Regex.search
    monkeypatch.setattr(Regex, "search", lambda self, t: texts.append(t) or search(self, t))
    return texts


@pytest.mark.parametrize("term", ["note.text", "`text`", "@A.text", "@A.note.text", "event"])
def test_a_text_is_searched_only_when_it_changes(searched, term):
    guards = Guards.parse(f'guard g: {term} matches "yes"')
    one, other = guards.monitor("A", run="r"), guards.monitor("A", run="s")
    for text in ["", "yes", "yes", "no", "no", "yes"]:
        one = guards.restore(one.save())
        one.act({"text": text, "note": {"text": text}}, event=text)
        other.act({"text": "nor", "note": {"text": "nor"}}, event="nor")
        assert (one.holds("g"), other.holds("g")) == (text == "yes", False)
    assert searched == ["", "nor", "yes", "no", "yes"]


def test_another_lifelines_text_is_searched_once(searched):
    guards = Guards.parse('guard g at B: @A.text matches "yes"')
    sender, receiver = guards.monitor("A", run="r"), guards.monitor("B", run="r")
    for text in ["yes", "yes", "no"]:
        receiver.receive(guards.decode(guards.encode(sender.send({"text": text}))))
        assert receiver.decide("g") == (text == "yes")
        receiver.why("g")
    assert searched == ["yes", "no"]


def test_a_refused_search_changes_nothing():
    lines = []
    monitor = Guards.parse(f"guard g: {FORMULA}").monitor("A", record=lines.append)
    monitor.act({"text": "aa"})
    before = monitor.save()
    with pytest.raises(GuardError, match="no answer"):
        monitor.act({"text": HOSTILE})
    assert (monitor.save(), len(lines), monitor.decide("g")) == (before, 1, False)


def test_the_oracle_refuses_it_too():
    with pytest.raises(GuardError, match="no answer"):
        verdicts(FORMULA, TRACE)


def test_check_says_where_even_if_lenient():
    with pytest.raises(TraceError, match="no answer") as caught:
        check(Guards.parse(f"invariant i: {FORMULA}"), TRACE, lenient=True)
    assert caught.value.line == 2


@pytest.mark.parametrize(
    ("option", "pattern"),
    [
        ("--regex", r"^(?:(a|aa|aaa)+\1$|(?<host>\w) (?<clock>{.*}) (?<event>.*))"),
        ("--delimiter", rf"{SLOW}|^A.*"),
    ],
)
def test_a_slow_option_says_where(cli, write, option, pattern):
    log = write("run.log", f'A {{"A":1}} start\n{HOSTILE}\n')
    result = cli("check", "-e", "true", log, "--format", "shiviz", option, pattern)
    assert result.exit_code == 2
    assert "run.log:2: the regex" in result.stderr
