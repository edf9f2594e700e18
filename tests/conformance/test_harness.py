"""The harness, on implementations that are broken in every way."""

import json
import shlex
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from hitherto import HithertoError
from hitherto_checker import cases, conform, crosscheck
from hitherto_checker.conformance import process
from hitherto_checker.conformance.builtin import SPEC
from hitherto_checker.conformance.suites import Case
from tests.settlement.world import eventually
from tests.test_processes import has_ended

LINE = [{"lifeline": "A"}]


def case(name, formula, verdict):
    question = {"op": "verdicts", "formula": formula, "trace": LINE}
    return Case(f"t/{name}", "A case.", ["G32"], question, [verdict])


FINE = case("fine", ["const", True], True)
WRONG = case("wrong", ["const", False], False)
FATAL = case("fatal", ["prev", ["const", True]], False)


def misbehaving(*arguments):
    return [sys.executable, "-S", Path(__file__).with_name("misbehaving.py"), *arguments]


def statuses(result):
    return [outcome.status for outcome in result.outcomes]


@pytest.mark.parametrize(
    ("way", "says"),
    [
        ("crash", "(?s)exited with status 1.*ZeroDivisionError"),
        ("signal", "killed by signal 9"),
        ("flood", "more than 16 MB"),
        ("flood-lines", "not JSON: debug"),
        ("bytes", "not UTF-8"),
        ("deep", "not JSON"),
        ("array", "not a JSON object"),
        ("id", 'its `id` is "1"'),
        ("count", "0 verdicts for 1 line"),
        ("ones", "not a list of booleans"),
        ("error", "replied with an error"),
    ],
)
def test_a_fault_costs_one_case(way, says):
    result = conform(misbehaving(way), [FATAL, FINE, FATAL, WRONG], timeout=60)
    assert statuses(result) == ["errored", "passed", "errored", "wrong"]
    with pytest.raises(AssertionError, match=says):
        raise AssertionError(result.outcomes[0].reason)
    assert "\x1b" not in f"{result} {result.outcomes[0]}"


@pytest.fixture
def impatient(monkeypatch):
    """Only the questions that will hang get a short timeout, so a slow machine changes nothing."""
    exchange = process.Process.exchange

    def hurried(self, line, seconds):
        return exchange(self, line, 0.05 if '"prev"' in line else 60)

    monkeypatch.setattr(process.Process, "exchange", hurried)


@pytest.mark.parametrize("way", ["hang", "flood-stderr"])
def test_hangs_are_cut_short_and_five_in_a_row_end_the_run(impatient, way):
    result = conform(misbehaving(way), [FATAL, FINE, *[FATAL] * 5, FINE])
    assert statuses(result) == ["errored", "passed", *["errored"] * 6]
    assert "did not reply" in result.outcomes[0].reason
    assert "not asked" in result.outcomes[-1].reason


def test_a_process_that_stays_is_ended_and_unknown_features_are_named(monkeypatch):
    monkeypatch.setattr(process, "_LEAVING_SECONDS", 0.01)
    result = conform(misbehaving("hang"), [FINE])
    assert result.ok
    assert "did you mean `joins`" in result.warnings[0]
    assert "did not exit" in result.warnings[1]


@pytest.mark.skipif(not Path("/proc/self/stat").exists(), reason="it looks in /proc")
def test_what_a_process_started_ends_with_it(tmp_path):
    """The child keeps the pipes open, which must not hide the exit."""

    def gone():
        try:
            return Path(f"/proc/{pid.read_text()}/stat").read_text().split(") ")[-1][0] == "Z"
        except OSError:
            return True

    result = conform(misbehaving("orphan", pid := tmp_path / "pid"), [FATAL], timeout=60)
    assert "exited with status 3" in result.outcomes[0].reason
    eventually(gone)


def test_a_large_request_to_a_process_that_does_not_read_it(impatient):
    hello = '{"name": "deaf", "features": ["core"]}'
    code = f"import time; input(); print({hello!r}, flush=True); time.sleep(600)"
    large = Case("t/large", "", [], {**FATAL.question, "trace": LINE * 50_000}, [False] * 50_000)
    assert statuses(conform([sys.executable, "-c", code], [large])) == ["errored"]


