"""Every operator is known everywhere that mypy cannot see. Each failure names a file to change.

Python code that gives an operator a meaning ends in `assert_never`, so mypy names the rest.
That a place has an operator says nothing of whether it is right: the suites, the crosschecks and
the proofs do that.
"""

import dataclasses
import itertools
import json
import re
from typing import get_args

import pytest
from jsonschema import Draft202012Validator

from hitherto_checker import cases
from hitherto_checker.conformance import features
from hitherto_checker.conformance.generators.mixture import generate
from hitherto_checker.conformance.questions import all_nodes, nodes
from hitherto_proofs.compiled.samples import SAMPLES
from hitherto_spec import values
from hitherto_spec.guards import syntax
from hitherto_spec.guards.data import as_data, from_data, operator_in
from hitherto_spec.guards.parser import parse_formula, parse_guards
from hitherto_spec.guards.printer import show_formula
from hitherto_spec.guards.syntax import CONNECTIVES, MANY, OPERATORS, SPELT, WINDOWED, Memory
from hitherto_spec.guards.walking import roots, walk, with_children
from tests.support import ROOT

ALL = list(OPERATORS.values())
SPELT_OUT = [one for one in ALL if one.spellings]
ASKED = [one for one in ALL if one.word not in ("name", "iff")]  # in `verdicts` questions (C5)
TEMPORAL = [one for one in ALL if issubclass(one.node, syntax.Temporal | syntax.At)]
LOCAL = [one for one in ASKED if not one.features]
X = syntax.Variable("x")
F = syntax.Defined(X)
WITHIN = parse_guards("let known = true  let f(a) = a > 0  let t(a) = a + 1  keep k = 1")
# The examples that need more than the types of their fields.
WRITTEN = {
    "call": "f(x)",
    "term_call": "defined(t(x))",
    "bound": "all(defined(a) for a in x)",
    "all": "all(true for a in x)",
    "any": "any(true for a in x)",
    "sum": "defined(sum(1 for a in x))",
    "if": "defined(1 if x else 2)",
    "list": "defined([x])",
    "kept": "defined(k)",
    "remote_kept": "defined(@A.k)",
    "old": "defined(old(k))",
}


def example(operator):
    """A formula that uses `operator`, made from the types of its fields."""
    if operator.word in WRITTEN:
        return parse_formula(WRITTEN[operator.word], within=WITHIN)
    samples = {"lifeline": "A", "name": "known", "path": "x", "pattern": "a", "value": True}
    samples |= {"operator": operator.word, "parts": (F, F), "seconds": 90}
    reading = syntax.Label() if operator.word == "remote_event" else X
    fields = dataclasses.fields(operator.node)
    node = operator.node(*[samples.get(f.name, F if operator.arity else reading) for f in fields])
    return syntax.Defined(node) if operator.is_term else node


def read(file, start="", end=None):
    text = (ROOT / file).read_text("utf-8")
    text = text[text.index(start) :]
    return text if end is None else text[: text.index(end, len(start))]


def tag(operator):
    """The first member of its data."""
    return {syntax.Compare: "cmp", syntax.Arithmetic: "arith"}.get(operator.node, operator.word)


def has(text, word):
    return re.search(
        rf"(?<!\w){re.escape(word)}(?!\w)" if word.isalpha() else re.escape(word), text
    )


def code_in(markdown):
    return " ".join(re.findall(r"`([^`]+)`", markdown)).replace("\\|", "|")


def words_in(formulas):
    return {operator_in(node).word for formula in formulas for node in nodes(formula)}


def words_asked(questions):
    return {operator_in(node).word for question in questions for node in all_nodes(question)}


def require(place, operators, knows):
    missing = [one.word for one in operators if not knows(one)]
    if missing:
        pytest.fail(f"{place} lacks {', '.join(missing)}", pytrace=False)


def test_the_table_has_every_node():
    classes = {*syntax._Node.__subclasses__(), *syntax._Call.__subclasses__()}
    classes = {cls for cls in classes if getattr(syntax, cls.__name__) is cls}
    classes -= {syntax.Definition, syntax.GuardFile, syntax._Call}
    assert classes == {*get_args(syntax.Formula), *get_args(syntax.Term)}, "a union lacks it"
    assert classes == {one.node for one in ALL}, "the table in syntax.py lacks it"
    assert len(ALL) == len(syntax._ROWS), "two rows have one word"
    assert len(SPELT) == sum(len(one.spellings) for one in ALL), "two rows share a spelling"
    assert {one.word for one in ALL if one.node is syntax.Compare} == set(values.COMPARISONS)
    assert {one.word for one in ALL if one.node is syntax.Arithmetic} == set(values.ARITHMETIC)


