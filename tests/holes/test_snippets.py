"""The suite, generated programs, and the lists of what the sandbox has."""

import collections
import os
import re

import pydantic_monty
import pytest

from hitherto.holes import HoleError, check, library
from tests.conformance.rules import rules
from tests.holes import programs, suite
from tests.support import ROOT

CASES = suite.load()
SCOPE = CASES[0].scope
MANUAL = (ROOT / "docs" / "holes.md").read_text("utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.kind}-{case.name}")
def test_case(case):
    assert suite.judge(case) == (case.kind, None)


@pytest.mark.slow
@pytest.mark.parametrize("kind", suite.KINDS)
def test_cases_that_were_written_from_the_manual_alone(kind):
    cases = [one for one in suite.load(ROOT / "tests" / "holes" / "blind.toml") if one.kind == kind]
    assert {one.name: suite.judge(one) for one in cases} == {
        one.name: (kind, None) for one in cases
    }


def test_the_suite_is_large_and_cites_the_rules():
    counts = collections.Counter(case.kind for case in CASES)
    assert min(counts["accepted"], counts["refused"]) >= 60
    assert {case.rule for case in CASES} <= rules("holes").keys()
    assert {c.rule for c in CASES if c.kind == "refused"} == {f"L{n}" for n in range(1, 11)}


def test_the_judge_sees_a_difference_from_cpython_and_a_lasting_effect():
    differs = suite.Case("accepted", SCOPE, "set order", "return list({3, 2, 1})", "list[int]")
    assert "and CPython" in suite.judge(differs)[1]
    plain = "state = []\nscope = {'act': lambda: state.append(1)}"
    assert (
        "left an effect" in suite.judge(suite.Case("stopped", plain, "", "act()\n1/0", "None"))[1]
    )


def test_generated_programs_do_what_cpython_does():
    outcomes, calls = collections.Counter(), 0
    for seed in range(int(os.environ.get("HITHERTO_EXAMPLES", "200")) // 4):
        code, boxed, plain = programs.program(seed), suite.World(SCOPE), suite.World(SCOPE)
        value, attempt = boxed.in_sandbox(code, programs.RESULT)
        outcomes[attempt.outcome] += 1
        if attempt.outcome == "refused":
            assert not boxed.log
            continue
        wanted, output = plain.in_cpython(code)
        if isinstance(wanted, Exception):
            assert isinstance(value, HoleError), code
            assert attempt.diagnostics[0].message.startswith(type(wanted).__name__), code
        else:
            assert repr(value) == repr(wanted), code
        assert (repr(boxed.log), attempt.output) == (repr(plain.log), output), code
        assert boxed.state == plain.state
        calls += len(boxed.log)
    assert outcomes["done"] > 0.7 * outcomes.total()
    assert outcomes["failed"] > 0
    assert calls > 3 * outcomes.total()


def test_the_manual_lists_the_library():
    rows = {row[0]: set(re.findall(r"`(\w+)`", row[1])) for row in _rows()}
    lacking = {name.removeprefix("builtins."): names for name, names in library.LACKING.items()}
    for name, names in {"built-ins": library.FUNCTIONS, **library.MODULES, **lacking}.items():
        assert rows[name] == names
    errors = {n for n, cls in library.ERRORS.items() if not issubclass(cls, OSError)}
    assert all(f"`{name}`" in MANUAL for name in errors | library.CAUGHT_ONLY)


def _rows():
    return re.findall(r"^\| `?([\w.-]+)`? \| (.*) \|$", MANUAL, re.M)


SAMPLES = """'a' ; b'a' ; 1 ; True ; 1.5 ; 1j ; [1] ; (1,) ; {1} ; frozenset([1]) ; {1: 2}
range(3)
collections.Counter('a') ; collections.deque([1]) ; collections.defaultdict(int) ; re.compile('a')
datetime.date(2020, 1, 1) ; datetime.datetime(2020, 1, 1) ; datetime.time(1) ; re.match('a', 'a')
datetime.timedelta(1) ; datetime.timezone.utc ; decimal.Decimal(1)"""


def test_the_sandbox_has_all_that_is_listed_and_not_said_to_be_lacking():
    imports = f"import {', '.join(library.MODULES)}\n"
    listed = [f"{module}.{name}" for module, names in library.MODULES.items() for name in names]
    listed += [*library.FUNCTIONS, *library.NATIVE_ERRORS, *library.CAUGHT_ONLY]
    names, missing = {}, []
    exec(imports, names)
    with pydantic_monty.Monty() as pool, pool.checkout() as session:
        session.feed_run(imports + "\n".join(listed) + "\nNone")
        for sample in re.split(r" ; |\n", SAMPLES):
            value = eval(sample, names)
            for name in (name for name in dir(value) if name[0] != "_"):
                on_class = type(vars(type(value)).get(name)).__name__ == "classmethod_descriptor"
                owner = f"type({sample})" if on_class else f"({sample})"
                try:
                    session.feed_run(f"{owner}.{name}{'()' * callable(getattr(value, name))}")
                except pydantic_monty.MontyRuntimeError as error:
                    missing += [f"({sample}).{name}"] * ("has no attribute" in str(error))
    assert len(missing) > 30
    assert [each for each in missing if check[None](imports + each)] == []
