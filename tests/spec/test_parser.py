import pytest
from hypothesis import given
from hypothesis import strategies as st

from hitherto import Guards
from hitherto_spec import GuardError, parse_formula, parse_guards, show_formula, show_guards
from hitherto_spec.guards import syntax
from hitherto_spec.guards.tokens import KEYWORDS
from tests.strategies import formulas, guard_files, mangled
from tests.support import REVIEW

awkward = st.text(st.characters(), max_size=4) | st.sampled_from([*sorted(KEYWORDS), "a.in", "r"])
numbers = st.integers() | st.floats(allow_nan=False, allow_infinity=False)
numbers |= st.decimals(-(10**30), 10**30, allow_nan=False, places=30)


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("a or b and c", "a or (b and c)"),
        ("a -> b -> c", "a -> (b -> c)"),
        ("a <-> b -> c or d", "a <-> (b -> (c or d))"),
        ("a <-> b <-> c", "(a <-> b) <-> c"),
        ("a and b and c", "(a and b) and c"),
        ("not a since b and c", "((not a) since b) and c"),
        ("prev x + 1 * y == 2", "prev ((x + (1 * y)) == 2)"),
        ("x - 1 - 2 == x-3", "((x - 1) - 2) == (x - 3)"),
        ("x<-1", "x < -1"),
        ("not x not in y", "not (x not in y)"),
        ("!a && b || ¬c ∧ d ∨ e → f ↔ g", "not a and b or not c and d or e -> f <-> g"),
        ("Y a S P b", "(prev a) since (seen b)"),
        ("approved == True", "approved"),
        ("x in ['a', None, False, 1.0,]", 'x in ["a", null, false, 1]'),
        (r'x == r"\d\""', r'x == "\\d\\\""'),
        (r'x == "\ud83d\ude00"', 'x == "😀"'),
        ('@"A"(p) # a comment', "@A(`p`)"),
        ("nothing or once_more", "`nothing` or `once_more`"),
    ],
)
def test_binding_and_spellings(text, meaning):
    assert parse_formula(text) == parse_formula(meaning)


