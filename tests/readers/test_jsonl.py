import json
import lzma
from typing import get_args

import pytest

from hitherto import Guards
from hitherto_checker import TraceError, check
from hitherto_checker.readers.detection import Format
from hitherto_checker.readers.inputs import FORMATS
from tests.support import REVIEW, ROOT, checker_verdicts

CLEAN = (REVIEW.parent / "wrong_candidate.jsonl").read_text()
LINES = [json.loads(line) for line in CLEAN.splitlines()]
ANY = Guards.parse("guard g at A: x == 1\ninvariant i: true")


def outcome(*traces):
    report = check(REVIEW, *traces, verdicts=True)
    return {(v.lifeline, v.index): v.verdicts for v in report.verdicts}, report.warnings


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16-le"),
        CLEAN.encode("utf-16-be"),
        CLEAN.encode("utf-32"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        "\n \n" + CLEAN.replace("\n", "  \n\n\t"),
        CLEAN.rstrip(),
        CLEAN.replace("\n{", "\n\ufeff{"),
        [{key.upper(): value for key, value in line.items()} for line in LINES],
        [dict.fromkeys(["run", "recv", "set", "decide", "result"]) | line for line in LINES],
        json.dumps(LINES),
        json.dumps(LINES, indent=2),
        "\n".join(json.dumps(line, indent=2) for line in LINES),
        sorted(LINES, key=lambda line: line["lifeline"] != "Committer"),
    ],
    ids=lambda _: "",
)
def test_a_file_as_people_save_it(write, saved):
    assert outcome(write("t", saved)) == outcome(LINES)


def test_lines_of_text_in_memory(write):
    assert outcome(CLEAN.splitlines()) == outcome(LINES)
    with pytest.raises(TraceError, match="this is a path"):
        outcome([write("t", CLEAN)])


@pytest.mark.parametrize("declared", ["var args.sum: int", "var args: any var args.sum: int"])
def test_a_declared_path_binds_the_field_of_an_object(declared):
    guards = Guards.parse(f"{declared} invariant i: not args.sum > 100")
    assert not check(guards, [{"lifeline": "A", "set": {"args": {"sum": 5}}}]).violations
    with pytest.raises(TraceError, match=r'`args\.sum` is set to "500"'):
        check(guards, [{"lifeline": "A", "set": {"args": {"sum": "500"}}}])


def test_one_file_for_each_lifeline(write):
    names = ["Committer", "Tests", "Security", "Author"]
    files = [write(name, [line for line in LINES if line["lifeline"] == name]) for name in names]
    assert outcome(*files) == outcome(LINES)
    assert "at Tests #2 (Tests:2)" in check(REVIEW, *files).violations[0].reason


def test_an_unnamed_run_that_spans_files_gets_a_warning(write):
    guards, line = Guards.parse("invariant i: true"), {"lifeline": "A"}
    (warning,) = check(guards, write("mon", [line]), write("tue", [line])).warnings
    assert warning.startswith("tue:1: A #2 continues from mon")
    line["run"] = "r"
    assert not check(guards, write("mon", [line]), write("tue", [line])).warnings


def test_runs_are_independent():
    trace = [
        {"run": 1, "lifeline": "A", "send": 7, "set": {"x": 1}},
        {"run": "two", "lifeline": "A", "send": 7},
        {"run": "1", "lifeline": "B", "recv": "7"},
        {"run": "two", "lifeline": "B", "recv": [7]},
    ]
    assert checker_verdicts("@A.x == 1", trace) == [True, False, True, False]


def test_numbers_in_a_file_are_exact(write):
    line = '{"lifeline": "A", "set": {"x": 0.10000000000000000001, "y": 1e400, "z": 1%s}}\n'
    trace = write("t", line % ("0" * 400))
    assert checker_verdicts("x > 0.1 and y == z and y + 1 > z", trace) == [True]


def test_a_lone_surrogate_is_a_character(write):
    assert checker_verdicts(
        r'x == "\ud83d"', write("t", [{"lifeline": "A", "set": {"x": "\ud83d"}}])
    )[0]


def test_an_unknown_key_gets_one_warning(write):
    trace = write("t", [{"lifeline": "A", "recieve": "m", "level": n} for n in range(3)])
    assert check(Guards.parse("invariant i: true"), trace).warnings == [
        "t:1: unknown key `recieve` is ignored; did you mean `recv`?",
        "t:1: unknown key `level` is ignored; variables go under `set`",
    ]


def test_a_last_line_torn_anywhere_is_a_warning(write):
    last = '{"lifeline": "A", "set": {"é": [true, null, -1.5e+3, "\\u00e9\\n\\ud83d\\ude00"]}}'
    last = last.encode()
    for cut in range(1, len(last)):
        report = check(ANY, write("t", b'{"lifeline": "A", "set": {"x": 1}}\n' + last[:cut]))
        assert report.events == 1
        assert report.warnings == ["t:2: the last line is torn, and was left out"]