@pytest.mark.parametrize("operator", ALL, ids=list(OPERATORS))
def test_a_row_fits_its_node(operator):
    formula = example(operator)
    node = next(node for node in walk(formula) if syntax.operator_of(node) is operator)
    assert operator.is_term or node is formula
    rebuilt = with_children(node, syntax.children(node))
    assert rebuilt == (node.body if isinstance(node, syntax.Call) else node)
    assert len(syntax.operands(formula)) == (2 if operator.arity == MANY else operator.arity)
    assert (operator.arity == MANY) == issubclass(operator.node, syntax.Chain)
    if operator.arity:
        assert (operator in TEMPORAL) == (operator.remembers is not Memory.NOTHING)
    if operator.word in CONNECTIVES:  # or the compiler would take two for one, and lose a field
        names = {field.name for field in dataclasses.fields(operator.node)}
        assert names <= {"body", "left", "right", "parts"}, "it needs a shape of its own, as At has"
    if operator.arity == MANY:  # the parser joins a whole chain by its first operator
        assert [one for one in ALL if one.binding is operator.binding] == [operator]


@pytest.mark.parametrize("operator", ALL, ids=list(OPERATORS))
def test_the_grammar_and_the_data_form_take_it(operator):
    formula = example(operator)
    text = show_formula(formula)
    assert parse_formula(text, within=WITHIN) == formula == from_data(as_data(formula), WITHIN)
    for alias in operator.spellings[1:]:
        assert parse_formula(text.replace(operator.spellings[0], alias, 1)) == formula


def test_the_features():
    place = "checker/hitherto_checker/conformance/features.py"
    require(place, ALL, lambda one: set(one.features) <= set(features.FEATURES))


def test_the_grammar_and_the_printer_agree_on_binding():
    for outer, inner in itertools.product([*CONNECTIVES.values(), *WINDOWED.values()], repeat=2):
        part = example(inner)
        for operands in [[part]] if outer.arity == 1 else [[part, F], [F, part]]:
            formula = with_children(example(outer), operands)
            assert parse_formula(show_formula(formula)) == formula


def test_the_schema():
    file = "spec/hitherto_spec/schemas/definitions.schema.json"
    text = read(file)
    takes = Draft202012Validator(json.loads(text) | {"$ref": "#/$defs/formula"}).is_valid

    def knows(operator):
        if not quoted(text, operator):
            return False
        data = as_data(example(operator))
        return takes(data) and not takes(data[:1])

    require(file, ALL, knows)


def test_the_suites():
    asked = [case for case in cases() if case.question["op"] == "verdicts"]

    def knows(one):
        return one.word in words_asked(c.question for c in asked if one.rule in c.rules)

    require("spec/hitherto_spec/suites (a case that cites the rule)", ASKED, knows)


def test_the_generator_of_questions():
    questions = [generate(0, n, features.chosen(None)) for n in range(800)]
    drawn = words_asked(q for q in questions if q["op"] == "verdicts")
    require("the conformance kit's generator", ASKED, lambda one: one.word in drawn)


def test_the_samples_on_which_the_compiler_is_proved():
    files = map(parse_guards, SAMPLES.values())
    used = {syntax.operator_of(node).word for file in files for node in walk(*roots(file))}
    require("proofs/hitherto_proofs/compiled/samples.py", ALL, lambda one: one.word in used)


def test_the_rules():
    text = read("spec/guards.md")
    stated = dict(re.findall(r"^\*\*(G\d+)\.(.+?)(?=^\*\*G|^#)", text, re.M | re.S))

    def knows(one):
        rule = stated.get(one.rule, "")
        return rule and (one.word not in CONNECTIVES or has(code_in(rule), one.spellings[0]))

    require("spec/guards.md (the rule that its row names)", ALL, knows)


def test_the_packaged_rules():
    file = "spec/hitherto_spec/rules.json"
    packaged = json.loads(read(file))
    require(f"{file} (python -m tests.conformance.rules)", ALL, lambda one: one.rule in packaged)


def spellings(text, one):
    return all(has(text, spelling) for spelling in one.spellings)


def reserved(text, one):
    return all(has(text, spelling) for spelling in one.spellings if spelling.isalpha())


def listed(text, one):
    spelling = one.spellings[0] if one.spellings else one.word.replace("_", " ")
    return has(code_in(text), spelling)


