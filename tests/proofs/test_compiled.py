"""The proof of the generated code passes on what the compiler writes, and on nothing wrong."""

import dataclasses
import re
import typing

import pytest
from hypothesis import given, settings

from hitherto import Guards
from hitherto.guards import compiled, compiler, plan, source, state
from hitherto.guards.errors import StampError
from hitherto_checker import prove
from hitherto_proofs.compiled import obligations, proof
from hitherto_proofs.compiled.samples import SAMPLES
from hitherto_spec import values
from hitherto_spec.guards import syntax
from hitherto_spec.guards.fragment import Beyond
from hitherto_spec.guards.printer import show_guards
from tests.solver.test_policies import FORMS
from tests.strategies import guard_files

START, MERGE, UPDATES = "code_starts_blank", "code_merges_stamps", "code_applies_updates"
TRUTHS, VERDICTS = "code_follows_the_recurrences", "code_gives_the_verdicts"
HANDED_ON, TYPES = "code_hands_on_what_it_knows", "code_keeps_shortcuts_to_their_types"
KEPT = "keep k = x\nkeep t[x] += 1\nguard g: "


def quietly(*_):
    pass


def unproved(text):
    claims = prove(guards=Guards.parse(text)).claims
    assert len(claims) == 7
    return {claim.name: claim for claim in claims if claim.status != "proved"}


def statuses(text):
    return {name: claim.status for name, claim in unproved(text).items()}


def fails_on_a_sample(claim):
    return any(statuses(text).get(claim) == "failed" for text in SAMPLES.values())


def rewrite(monkeypatch, pattern, replacement):
    """Makes the compiler write, and run, other code."""
    text = source.Source.text
    monkeypatch.setattr(
        source.Source, "text", lambda self: re.sub(pattern, replacement, text(self))
    )


def test_the_samples_are_proved():
    assert [claim.status for claim in proof.claims_on_samples(quietly)] == ["proved"] * 7


@pytest.mark.parametrize(("formula", "form"), FORMS.items())
def test_nothing_is_claimed_of_collections_kept_values_or_time(formula, form):
    claims = unproved(
        f"guard plain: p\nguard g: {formula}" if "kept" not in form else KEPT + formula
    )
    reason = "`k` (line 1) is a kept name" if "kept" in form else f"`g` (line 2) uses {form}"
    detail = f"{reason}. Collections, kept values and time are tested, and not proved."
    assert [(claim.status, claim.detail) for claim in claims.values()] == [("unknown", detail)] * 7


def test_the_command_exits_with_3_for_a_keep_that_nothing_reads(cli, tmp_path):
    (file := tmp_path / "a.cpl").write_text("guard g: p\nkeep n += 1\n")
    done = cli("prove", "--guards", str(file))
    assert (done.exit_code, "`n` (line 2) is a kept name" in done.stdout) == (3, True)


def test_shared_expansions_are_proved_once():
    terms = "".join(f"let t{n + 1}(t) = t{n}(t) + t{n}(t)\n" for n in range(30))
    assert not unproved(f"let t0(t) = t\n{terms}guard g: t30(x) > 1")


def test_the_samples_have_every_operator_that_is_proved():
    def nodes(node):
        yield node
        for field in dataclasses.fields(node):
            value = getattr(node, field.name)
            for child in value if isinstance(value, tuple) else [value]:
                if dataclasses.is_dataclass(child):
                    yield from nodes(child)

    files = [Guards.parse(text)._compiled.plan.source for text in SAMPLES.values()]
    found = [node for file in files for d in file.definitions.values() for node in nodes(d.body)]
    wanted = {*typing.get_args(syntax.Formula | syntax.Term)} - {*typing.get_args(Beyond)}
    assert {*map(type, found)} == wanted
    operators = {node.operator for node in found if hasattr(node, "operator")}
    assert operators == {*values.COMPARISONS, *values.ARITHMETIC}


