"""The terminal's chart."""

import re

from hypothesis import given

from hitherto_checker.chart.text import draw
from tests import strategies
from tests.support import received

TANGLE = """\
A        B      C
o--.     :      :      A #1  start: x = 1, y = "a"
:  |     o--.   :      B #1
o<-|-----:--+   :      A #2
+--|-.   :  |   :
:  | '---:--'-->o--x   C #1  never reaches A
:  '---->o      :      B #2  decides g"""


def test_a_broadcast_a_relay_a_join_an_overtaken_and_a_lost_message():
    lines = [
        {"lifeline": "A", "send": 1, "event": "start", "set": {"x": 1, "y": "a"}},
        {"lifeline": "B", "send": 2},
        {"lifeline": "A", "recv": 2, "send": 3},
        {"lifeline": "C", "recv": [3, 2], "send": 4, "to": "A"},
        {"lifeline": "B", "recv": 1, "send": 5, "decide": "g"},
    ]
    assert draw(lines) == TANGLE


def messages_in(picture):
    """Follows each arrowhead back as a reader would, to pairs of a sender and a receiver."""
    rows = [re.match(r"[-o:|.'+<>x ]*", row)[0].ljust(100) for row in picture.split("\n")[1:]]
    places = [(y, row.index("o")) for y, row in enumerate(rows) if "o" in row]
    for receiver, (y, x) in enumerate(places):
        for step, head in ((-1, ">"), (1, "<")):
            column = x + step
            while rows[y][x + step] == head and rows[y][column] != " ":
                if rows[y][column] in "'+":
                    start = max(up for up in range(y) if rows[up][column] == ".")
                    assert all(rows[down][column] in "|+" for down in range(start + 1, y))
                    origin = re.search(r"[o+]-[-|]*$", rows[start][:column]).start()
                    yield (
                        max(n for n, p in enumerate(places) if p[1] == origin and p[0] <= start),
                        receiver,
                    )
                column += step


@given(strategies.runs())
def test_the_drawn_messages_are_those_of_the_run(trace):
    lines = [{key: line[key] for key in line.keys() - {"set"}} for line in trace]
    sent = {line["send"]: n for n, line in enumerate(lines) if "send" in line}
    expected = {(sent[message], n) for n, line in enumerate(lines) for message in received(line)}
    assert set(messages_in(draw(lines))) == expected


def test_many_variables_wrap():
    picture = draw([{"lifeline": "A", "set": {f"variable{n}": n for n in range(20)}}])
    assert max(map(len, picture.split("\n"))) <= 100
    assert re.findall(r"variable(\d+) = \1", picture) == [str(n) for n in range(20)]


def test_what_is_too_large_is_not_drawn():
    assert draw([{"lifeline": "A"}] * 24)
    assert draw([{"lifeline": "A"}] * 25) is None
    assert draw([{"lifeline": f"Lifeline{n}"} for n in range(12)]) is None
    assert draw([{"lifeline": "A", "set": {"x": "y" * 100}}]) is None


def test_nothing_steers_the_terminal():
    odd = "\x1b\n\ud800"
    picture = draw([{"lifeline": odd, "event": odd, "set": {odd: odd}}])
    assert [row.isprintable() for row in picture.split("\n")] == [True, True]
