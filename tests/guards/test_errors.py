"""What a user of guards reads after a mistake: the place, the cause and the mend, word for word."""

import copy
import importlib.util
import tracemalloc
from datetime import datetime
from pathlib import Path

import pytest

from hitherto import Engine, GuardError, Guards, HithertoError, StampError, reads
from hitherto.guards import envelope
from hitherto_spec import limits

TEXT = "let l = x == 1\nguard g: @A.x == 1\nguard h at A: l"
RESUME = "resume a lifeline with guards.restore(saved), from its latest save, or start a new run"
FORKED = "A has gone back to an older save, or two copies of its monitor have had events"


@pytest.fixture
def guards():
    return Guards.parse(TEXT)


def said(kind, action, *arguments, **options):
    with pytest.raises(kind) as raised:
        action(*arguments, **options)
    return str(raised.value).split("\n  hint: ")


def sent(guards, key=None):
    return guards.encode(guards.monitor("A", run="r").send(), key=key)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda g: Guards(TEXT), "use Guards.load(path) or Guards.parse(text)"),
        (lambda g: Guards.parse(b""), "expected text, not a bytes; Guards.load reads a file"),
        (
            bool,
            "guards are true or false only at an event: ask monitor.decide(name) "
            "or monitor.holds(name)",
        ),
        (lambda g: g.monitor(1), "a lifeline and a run are named by strings"),
        (lambda g: g.monitor("A", run=1), "a lifeline and a run are named by strings"),
        (lambda g: g.conversation(run=1), "a run is named by a string"),
        (
            lambda g: Guards.conversation(TEXT),
            "`guards` come from Guards.load(path) or Guards.parse(text)",
        ),
        (
            lambda g: copy.copy(g.monitor("A")),
            "a copy of a monitor would fork its lifeline: use save() and restore()",
        ),
        (lambda g: g.monitor("A").act(["x"]), "values are a mapping from names, not a list"),
        (lambda g: g.monitor("A").act({}, 1.5), "an event's label is a string, not a float"),
        (
            lambda g: g.monitor("A").act({}, datetime(2020, 1, 1)),
            "an event's label is a string, not a datetime",
        ),
    ],
)
def test_an_argument_of_the_wrong_type(guards, action, message):
    assert said(TypeError, action, guards) == [message]


@pytest.mark.parametrize("hook", ["record", "on_violation", "clock"])
def test_a_hook_that_is_no_function_is_named(guards, hook):
    message = f"`{hook}` must be a function, and not an async one"
    assert said(TypeError, guards.monitor, "A", **{hook: 1}) == [message]


def test_a_guard_that_cannot_be_asked(guards):
    monitor = guards.monitor("B")
    for ask in (monitor.decide, monitor.holds):
        assert said(GuardError, ask, "h") == ["`h` can be asked only at A, not at B"]
        assert said(GuardError, ask, "l") == ["`l` is a `let`", "declare it with `guard` to ask it"]
    assert said(GuardError, monitor.holds, "g") == [
        "B has had no event yet, so `g` has no value",
        "decide() asks at a new event",
    ]


def test_the_warning_of_a_misspelt_lifeline_points_at_the_caller(guards):
    with pytest.warns(UserWarning, match="another lifeline") as warned:
        guards.monitor("a")
    assert warned[0].filename == __file__


def test_a_value_that_cannot_be_set():
    monitor = Guards.parse("keep n = x\nguard g: n == 1").monitor("A")
    assert said(GuardError, monitor.act, {"n.a": 1}) == [
        "cannot set `n.a`: `n` is a kept name",
        "only its `keep` lines write it: set a variable of another name for them to read",
    ]
    for x, verb in [(object(), "set `x`"), ("a" * (limits.KEPT_SIZE + 1), "keep `n`")]:
        message, hint = said(GuardError, monitor.act, {"x": x})
        assert message.startswith(f"cannot {verb}: ")
        assert hint


def test_a_declared_field_is_checked_inside_an_object():
    monitor = Guards.parse("var x: any\nvar x.n: int\nguard g: x.n > 0").monitor("A")
    assert "`x.n`" in said(GuardError, monitor.act, {"x": {"n": "one"}})[0]