@settings(max_examples=max(1, settings.default.max_examples // 5))
@given(guard_files())
def test_generated_guards_are_proved(file):
    assert unproved(show_guards(file)) == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "guard g: true",
        "guard g: " + "prev " * 198 + "x",
        "guard g: " + "@A(@B(" * 99 + "x" + "))" * 99,
        "guard g: " + ".".join("a" * 200) + " == 1",
        "guard g: " + " + ".join(["x"] * 198) + " == 1",
        "guard g: " + " or ".join(f"x == {n}" for n in range(1000)),
        f"guard g: x == {'9' * 1000} or x > -{'9' * 1000}.5 or x in [] or [] in x",
        "let d0 = x\n"
        + "".join(f"let d{n + 1} = d{n} <-> prev d{n}\n" for n in range(60))
        + "guard g: d60",
        'var a: 1 | "x" | null\nvar b: any\nvar `c d`: number\nguard g: a == 1 and b.c > `c d`',
        'lifelines other0, other1, "|) (assert false"\nguard g at other0: @"|) (assert false"(x)',
        'guard g: `\\ud800) ;` == "\\u0000\\"))" and x in ["b", "a", "b"] or x in ["a", "b"]',
    ],
    ids=lambda text: text[:24].replace("\n", " "),
)
def test_guards_at_the_limits_are_proved(text):
    assert unproved(text) == {}


@pytest.mark.slow
def test_hundreds_of_guards_are_proved():
    guard = 'guard g{0} at L{1}: @L{2}(x > {0} since y.a == "s{0}") or seen @L{1}.z + {0} <= w\n'
    assert unproved("".join(guard.format(n, n % 2, (n + 1) % 2) for n in range(200))) == {}


