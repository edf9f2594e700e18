import pytest
from hypothesis import given
from hypothesis import strategies as st

from hitherto import Guards
from hitherto_checker import TraceError, check
from tests.readers.spans import read

CAP = 'invariant cap: event == "refund" -> not (args.amount > 50)'
TABLE = "lifeline,event,args.amount\nA,refund,20\nA,refund,500\n"


def checked(write, content, guards=CAP):
    return check(Guards.parse(guards), write("t", content))


@pytest.mark.parametrize(
    "content",
    [
        TABLE,
        TABLE.replace("\n", "\r\n").encode("utf-8-sig"),
        TABLE.replace(",", "\t").encode("utf-16"),
        TABLE.replace(",", ";").replace("500", "50,5"),
        TABLE.replace(",", " | "),
        TABLE.replace("lifeline,event,args.amount", '"Lifeline", EVENT ,Args.Amount'),
        TABLE.replace("args.", "set.args.").replace("500", '"+5E2"'),
        "sep=,\nRefunds,,\n\n" + TABLE + ",,\n",
        TABLE.replace("20\n", "20\n\ufefflifeline,event,args.amount\n"),
        'lifeline,event,args\nA,refund,{}\nA,refund,"{""amount"": 500}"',
        "lifeline,event,set\nA,refund,\nA,refund,{'args': {'amount': 500}}",
    ],
)
def test_however_it_is_saved(write, content):
    report = checked(write, content)
    assert (report.events, len(report.violations)) == (2, 1)


def test_keys_and_values(write):
    rows = [
        "Lifeline,run,time,send,recv,decide,result,note,n,ok",
        'A,007,1.5,m,,,,"two\nlines",-1,TRUE',
        'B,007,,,"[""m""]",g,false,007,null,',
    ]
    first, second = read(write("t", "\n".join(rows)))[0]
    assert (first.run, first.time, first.send) == ("007", 1.5, "m")
    assert first.set == {"note": "two\nlines", "n": -1, "ok": True}
    assert (second.recv, second.decide, second.result) == (["m"], "g", False)
    assert second.set == {"note": "007", "n": None}
    assert read(write("u", "lifeline,result\nA,done"))[0][0].set == {"result": "done"}
    assert check(Guards.parse(CAP), TABLE.splitlines(), format="csv").violations[0].line == 3


@pytest.mark.parametrize("cell", ['"1,000"', "$500", "0500", "500 USD", "1 000", "NaN", "(500)"])
def test_no_spelling_of_a_number_slips_past_a_cap(write, cell):
    with pytest.raises(TraceError, match=r"t:3: .*\(line 3\) is text, and `20` \(line 2\) is not"):
        checked(write, TABLE.replace("500", cell))
    assert checked(write, f"lifeline,event,args.amount\nA,refund,{cell}").result == "undecided"


def test_a_declaration_settles_a_column(write):
    table, rule = "lifeline,id,other\nA,12,1\nA,A7,x", 'invariant i: id != "12"'
    assert len(checked(write, table, f"var id: str\n{rule}").violations) == 1
    assert len(checked(write, table, "var id: any\ninvariant i: not (id == 12)").violations) == 1


def test_an_empty_cell_lends_a_call_nothing(write):
    rule = 'invariant cap: event == "refund" -> args.amount <= 50'
    assert len(checked(write, TABLE.replace("500", ""), rule).violations) == 1
    plain, rule = TABLE.replace("args.", ""), rule.replace("args.", "")
    with pytest.raises(TraceError, match=r"t:3: `amount` is empty, .* on line 2"):
        checked(write, plain.replace("500", ""), rule)
    assert checked(write, "lifeline,event,amount\nA,quote,5\nA,refund,", rule).result == "holds"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (TABLE.replace("500", "1,000"), "t:3: this row has 4 cells"),
        (TABLE.replace(",", ";").replace("500", "1.000"), "t:3: .*thousands or decimals"),
        (TABLE + "Assist", "t:4: this row has 1 cell,"),
        (TABLE + "Total,,520", "t:4: this looks like a row of totals"),
        (TABLE.replace("500", '"500'), "t:3: this is not CSV"),
        (TABLE.replace("event", "ARGS.amount"), "t:1: two columns are named `args.amount`"),
        (TABLE.replace("event", ""), "t:2: `refund` is in a column with no name"),
        (TABLE.replace("A,", ",", 1), "t:2.*has no `lifeline`"),
        ("lifeline,args,args.amount\nA,3,4", "t:2: another cell also gives"),
        (TABLE.encode() + b"\xff,a,1", "t:4:1: the text is not UTF-8"),
    ],
)
def test_errors_are_located(write, content, words):
    with pytest.raises(TraceError, match=words):
        checked(write, content)


@given(st.lists(st.sampled_from([*',,,"\n\n;{}[]1.A\0', "args", "set", "null", "recv", "denied"])))
def test_junk(pieces):
    lines = ("lifeline," + "".join(pieces)).split("\n")
    try:
        assert check(Guards.parse(CAP), lines, format="csv").events
    except TraceError as error:
        assert all(line.isprintable() for line in str(error).split("\n"))  # noqa: PT017