def test_a_name_that_is_not_declared():
    monitor = Guards.parse("var x: int\nguard g: x > 0").monitor("A")
    assert "`y`" in said(GuardError, monitor.act, {"y": 1})[0]


def test_a_full_table(monkeypatch):
    monkeypatch.setattr(limits, "KEPT_ENTRIES", 1)
    monitor = Guards.parse("keep t[k] = 1 for k in ks\nguard g: 1 in t").monitor("A")
    assert said(GuardError, monitor.act, {"ks": [1, 2]}) == [
        "`t` would hold more than the limit of 1 entries",
        "`drop` its keys, or give it a shorter `within`",
    ]


def test_a_clock_that_gives_a_datetime():
    monitor = Guards.parse("guard g: now() > 0").monitor("A", clock=lambda: datetime(2020, 1, 1))
    hint = "a `clock` gives seconds, as `time.time` does: use `.timestamp()`"
    assert said(GuardError, monitor.act)[1] == hint


@pytest.mark.parametrize(
    ("action", "lines"),
    [
        (lambda g: g.encode("text"), ["expected a stamp, but got a str"]),
        (lambda g: g.decode(7), ["expected text, but got a int"]),
        (
            lambda g: g.monitor("B").receive(sent(g)),
            [
                "expected a stamp, but got a str",
                "a stamp comes from send(), or from guards.decode(text)",
            ],
        ),
        (
            lambda g: g.encode(g.monitor("A").send()),
            [
                "a stamp of an unnamed run cannot be encoded: "
                "any other unnamed run would accept it",
                'give each run a name of its own: guards.monitor(lifeline, run="pr-17")',
            ],
        ),
        (
            lambda g: Guards.parse("guard g: x").decode(sent(g)),
            [
                "the stamp was made with other guards",
                "all monitors of a run need the same guards; only comments and layout may differ",
            ],
        ),
        (
            lambda g: g.decode(sent(g).replace("hs1.", "hs2.")),
            ["the stamp has format version 2, and this release reads 1", "upgrade hitherto"],
        ),
        (lambda g: g.decode(sent(g, b"k")), ["the stamp is signed", "pass the key to check it"]),
        (
            lambda g: g.decode(sent(g), key=b"k"),
            ["the stamp is not signed", "encode it with the key"],
        ),
        (lambda g: g.decode(sent(g) + "A"), ["the stamp is damaged"]),
        (
            lambda g: g.decode(sent(g, b"k"), key=b"l"),
            ["the stamp is damaged, or was signed with another key"],
        ),
        (lambda g: sent(g, "k"), ["a key is bytes, and not empty", "for text, use key.encode()"]),
        (
            lambda g: g.decode("x" * (limits.STAMP_BYTES + 1)),
            ["the stamp is larger than the limit of 64 KB (65,536 bytes)"],
        ),
    ],
)
def test_a_stamp_that_is_refused(guards, action, lines):
    assert said(StampError, action, guards) == lines