WRONG_CODE = {
    "strict since": (r"= (t\d+) or (t\d+) and before", r"= \2 and \1 or \2 and before", TRUTHS),
    "prev true at the start": (r"(= before\[\d+\])\n", r"\1 or count == 0\n", TRUTHS),
    "historically false at the start": (r" or count == 0", "", TRUTHS),
    "once forgets": (r"(= t\d+) or before\[\d+\]", r"\1", TRUTHS),
    "implication reversed": (r"= not (t\d+) or (t\d+)", r"= not \2 or \1", TRUTHS),
    "iff negated": (r"(t\d+) is (t\d+)", r"\1 is not \2", TRUTHS),
    "seen forgets": (r"(?m)^    (t\d+) = \1 or ", r"    \1 = ", TRUTHS),
    "wrong field": (r"(x\d+ = r\d+)\[3\]", r"\1[2]", TRUTHS),
    "wrong record": (r"= r1\[2\]", "= r0[2]", TRUTHS),
    "record from before the merge": (r"= r0\[2\]", "= state[0][0][2]", TRUTHS),
    "variable from before the update": (r"= v0 ==", "= state[3][0] ==", TRUTHS),
    "path from before the update": (r"follow\(variables", "follow(state[3]", TRUTHS),
    "shortcut with another operator": (r"(v\d+) <= (c\d+) if", r"\1 < \2 if", TRUTHS),
    "operands swapped": (r"subtract\((\w+), (\w+)\)", r"subtract(\2, \1)", TRUTHS),
    "undefined is unequal": (r"\w+ is not UNDEFINED and not ", "not ", TRUTHS),
    "shortcut for any type": (r"if type\((\w+)\) is int or .* float else", "if True else", TYPES),
    "pattern on any type": (r"type\(\w+\) is str and (\(before)", r"\1", TYPES),
    "match reused for another text": (r"count > 0 and \w+ == .* else", "count > 0 else", TRUTHS),
    "match reused at the first event": (r"count > 0 and ", "", TRUTHS),
    "sticky bit not merged": (r"(t\d+) = \1 or s\d+", r"\1 = \1", MERGE),
    "sticky bit overwritten": (r"= t\d+ or (s\d+)", r"= \1", MERGE),
    "older record wins": (r"elif (q\d+\[0\]) >", r"elif \1 <", MERGE),
    "later stamp beats newer record": (r"elif q0\[0\] > r0", "elif q0[0] > known[0]", MERGE),
    "stamps ignored at first": (r"if incoming:", "if count:", MERGE),
    "future accepted": (r"(q\d+\[0\]) >= ", r"\1 == ", MERGE),
    "fork accepted": (r" or q\d+\[0\] == r\d+\[0\]", "", MERGE),
    "stranger accepted": (r"q\d+\[1\] != r\d+\[1\] or ", "", MERGE),
    "merge not handed on": (r"(?m)^        known = .*\n", "", HANDED_ON),
    "own record from before the update": (r"(= \(count, .*)v(\d+)", r"\1state[3][\2]", HANDED_ON),
    "own record numbered early": (r"= \(count,", "= (count - 1,", HANDED_ON),
    "event counted twice": (r"count \+= 1", "count += 2", HANDED_ON),
    "label kept": (r"count, label, variables", "count, state[2], variables", HANDED_ON),
    "one invariant is enough": (r"(\), t\d+) and (t\d+)\n", r"\1 or \2\n", VERDICTS),
    "update lost": (r"(?m)^        variables = .*\n", "", UPDATES),
    "update of another variable": (r"v0 = values\[", "v1 = values[", UPDATES),
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", WRONG_CODE)
def test_wrong_code_fails(monkeypatch, fault):
    pattern, replacement, claim = WRONG_CODE[fault]
    rewrite(monkeypatch, pattern, replacement)
    assert fails_on_a_sample(claim)


def keeps_the_blank_record(held, offered, lifeline):
    if offered[0]:
        state._check_origin(held, offered, lifeline)
        state._check_history(held, offered, lifeline)
    return held


def compares_only_twins(held, offered, lifeline):
    if offered[0] == held[0] and not all(map(state._alike, offered, held)):
        raise StampError("refused")


def refuses_its_own_past(held, offered, lifeline):
    raise StampError("refused")


def tries_shorter_prefixes(variables, choices):
    for slot, keys in choices:
        if values.descend(variables[slot], keys) is not values.UNDEFINED:
            return values.descend(variables[slot], keys)
    return values.UNDEFINED


def takes_true_for_one(one, other):
    return one is other or values.equal(one, other) or (one is True and values.equal(other, 1))


def starts_true(watch, identity=""):
    return (0, identity, *[True] * len(watch.fields))


def with_verdicts(change):
    def compile_role(plan, role):
        program = compiler.compile_role(plan, role)
        return dataclasses.replace(program, verdicts=change(program.verdicts))

    return compile_role


def shares_across_lifelines(self, formula, add=plan.Plan._add):
    if isinstance(formula, syntax.At):
        for number, (other, _) in enumerate(self.parts):
            if isinstance(other, syntax.At) and other.body == formula.body:
                return number
    return add(self, formula)


def ignores_on(self, lifeline):
    return lifeline if lifeline in self.watched or lifeline == "Committer" else None


WRONG_PARTS = {
    "first record not taken": (state, "reconcile", keeps_the_blank_record, MERGE),
    "fork at another number accepted": (state, "_check_history", compares_only_twins, MERGE),
    "needless refusal": (state, "check_own", refuses_its_own_past, MERGE),
    "fork of true and 1 accepted": (state, "_alike", takes_true_for_one, MERGE),
    "shorter prefix tried": (compiler, "follow", tries_shorter_prefixes, TRUTHS),
    "blank record is true": (state, "blank_record", starts_true, START),
    "wrong verdict slot": (
        compiled,
        "compile_role",
        with_verdicts(lambda slots: {name: slot - 1 for name, slot in slots.items()}),
        VERDICTS,
    ),
    "verdict missing": (compiled, "compile_role", with_verdicts(lambda _: {}), VERDICTS),
    "different parts shared": (plan.Plan, "_add", shares_across_lifelines, TRUTHS),
    "role not singled out": (plan.Plan, "role", ignores_on, TRUTHS),
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", WRONG_PARTS)
def test_a_wrong_plan_or_helper_fails(monkeypatch, fault):
    owner, name, wrong, claim = WRONG_PARTS[fault]
    monkeypatch.setattr(owner, name, wrong)
    assert fails_on_a_sample(claim)


@pytest.mark.slow
def test_a_wrong_compiler_fails_the_whole_proof(monkeypatch):
    rewrite(monkeypatch, *WRONG_CODE["sticky bit not merged"][:2])
    proofs = prove(smt=True)
    [failure] = [claim for claim in proofs.claims if claim.status != "proved"]
    assert (proofs.result, failure.name) == ("failed", MERGE)
    assert failure.detail.startswith("in the sample `places`, on Committer: the bit of `seen ")


def test_a_wrong_constant_fails(monkeypatch):
    constant = source.Source.constant
    monkeypatch.setattr(
        source.Source, "constant", lambda self, value: constant(self, 1 if value is True else value)
    )
    assert statuses("guard g: x == [2] or true in x") == {TRUTHS: "failed"}


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (r"count \+= 1", "count += 1\n    while False: pass"),
        (r"count \+= 1", "count += 1\n    print(count)"),
        (r"count \+= 1", "count += 1\n    values.clear()"),
        (r"count \+= 1", "count += 1\n    values[label] = 1"),
        (r"count \+= 1", "count += 1\n    if count == 9: raise ValueError()"),
        (r"count \+= 1", "count += 1\n    for _ in incoming: count"),
        (r"count \+= 1", "count += 1\n    q0"),
        (r"( +)(t\d+ = t\d+ or s\d+)", r"\1\2\n\1break"),
        (r"( +)(t\d+ = t\d+ or s\d+)", r"\1\2\n\1count += 1"),
        (r"\Z", "UNDEFINED = None\n"),
    ],
)
def test_what_is_not_modelled_is_unknown(monkeypatch, pattern, replacement):
    rewrite(monkeypatch, pattern, replacement)
    proofs = prove(guards=Guards.parse("guard g: seen @A(x)"))
    assert proofs.result == "undecided"
    assert {claim.status for claim in proofs.claims if claim.name != START} == {"unknown"}