@pytest.mark.parametrize(
    ("second", "place", "words"),
    [
        ('{"lifeline": "A", \n', "2:19", "not JSON"),
        ('{"lifeline": oops}', "2:14", "not JSON"),
        ('{"lifeline": oops, "set": {"x": -', "2:14", "not JSON"),
        ('{"lifeline": "A"} {', "2:19", "not JSON"),
        ("{'lifeline': 'A'}\n", "2:2", "double quotes"),
        ("[1]\n", "2:1", "expected an object"),
        ('{"lifelin": "A"}\n', "2:1", "`lifelin` meant"),
        ('{"lifeline": ""}\n', "2", "cannot be empty"),
        ('{"lifeline": "A", "Lifeline": "B"}\n', "2:2", "given twice"),
        ('{"lifeline": "A", "set": [1]}\n', "2:19", "`set` must be an object"),
        ('{"lifeline": "A", "set": "\\ud800"}\n', "2:19", "`set` must be an object"),
        ('{"lifeline": "A", "recv": [null]}\n', "2:19", "`recv` must be"),
        ('{"lifeline": "A", "decide": "g", "result": "no"}\n', "2:34", "true or false"),
        ('{"lifeline": "A", "result": true}\n', "2", "decides nothing"),
        ('{"lifeline": "A", "set": {"y": "NaN", "x": NaN}}\n', "2:44", "NaN is not a value"),
        ('{"lifeline": "A", "set": {"x": 1e1001}}\n', "2", "1,000 digits"),
        ('{"lifeline": "A", "set": {"x": 1e9999999999999999999999}}\n', "2:33", "too large"),
        ('{"lifeline": "B", "send": "m"}\n', "2", "sent twice, first at t:1"),
        ('{"lifeline": "B", "recv": ["m", "n"]}\n', "2", "`n` is received, but never sent"),
        ('{"lifeline": "B", "recv": "m", "run": "r"}\n', "2", "do not cross runs"),
        ('{"lifeline": "B", "recv": "n", "send": "n"}\n', "2", "causal cycle"),
        ('{"lifeline": "B", "decide": "g"}\n', "2", "only at A"),
        ('{"lifeline": "A", "decide": "G"}\n', "2", "did you mean `g`"),
        ('{"lifeline": "\udce9"}\n', "2:15", "not UTF-8"),
    ],
)
def test_bad_lines_are_located(write, second, place, words):
    text = '{"lifeline": "A", "send": "m"}\n' + second
    with pytest.raises(TraceError) as caught:
        check(ANY, write("t", text.encode("utf-8", "surrogateescape")))
    assert str(caught.value).startswith(f"t:{place}: ")
    assert words in str(caught.value)


def test_a_cycle_names_its_messages():
    trace = [
        {"lifeline": "C", "send": "c"},
        {"lifeline": "A", "recv": ["b", "c"]},
        {"lifeline": "A", "send": "a"},
        {"lifeline": "B", "recv": "a", "send": "b"},
    ]
    story = r"A #1 \(<lines>:2\) receives from B #1; B #1 \(<lines>:4\) receives from A #2"
    with pytest.raises(TraceError, match=story):
        check(ANY, trace)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ({"lifeline": "Test"}, "did you mean `Tests`"),
        ({"lifeline": "Author", "set": {"status": "PASSED"}}, "did you mean `passed`"),
    ],
)
def test_declarations_bind_the_run(line, words):
    with pytest.raises(TraceError, match=words) as caught:
        check(REVIEW, [*LINES, line])
    assert caught.value.line == len(LINES) + 1


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "no event to check"),
        ("\n\n", "no event to check"),
        ("[]", "no event to check"),
        ("a,b\n1,2\n", "unknown format, with the columns `a`, `b`"),
        ("some words\n", "cannot tell the format"),
        (REVIEW.read_text(), "looks like a guard file"),
        (lzma.compress(CLEAN.encode()), "compressed"),
        (CLEAN.encode("utf-16")[:-1], "damaged UTF-16"),
    ],
    ids=lambda _: "",
)
def test_files_that_hold_no_trace(write, content, words):
    with pytest.raises(TraceError, match=words):
        check(ANY, write("t", content))


def test_a_missing_or_repeated_file(write):
    with pytest.raises(TraceError, match="cannot read"):
        check(ANY, write("t", CLEAN) + ".absent")
    with pytest.raises(TraceError, match="given twice"):
        check(ANY, "t", "./t")


def test_the_type_the_command_and_the_manual_have_the_tables_formats(cli):
    assert get_args(Format) == tuple(FORMATS)
    assert "|".join(FORMATS) in cli("check", "--help").stdout
    manual = (ROOT / "docs/traces.md").read_text()
    assert all(f"`{name}`" in manual for name in FORMATS)