@pytest.mark.parametrize(
    ("short", "long", "mend"),
    [
        (10, 100, "test a long value where it lives: `@A(x == y)` sends one bit, `@A.x` all"),
        (10, 15_000, "test a long value where it lives: `@A(x == y)` sends one bit, `@A.x` all"),
        (
            9_000,
            10_000,
            "`@A.a` sends the table in every stamp: keep `a` at the lifeline that reads it, "
            "or give it a `within`",
        ),
    ],
)
def test_a_stamp_that_is_too_large_blames_tables_only_if_they_weigh(short, long, mend):
    guards = Guards.parse("""
        keep b[k] at A = 1 for k in short
        keep a[k] at A = 1 for k in long
        guard g: @A.x in @A.b or @A.x in @A.a
    """)
    values = {
        name: [f"{n:089}" for n in range(size // 100)]
        for name, size in {"short": short, "long": long}.items()
    }
    stamp = guards.monitor("A", run="r").send(values | {"x": "x" * limits.STAMP_BYTES})
    assert said(StampError, guards.encode, stamp)[1] == mend


def test_encryption_names_the_extra_that_it_needs(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    assert said(HithertoError, envelope.seal, envelope.STAMP, [], b"unused", encrypted=True) == [
        "cryptography is not installed: run `pip install '.[otel]'` in Hitherto's clone"
    ]


# The second is sent only in part, and so is merged by other code.
@pytest.mark.parametrize("text", ["guard g: @A.x == 1", "guard g: @A.x['a'] == 1"])
def test_a_stamp_from_another_history(text):
    guards = Guards.parse(text)
    sender, reader, stranger = (guards.monitor(name, run="r") for name in "ABA")
    sender.act()
    saved = sender.save()
    sender.act()
    reader.receive(sender.send())
    for receiver in (reader, sender):
        assert said(StampError, receiver.receive, stranger.send()) == [
            "the stamp knows A under another identity: two monitors have used that name in this "
            "run, as after a restart",
            RESUME,
        ]
    fork = guards.restore(saved)
    assert said(StampError, fork.receive, reader.stamp) == [
        "the stamp knows A #3, but A has had only 1 of its events",
        RESUME,
    ]
    assert [said(StampError, reader.receive, fork.send()) for _ in range(3)] == [
        [f"the stamp's A #2 is not on one history with the A #3 already known: {FORKED}", RESUME],
        [f"the stamp tells of a different A #3 than the one already known: {FORKED}", RESUME],
        [f"the stamp's A #4 is not on one history with the A #3 already known: {FORKED}", RESUME],
    ]


def test_a_stamp_that_is_out_of_reach(guards):
    sender, reader = guards.restore(guards.monitor("A").save()), guards.monitor("B")
    old = sender.send()
    for _ in range(8):
        (sender := guards.restore(sender.save())).act()
    reader.receive(sender.stamp)
    assert said(StampError, reader.receive, old) == [
        "the stamp of A #1 is 8 or more restores behind the A #9 already known: either it is that "
        f"late, or {FORKED}",
        f"deliver a lifeline's messages in order, and once; {RESUME}",
    ]


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        (
            b"let l = x",
            [
                "g.cpl: there is no guard or invariant here, so nothing would be checked",
                "add `guard NAME: FORMULA` or `invariant NAME: FORMULA`",
            ],
        ),
        (b"#\n\n# ab\xe9\n#\n", ["g.cpl:3:5: the text is not UTF-8", "save the file as UTF-8"]),
        (b"\xff\xfea\x00b", ["g.cpl: the text is not utf-16-le", "save the file as UTF-8"]),
    ],
)
def test_a_file_that_is_no_guard_file(write, content, lines):
    assert said(GuardError, Guards.load, write("g.cpl", content)) == lines


@pytest.mark.parametrize("content", ["guard g:", "#" * (limits.GUARD_FILE_BYTES + 1)], ids=len)
def test_an_error_in_a_file_names_it(write, content):
    assert said(GuardError, Guards.load, Path(write("g.cpl", content)))[0].startswith("g.cpl:")


@pytest.mark.parametrize(
    ("name", "hints"),
    [("X.cpl", []), ("x == 1", ["on the command line, a formula goes after -e"])],
)
def test_a_missing_file_may_be_a_formula(name, hints):
    cause = f"{name}: cannot read the guards: No such file or directory"
    assert said(GuardError, Guards.load, name) == [cause, *hints]


def test_a_huge_file_is_not_read_whole(tmp_path):
    with open(path := tmp_path / "g.cpl", "wb") as file:
        file.truncate(20 * limits.GUARD_FILE_BYTES)
    tracemalloc.start()
    try:
        said(GuardError, Guards.load, path)
        assert tracemalloc.get_traced_memory()[1] < 2 * limits.GUARD_FILE_BYTES
    finally:
        tracemalloc.stop()


def test_a_mistake_that_is_found_later_names_the_file(write):
    guards = Guards.load(write("g.cpl", 'invariant i at Assistant: event != "refnud"'))
    tool = reads("a", name="refund")(lambda: None)
    assert said(GuardError, Engine, ":memory:", tools=[tool], guards=guards)[0].startswith("g.cpl:")