@pytest.mark.parametrize(
    ("implementation", "says"),
    [
        ("refrence", "did you mean `reference`"),
        ("", "no built-in implementation"),
        ("node 'a", "cannot read the command line"),
        (shlex.quote(__file__), "name what runs it"),
        ([sys.executable, "-c", "raise SystemExit('no such module')"], "stderr: no such module"),
        (lambda request: {"name": "x"}, "needs a `name`, and `features`"),
        (lambda request: 1 / 0, "raised ZeroDivisionError"),
    ],
)
def test_what_cannot_say_hello_is_bad_input(implementation, says):
    with pytest.raises(HithertoError, match=says):
        conform(implementation, [FINE])


def test_an_implementation_never_sees_an_answer_or_a_feature_that_it_lacks():
    seen = []

    def spy(request):
        seen.append(request)
        return {"name": "spy", "features": ["local"]} if request["op"] == "hello" else SPEC(request)

    result = conform(spy)
    assert (result.ok, len(seen), result.skipped > 0) == (True, result.passed + 1, True)
    assert {tuple(request) for request in seen[1:]} == {("op", "id", "formula", "trace")}


def test_transactions_may_interleave_but_records_come_first():
    def reordering(order):
        def answer(request):
            reply = SPEC(request)
            return {**reply, "actions": [order(step) for step in reply.get("actions", [])]}

        return crosscheck("spec", answer, features=["settlement"], cases=60)

    assert reordering(lambda s: sorted(s, key=lambda a: (a["do"] != "record", -a.get("epoch", 0))))
    assert not reordering(lambda s: sorted(s, key=lambda a: a.get("epoch", 0)))
    assert not reordering(lambda s: sorted(s, key=lambda a: (a["do"] != "record", a["do"])))


@pytest.mark.parametrize(
    ("tree", "status"),
    [
        (["and", ["and", "p", "p"], "p"], "passed"),
        (["and", "p", ["and", "p", "p"]], "wrong"),
        (["and", "one", "p", "p"], "wrong"),
        (["and", "p"], "errored"),
    ],
)
def test_trees_are_compared_as_the_protocol_says(tree, status):
    atom = '["cmp", "==", ["var", "p"], ["lit", true]]'
    text = json.dumps(tree).replace('"p"', atom).replace('"one"', atom.replace("true", "1"))
    question = {"op": "parse", "text": "p and p and p"}
    asked = Case("t/chain", "", [], question, SPEC(question)["formula"])
    result = conform(lambda request: {**SPEC(request), "formula": json.loads(text)}, [asked])
    assert statuses(result) == [status]


def test_the_command_shows_a_failure_whole(cli, tmp_path):
    command = shlex.join(map(str, misbehaving("error")))
    xml = tmp_path / "report.xml"
    result = cli("conform", command, "--only", "g36", "--only", "G32", "--junit", xml, "--all")
    assert result.exit_code == 1
    for part in ("WRONG ", "ERRORED ", "G36. `@A(f)` holds", "formula: ", "o--", "expected  got"):
        assert part in result.stdout
    data = json.loads(cli("conform", command, "--only", "G36", "--only", "G32", "--json").stdout)
    root = ElementTree.parse(xml).getroot()
    counts = [len(root.findall(f".//{tag}")) for tag in ("failure", "error", "skipped", "testcase")]
    assert counts == [data["wrong"], data["errored"], data["skipped"], len(data["outcomes"])]
    assert (int(root.get("failures")), data["ok"]) == (data["wrong"], False)


def test_skipping_everything_is_no_pass(cli):
    result = cli("conform", shlex.join(map(str, misbehaving("error"))), "--only", "S12")
    assert (result.exit_code, "nothing was checked" in result.stderr) == (2, True)
    assert not conform(misbehaving("error"), cases(only="S12"))


