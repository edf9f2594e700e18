import json
import re

import pytest
from hypothesis import given

from hitherto import Guards
from hitherto_checker import TraceError, check
from hitherto_spec import show_formula, verdicts
from hitherto_spec.guards.runs import moments
from tests.strategies import FORMULAS, runs
from tests.support import checker_verdicts

RECORDS = [
    ('b {"b":1, "a":2}', "got"),
    ('a {"a":2}', "put"),
    ('a {"a":1, "b":0}', "start"),
]
LOG = "".join(f"{clock}\n{text}\n" for clock, text in RECORDS)
PUT = '@a.event == "put"'


@pytest.mark.parametrize(
    ("log", "options"),
    [
        (LOG, {}),
        ("\ufeff\n" + LOG.replace("}\n", "}  \n").replace("\n", "\r\n").rstrip(), {}),
        ("".join(f"{text}\n{clock}\n\n" for clock, text in RECORDS), {}),
        ("(?<host>\\S*) (?<clock>{.*})\\n(?<event>.*)\n\n" + LOG, {}),
        (LOG.replace("}\n", "}|"), {"regex": r"(?<host>\w) (?<clock>{.*})\|(?<event>[^]*?)$"}),
        (LOG.replace('"', '\\"'), {"regex": r"(?P<host>\w) (?P<clock>{.*})\n(?P<event>.*)"}),
    ],
)
def test_layouts(write, log, options):
    assert checker_verdicts(PUT, write("log", log), **options) == [True, False, True]


def test_each_host_in_a_file_of_its_own(write):
    lines = LOG.splitlines(keepends=True)
    files = write("b", "".join(lines[:2])), write("a", "".join(lines[2:]))
    assert checker_verdicts(PUT, *files) == [True, False, True]


def test_other_groups_are_variables_of_their_declared_type(write):
    log = write("log", 'a {"a":1} 7 7 x\na {"a":2} 12 12 x\n')
    regex = r"(?<host>\w) (?<clock>{.*}) (?<ms>\d+) (?<id>\d+) (?<event>.*)"
    guards = Guards.parse('var ms: int var id: str invariant i: ms < 10 and id == "7"')
    assert [found.line for found in check(guards, log, regex=regex).violations] == [2]


def test_a_delimiter_splits_runs(write):
    log = write("log", f"== x ==\n{LOG}== x ==\n{LOG}")
    report = check(Guards.parse("invariant i: on(a)"), log, delimiter="^== (?<trace>.*) ==$")
    assert [(found.run, found.line) for found in report.violations] == [("x", 2), ("x (2)", 9)]
    assert not report.warnings


def test_unmatched_lines_are_counted(write):
    report = check(Guards.parse("invariant i: true"), write("log", LOG + "noise\n\nmore\n"))
    assert report.warnings == ["log:7: 2 lines did not match the regex, the first here"]


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ('a {"a":2}', '{"a":2}', 3, "no host"),
        ('a {"a":2}', ' {"a":2}', 3, "no host"),
        ('"b":1, "a":2', '"b":1, "A":2', 1, "did you mean `a`"),
        ('b {"b":1', 'B {"b":1', 1, "no count for its own host"),
        ('"b":1', '"b":2', 1, "starts at 2"),
        ('a {"a":2}', 'a {"a":3}', 3, "jumps from 1 to 3"),
        ('a {"a":2}', 'a {"a":1}', 5, "logged twice"),
        ('"b":1, "a":2', '"b":1, "a":3', 1, "log ends at #2"),
        ('a {"a":2}', 'a {"a":2, "b":1}', 1, "each know of the other"),
        ('a {"a":2}', 'a {"a":"2"}', 3, "is not a clock"),
        ("start\n", 'start\nb {"b":2}\nforgot\n', 7, "lacks a #2"),
        ('b {"b":1, ', 'title\nb {"b":1, ', 1, "--regex"),
    ],
)
def test_broken_logs_are_located(write, old, new, line, words):
    with pytest.raises(TraceError, match=re.escape(words)) as caught:
        checker_verdicts(PUT, write("log", LOG.replace(old, new)))
    assert (caught.value.file, caught.value.line) == ("log", line)


@pytest.mark.parametrize(
    ("regex", "words"), [("(", "not valid"), ("(?<host>a)", "no group `clock`")]
)
def test_bad_regexes(write, regex, words):
    with pytest.raises(TraceError, match=words):
        checker_verdicts(PUT, write("log", LOG), regex=regex)


@given(FORMULAS, runs())
def test_a_run_written_as_clocks_keeps_its_verdicts(tmp_path_factory, formula, trace):
    trace = [{key: value for key, value in line.items() if key != "set"} for line in trace]
    run, log = moments(trace), tmp_path_factory.getbasetemp() / "generated.log"
    with log.open("w") as stream:
        for event in run:
            clock = {run[e].lifeline: len(run[e].history) for e in sorted(event.past)}
            stream.write(f"{event.lifeline} {json.dumps(clock)}\n{event.label}\n")
    assert checker_verdicts(show_formula(formula), log) == verdicts(formula, trace)


@pytest.mark.slow
def test_public_logs_give_the_verdicts_that_their_clocks_imply(corpus):
    """`@B.clock` must be the very text of the clock of B's event number clock[B]."""
    folder = corpus / "data" / "shiviz"
    parsers = json.loads((folder / "parsers.json").read_text())
    assert set(parsers) == {log.name for log in folder.glob("*.log")}
    for name, parser in parsers.items():
        regex = parser["regex"].replace("(?<clock>", "(?<clock>(?<own>", 1)
        regex = re.sub(r"\(\?<own>([^)]*)\)", r"(?<own>\1))", regex)
        records = _records(folder / name, regex, parser.get("delimiter"))
        assert len(records) == parser["events"]
        targets = sorted({(host, record["own"]) for (_, host, _), record in records.items()})
        hosts = sorted({host for host, _ in targets})
        text = "".join(
            f"guard is{n}: @{json.dumps(host)}.own == {json.dumps(own)}\n"
            for n, (host, own) in enumerate(targets)
        ) + "".join(f"guard seen{n}: seen on({json.dumps(host)})\n" for n, host in enumerate(hosts))
        options = {"regex": regex, "delimiter": parser.get("delimiter"), "verdicts": True}
        report = check(Guards.parse(text), folder / name, **options)
        assert report.events == len(records)
        for line in report.verdicts:
            clock = json.loads(records[line.run, line.lifeline, line.index]["own"])
            known = {(h, records[line.run, h, n]["own"]) for h, n in clock.items() if n}
            expected = [target in known for target in targets] + [bool(clock.get(h)) for h in hosts]
            assert list(line.verdicts.values()) == expected, (name, line.lifeline, line.index)


def _records(path, regex, delimiter):
    sections = ["", path.read_text("utf-8")]
    if delimiter:
        sections = re.split(delimiter.replace("(?<", "(?P<"), sections[1], flags=re.M)[1:]
    return {
        (run, found["host"], json.loads(found["own"])[found["host"]]): found
        for run, text in zip(sections[::2], sections[1::2], strict=True)
        for found in re.finditer(regex.replace("(?<", "(?P<"), text)
    }


@pytest.mark.parametrize(
    "name", ["chord.log", "RpcClientServer.log", "voldemort-simple-threadnames.log"]
)
def test_govector_logs_need_no_regex(corpus, name):
    folder = corpus / "data" / "shiviz"
    events = json.loads((folder / "parsers.json").read_text())[name]["events"]
    assert len(checker_verdicts("true", folder / name)) == events
