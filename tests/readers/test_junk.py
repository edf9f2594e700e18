"""Whatever a file holds, the readers give a report or one of the project's own errors."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hitherto import Guards
from hitherto_checker import TraceError, check
from tests.readers.test_chat import BLOCKS, CHAT, ITEMS
from tests.readers.test_jsonl import CLEAN, LINES
from tests.readers.test_shiviz import LOG
from tests.strategies import mangled

GUARDS = Guards.parse("invariant i: status == @Tests.status and args.sum > 0 and text != result")
HEADER = "(?<host>\\S*) (?<clock>{.*})\\n(?<event>.*)\n^=(?<trace>.*)=$\n=a=\n"
SAMPLES = [CLEAN, LOG, HEADER + LOG, json.dumps(CHAT, indent=1), json.dumps({"traj": CHAT})]
KEYS = "lifeline set send recv run time decide result role content tool_calls function name "
KEYS += "arguments messages type text tool_call_id status"

pieces = st.binary(max_size=3) | st.sampled_from(
    [
        *(bytes([b]) for b in b'{}[]",:\n\\\0 0-'),
        b"null",
        b"NaN",
        b"1e999999",
        b"\\ud800",
        b"\xff\xfe",
    ]
)
anything = st.recursive(
    st.sampled_from([None, True, 0, 1.5, 10**30, "", "A", "user", "tool", "assistant", "\ud800"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner)
    ),
    max_leaves=6,
)


@st.composite
def misshapen(draw, samples=(LINES, CHAT, BLOCKS, ITEMS)):
    """Well-formed JSON, in which one value is replaced."""
    whole = holder = json.loads(json.dumps(draw(st.sampled_from(samples))))
    while True:
        keys = [*holder, draw(st.sampled_from(KEYS.split()))] if isinstance(holder, dict) else None
        key = draw(st.sampled_from(keys or range(len(holder))))
        inner = holder.get(key) if keys else holder[key]
        if not (isinstance(inner, dict | list) and inner and draw(st.integers(0, 4))):
            break
        holder = inner
    holder[key] = draw(anything)
    return draw(st.sampled_from([json.dumps(whole), "\n".join(map(json.dumps, whole))])).encode()


@pytest.mark.parametrize(
    "contents",
    [
        st.lists(pieces).map(b"".join),
        st.one_of([mangled(sample.encode(), pieces) for sample in SAMPLES]),
        anything.map(lambda value: json.dumps(value).encode()),
        misshapen(),
    ],
    ids=["bytes", "mangled", "any JSON", "misshapen"],
)
@given(data=st.data())
def test_junk(tmp_path_factory, contents, data):
    path = tmp_path_factory.getbasetemp() / "junk"
    path.write_bytes(data.draw(contents))
    for format_ in (None, "jsonl", "shiviz", "chat"):
        try:
            shown = [finding.reason for finding in check(GUARDS, path, format=format_).violations]
        except TraceError as error:
            shown = [str(error)]
        assert all(line.isprintable() for text in shown for line in text.split("\n"))