def listed_with_aliases(text, one):
    return spellings(code_in(text), one)


def tagged(text, one):
    return has(code_in(text), tag(one))


def quoted(text, one):
    return f'"{tag(one)}"' in text


def evaluated(text, one):
    return f"def eval_{tag(one)}(" in text or (
        issubclass(one.node, syntax.Call) and quoted(text, one)
    )


def constructor(text, one):
    return re.search(rf"(\||case) [.«]?{one.word.replace('_within', 'Within')}\b", text)


def claimed_by(*files):
    """The operators that a question to this implementation may have."""
    text = "".join(map(read, files))
    return [one for one in ASKED if all(f'"{feature}"' in text for feature in one.features)]


LEAN, JAVASCRIPT = "lean/Hitherto/Guards", "examples/javascript"
IN_LEAN = claimed_by(f"{LEAN}/Protocol.lean")
BY_SINCE = ("once_within", "historically_within")  # G56 defines these, and so does Lean
LEAN_COMPOUNDS = [one for one in IN_LEAN if one.arity and one.word not in BY_SINCE]
IN_JAVASCRIPT = claimed_by(f"{JAVASCRIPT}/main.mjs")
IN_PLAIN = claimed_by("tests/conformance/plain_monitor.py")
IN_KEEPER = [one for one in ASKED if one not in IN_PLAIN]
IN_FORMULAS = [one for one in IN_KEEPER if not {"kept", "macros"} & set(one.features)]

# A file, where the passage starts and ends, the operators that it must have, and in what form.
PLACES = [
    ("spec/guards.md", "**G2.", "**G3.", SPELT_OUT, reserved),
    ("spec/guards.md", "**G5.", "**G6.", SPELT_OUT, spellings),
    ("spec/guards.md", "## Formulas as data", None, ALL, tagged),
    ("spec/monitor.md", "| Formula | Truth |", "\n\n", TEMPORAL, listed),
    ("spec/solver.md", "| Part | Rising if |", "\n\n", TEMPORAL, listed),
    ("spec/conformance.md", "| `core` |", "\n\n", ASKED, tagged),
    ("docs/guards.md", "| Formula |", None, SPELT_OUT, listed_with_aliases),
    ("docs/chart.md", "| `@A(f)` |", "\n\n", TEMPORAL, listed),
    ("docs/conformance.md", "match node:", ">>>", LOCAL, quoted),
    ("docs/implementing.md", "switch (kind)", "```", [o for o in LOCAL if o.arity], quoted),
    (f"{LEAN}/Syntax.lean", "inductive Formula", "deriving", LEAN_COMPOUNDS, constructor),
    (f"{LEAN}/Semantics.lean", "def HoldsWith", None, LEAN_COMPOUNDS, constructor),
    (f"{LEAN}/Evaluation.lean", "", None, LEAN_COMPOUNDS, constructor),
    (f"{LEAN}/Protocol/Decoding.lean", "", None, IN_LEAN, quoted),
    (f"{LEAN}/Proofs/Evaluation.lean", "", None, LEAN_COMPOUNDS, constructor),
    (f"{LEAN}/Proofs/Likeness.lean", "", None, LEAN_COMPOUNDS, constructor),
    (f"{JAVASCRIPT}/monitor.mjs", "", None, IN_JAVASCRIPT, quoted),
    (
        "checker/hitherto_checker/chart/assets/parts.js",
        "switch (word)",
        "default:",
        [one for one in ALL if one.arity and one.word != "call"],  # a part is never a macro
        quoted,
    ),
    ("tests/conformance/plain_monitor.py", "", None, IN_PLAIN, evaluated),
    ("tests/conformance/plain_keeper.py", "", None, IN_KEEPER, evaluated),
    ("tests/conformance/plain_parser.py", "", None, [*IN_PLAIN, OPERATORS["iff"]], quoted),
    ("tests/conformance/plain_policy_parser.py", "", None, IN_FORMULAS, quoted),
    (
        "tests/chart/test_oracle.py",
        "",
        None,
        TEMPORAL,
        lambda text, one: has(text, one.node.__name__),
    ),
]


@pytest.mark.parametrize(
    ("file", "start", "end", "operators", "knows"), PLACES, ids=[place[0] for place in PLACES]
)
def test_a_passage(file, start, end, operators, knows):
    text = read(file, start, end)
    assert operators
    require(f"{file} (from {start!r})" if start else file, operators, lambda one: knows(text, one))