def test_the_source_must_be_what_runs():
    guards, other = Guards.parse("guard g: once x"), Guards.parse("guard g: prev x")
    programs = guards._compiled._programs
    wrong = other._compiled.program("A").step
    programs[None] = dataclasses.replace(guards._compiled.program("A"), step=wrong)
    assert "was not made of the source text" in prove(guards=guards).claims[-1].detail


def test_no_answer_is_unknown(monkeypatch):
    monkeypatch.setattr(obligations, "EFFORT", 1)
    assert set(statuses("guard g: @A(x > 1) since y").values()) == {"unknown"}


def test_a_failure_names_the_guard_the_lifeline_and_the_values(monkeypatch):
    rewrite(monkeypatch, *WRONG_CODE["strict since"][:2])
    [line] = unproved('guard safe at "the\\u001bgate": calm since reset')[TRUTHS].detail.split("\n")
    assert line.startswith(
        'on "the\\u001bgate": `calm since reset` in guard safe is wrong: the code\'s answer is '
        "false; the right one is true; `calm` is false; `reset` is true;"
    )


def test_the_command_proves_a_users_guards(cli, write, monkeypatch):
    file = write("own.guards", "guard safe at Gate: historically @Tests(passed)")
    result = cli("prove", "--guards", file)
    assert (result.exit_code, result.stdout.count("PROVED")) == (0, 7)

    rewrite(monkeypatch, *WRONG_CODE["historically false at the start"][:2])
    result = cli("prove", "--guards", file)
    assert result.exit_code == 1
    assert "on Gate: `historically @Tests(passed)` in guard safe is wrong" in result.stdout
    assert "the count of events is 0" in result.stdout


def test_a_second_guard_file_is_not_ignored(cli, write):
    good = write("good.cpl", "guard g: p")
    assert cli("prove", "--guards", "missing.cpl", "--guards", good).exit_code == 2