def test_a_disagreement_is_shrunk_saved_and_rerun(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = shlex.join(map(str, misbehaving("error")))
    result = cli("crosscheck", command, "reference", "--keep-going", "--cases", 9, "--junit", "x")
    assert result.exit_code == 1
    assert "The definitions support reference." in result.stdout
    [saved] = tmp_path.glob("disagreement-*.json")
    assert all(len(found.question["trace"]) == 1 for found in cases(saved))
    rerun = result.stdout.partition("To rerun: hitherto ")[2].partition("\n")[0]
    assert cli(*shlex.split(rerun)).exit_code == 1
    assert cli("conform", "spec", "--suite", saved).exit_code == 0
    assert ElementTree.parse("x").getroot().get("tests") == str(len(cases(saved)))
    saved.write_text("mine")
    again = cli("crosscheck", command, "reference", "--keep-going", "--cases", 9, "--json")
    assert (saved.read_text(), json.loads(again.stdout)["saved"]) == (
        "mine",
        f"{saved.stem}-2.json",
    )


def test_shrinking_a_hang_ends(impatient):
    def without_prev(request):
        return {**SPEC(request), "verdicts": [True] * len(request.get("trace", ()))}

    result = crosscheck(without_prev, misbehaving("hang"))
    assert (result.errored, result.disagreements[0].errors[0]) == (1, None)


@pytest.mark.parametrize(
    "arguments",
    [
        "crosscheck spec reference --cases 0",
        "crosscheck spec reference --features joins",
        "crosscheck spec reference --features cor",
        "crosscheck spec reference --save no/such/folder.json",
        "conform spec --timeout nan",
        "conform spec --only G99",
        "conform spec --suite a.json --junit a.json",
        "serve nobody",
    ],
)
def test_bad_usage(cli, arguments):
    result = cli(*arguments.split())
    assert (result.exit_code, result.stdout, result.stderr[:7]) == (2, "", "error: ")


def test_serve_answers_every_line_and_survives_bad_ones(cli):
    lines = [
        '\ufeff{"op": "hello", "protocol": 1}\r',
        "",
        "not json",
        '{"op": "hello", "protocol": 2}',
        '{"op": "verdict", "id": 1}',
        '{"op": "verdicts", "id": 2, "formula": ["prev"], "trace": []}',
        '{"op": "verdicts", "id": 3, "formula": ["const", true], "trace": [{"recv": "m"}]}',
        '{"op": "settle", "id": 4, "commands": [{"op": "seal"}]}',
        '{"op": "parse", "id": 5, "text": "x == 0.10000000000000000001", "extra": 1}',
    ]
    replies = cli("serve", "reference", stdin="\n".join(lines).encode()).stdout.splitlines()
    assert ['"error"' in reply for reply in replies] == [False, *[True] * 6, False]
    assert [json.loads(reply)["id"] for reply in replies[3:]] == [1, 2, 3, 4, 5]
    assert "0.10000000000000000001" in replies[-1]


def test_cases_that_hung_are_shown_and_those_not_asked_are_only_counted(impatient, cli):
    command = shlex.join(map(str, misbehaving("flood-stderr")))
    output = cli("conform", command, "--only", "prev", "--only", "equality").stdout
    assert output.count("not asked") == 1
    assert conform(command, [*[FATAL] * 5, FINE]).failures[0].case is FATAL


def test_a_run_that_cannot_start_replaces_the_last_report(cli, tmp_path):
    for name, errors in (("spec", "0"), ("nobody", "1")):
        cli("conform", name, "--only", "G31", "--junit", tmp_path / "r.xml")
        assert ElementTree.parse(tmp_path / "r.xml").getroot().get("errors") == errors


def test_a_users_file_is_not_saved_over(cli, write):
    assert cli("crosscheck", "spec", "spec", "--save", write("mine.json", "{}")).exit_code == 2


def test_a_disagreement_that_needs_earlier_questions_says_so():
    def fickle(request):
        reply = SPEC(request)
        if request.get("id") == 3:
            reply["verdicts"][0] ^= True
        return {**reply, "features": ["core"]}

    result = crosscheck("spec", fickle, features=["core", "values"])
    assert "(C3)" in str(result.disagreements[0])
    assert result.warnings == ["not tested, since one side lacks it: values"]


def test_being_told_to_stop_ends_the_implementation(tmp_path):
    mark = tmp_path / "pid"
    code = f"import os, time; open({str(mark)!r}, 'w').write(f'{{os.getpid()}} '); time.sleep(600)"
    command = ["conform", shlex.join([sys.executable, "-c", code]), "--timeout", "600"]
    with subprocess.Popen([sys.executable, "-m", "hitherto_checker", *command]) as harness:
        eventually(lambda: mark.exists() and mark.read_text())
        harness.terminate()
    eventually(lambda: has_ended(int(mark.read_text())))