@pytest.mark.parametrize(
    ("one", "other"),
    [("x == 1", "x == true"), ("@A.event", "@A.`event`"), ("x == [0]", "x == [false]")],
)
def test_different_trees(one, other):
    assert parse_formula(one) != parse_formula(other)


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("guard g: 1 < x < 3", (1, 16), "`and`"),
        ("guard g: a since b since c", (1, 20), "parentheses"),
        ('guard g: text matches "\\byes\\b"', (1, 23), 'raw string: r"\\byes\\b"'),
        ('guard g: text matches "\\d"', (1, 23), "raw string"),
        ('guard g: text matches "("', (1, 23), "regex is not valid"),
        ("guard g: text matches other", (1, 23), "quoted regex"),
        ("guard g:\r\n  x = 1", (2, 5), "`==`"),
        ("guard g: a AND b", (1, 12), "lower case"),
        ("guard g: (a and b\n\n", (1, 18), "expected `)`"),
        ('guard g: x == "a', (1, 15), "never closed"),
        ("guard g: x == \u201ca\u201d", (1, 15), "straight quotes"),
        ("guard g: x / 2 > 1", (1, 12), "no division"),
        ("guard g: x == 007", (1, 15), "not a number"),
        ("guard g: x == 1e1001", (1, 15), "1,000 digits"),
        ("guard g: x == 1e99999999999999999999", (1, 15), "1,000 digits"),
        ("guard g: @kv-1(p)", (1, 13), '@"kv-node"'),
        ("guard g: S == 1", (1, 10), "reserved"),
        ("guard g: @A.since", (1, 12), "backticks"),
        ("guard g: (a and b) == true", (1, 11), "expected a term"),
        ("guard g: x is None", (1, 12), "== null"),
        ("guard g: size(x) > 2", (1, 10), "no function `size`"),
        ("gaurd g: a", (1, 1), "`guard`"),
        ("guard g: a\nlet g = b", (2, 5), "already declared on line 1"),
        ("var g: int\nguard g: true", (2, 7), "already declared"),
        ("lifelines A, A", (1, 14), "already declared"),
        ("guard g: h\nguard h: a", (1, 10), "before it is defined"),
        ("let a = p\nguard g: @A.a", (2, 12), "@A(a)"),
        ("lifelines Tests\nguard g: @Test(p)", (2, 11), "`Tests`"),
        ("guard g at B: p\nlifelines A", (1, 12), "not declared"),
        ("lifelines A\nguard g: on(B)", (2, 13), "not declared"),
        ("var x: integer", (1, 8), "unknown type"),
        ('var status: str\nguard g: not (stauts == "failed")', (2, 15), "`status`"),
        ("var x: int\nlet clean = x > 0\nguard g: claen", (3, 10), "`clean`"),
        ('var s: "passed" | "failed"\nguard g: @A.s != "pased"', (2, 10), "`passed`"),
        ('var s: "a" | "b"\nguard g: s in ["a", "c"]', (2, 10), 'never be "c"'),
        ("var s: str\nguard g: s", (2, 10), "never be true"),
        ("var s: str\nguard g: 3 > s", (2, 10), "never be a number"),
        ("var n: int\nguard g: n == 1.5", (2, 10), "never be 1.5"),
        ("var n: 0 | 1\nguard g: n == true", (2, 10), "never be true"),
        ('var n: int\nguard g: n matches "1"', (2, 10), "never be a string"),
        ("var s: str\nguard g: 1 in s", (2, 10), "never be a list"),
        ("var n: int\nguard g: n.a == 1", (2, 10), "no fields"),
    ],
)
def test_errors_are_located_and_suggest_the_mend(text, place, words):
    with pytest.raises(GuardError) as caught:
        parse_guards(text, "f.cpl")
    assert (caught.value.line, caught.value.column) == place
    assert str(caught.value).startswith("f.cpl:")
    assert words in str(caught.value)


def test_declarations_allow_what_can_happen():
    text = """
        var n: int  var s: "a" | null  var args: any  var http.code: number
        guard g: n < 1.5 and n == 2.0 and s != null and s < "b" and "x" in s and args.a.b == 1
                 and http.code + n > 0
    """
    source = parse_guards(text)
    assert parse_guards(show_guards(source)) == source
    assert list(source.variables) == ["n", "s", "args", "http.code"]


@given(formulas(awkward.filter(bool), awkward, awkward | numbers))
def test_printing_then_parsing_a_formula_is_the_identity(formula):
    text = show_formula(formula)
    assert text.isprintable()
    assert parse_formula(text) == formula


@given(guard_files())
def test_printing_then_parsing_a_file_is_the_identity(source):
    assert parse_guards(show_guards(source)) == source


def test_a_variable_named_like_a_definition_is_printed_in_backticks():
    source = parse_guards("guard ok: `ok`\nguard g: ok and @A.`ok`")
    assert show_guards(source) == "guard ok: `ok`\nguard g: ok and @A.`ok`\n"


junk = st.text(max_size=3) | st.sampled_from([*sorted(KEYWORDS), *"()[]@.:,|`'\"\\-*=<", " 1e9 "])


@given(st.lists(junk).map(" ".join) | mangled(REVIEW.read_text(), junk))
def test_junk_is_parsed_or_refused_with_a_place(text):
    for candidate in (text, f"guard g: {text}"):
        try:
            source = parse_guards(candidate)
        except GuardError as error:
            place = error.line, error.column
        else:
            place = 1, 1
            assert parse_guards(show_guards(source)) == source
        assert min(place) >= 1


def test_a_formula_or_guards_cannot_be_a_python_condition():
    for thing in (parse_formula("false"), syntax.Constant(True), Guards.parse("guard g: false")):
        with pytest.raises(TypeError, match="only at an event"):
            bool(thing)
