"""The proof of the generated code passes on what the compiler writes, and on nothing wrong."""

import dataclasses
import doctest
import re

import pytest
from hypothesis import given, settings

from benchmarks.proving import proofs_against_runs
from hitherto import Guards
from hitherto.guards import compiled, compiler, demand, expressions, plan, source, state
from hitherto.guards.errors import StampError
from hitherto_checker import prove
from hitherto_proofs.compiled import obligations, operations, proof
from hitherto_proofs.compiled.samples import SAMPLES
from hitherto_spec import values
from hitherto_spec.guards import syntax
from hitherto_spec.guards.printer import show_guards
from tests.strategies import guard_files
from tests.support import ROOT

START, MERGE, UPDATES = "code_starts_blank", "code_merges_stamps", "code_applies_updates"
TRUTHS, VERDICTS = "code_follows_the_recurrences", "code_gives_the_verdicts"
HANDED_ON, TYPES = "code_hands_on_what_it_knows", "code_keeps_shortcuts_to_their_types"
KEPT, TIME, LOOPS = "code_keeps_values", "code_keeps_time", "code_runs_loops"
SKIPS, REFUSES = "code_skips_only_repeats", "code_refuses_by_the_rules"
SENT = "code_sends_what_is_read"


def quietly(*_):
    pass


def unproved(text):
    claims = prove(guards=Guards.parse(text)).claims
    assert len(claims) >= 7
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
    assert [claim.status for claim in proof.claims_on_samples(quietly)] == ["proved"] * 13


@pytest.mark.parametrize(
    "file", sorted(ROOT.glob("examples/**/*.cpl")), ids=lambda file: "/".join(file.parts[-2:])
)
def test_the_examples_are_proved(file):
    assert unproved(file.read_text(encoding="utf-8")) == {}


def test_the_cookbook_is_proved():
    page = (ROOT / "docs/cookbook.md").read_text(encoding="utf-8")
    code = "".join(one.source for one in doctest.DocTestParser().get_examples(page))
    policies = re.findall(r'(?s)^start\(r?"""(.*?)"""', code, re.MULTILINE)
    assert len(policies) == len(re.findall(r"(?m)^start\(", code)) > 0
    assert [unproved(text) for text in policies] == [{}] * len(policies)


def test_the_command_says_what_it_trusts_of_a_policy(cli, write):
    done = cli("prove", "--guards", write("a.cpl", "guard g: p\nkeep n += 1\n"))
    assert (done.exit_code, done.stdout.count("PROVED")) == (0, 13)
    assert "tables and windows are trusted" in " ".join(done.stdout.split())


def test_generated_policies_are_proved_and_run_as_the_oracle_says():
    assert proofs_against_runs(range(80), faulty=False) == {("holds", True): 80}


@pytest.mark.slow
@pytest.mark.parametrize("first", [80, 120, 160])
def test_no_faulty_program_that_is_proved_runs_wrongly(first):
    found = proofs_against_runs(range(first, first + 40), faulty=True)
    assert found["holds", False] == 0
    assert min(found["failed", False], found["holds", True]) > 0


def test_shared_expansions_are_proved_once():
    terms = "".join(f"let t{n + 1}(t) = t{n}(t) + t{n}(t)\n" for n in range(30))
    assert not unproved(f"let t0(t) = t\n{terms}guard g: t30(x) > 1")


def test_loops_that_macros_share_are_proved_once():
    line = "let t{1}(t) = sum(t{0}(a) for a in t) + sum(t{0}(a) for a in t if a)\n"
    terms = "".join(line.format(n, n + 1) for n in range(25))
    assert not unproved(f"let t0(t) = t[0]\n{terms}guard g: t25(@A.x) > 1")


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
        "guard g: all(a0 > a190 for a0 in x "
        + " ".join(f"for a{n + 1} in a{n}" for n in range(190))
        + ")",
        "guard g: (" + "1 if p else " * 190 + "2) + @A.x" + "[k]" * 190 + " > 1",
        f"let f(a) = {'[' * 100}a{']' * 100}\nkeep k = f({'[' * 150}1{']' * 150})\nguard g: k",
        "keep u[a] = 1 for a in [1, 2]\n" * 2 + "guard g: all(true for a in 1) or u[1] == [2][0]",
        "keep w[a] at A within 1 += true for a in x when false\nguard g: len(w) > @B.w[1]",
        f"let c = 1\nguard g: (c if true else 2) + 1 > c.a or once within 0.{'12' * 20} p",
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
    "conditional reversed": (r"(?m)= (\w+) if (t\d+) else (\w+)$", r"= \3 if \2 else \1", TRUTHS),
    "index swapped": (r"index\((\w+), (\w+)\)", r"index(\2, \1)", TRUTHS),
    "missing field is null": (r"(\.get\(\w+), UNDEFINED", r"\1, None", TRUTHS),
    "field of any type": (r"if type\(\w+\) is dict", "if True", TYPES),
    "list reversed": (r"listed\((\w+), (\w+)\)", r"listed(\2, \1)", TRUTHS),
    "length of another term": (r"length\(\w+\)", "length(v0)", TRUTHS),
    "instant of another term": (r"instant\(\w+\)", "instant(label)", TRUTHS),
    "key not hashed": (r"else key_of\((\w+)\)", r"else \1", TRUTHS),
    "absent sum is undefined": (r"\(0 if \(e", "(UNDEFINED if (e", TRUTHS),
    "entry's key for its value": (r"e\[1\]", "e[0]", TRUTHS),
    "undefined key not in a table": (r"\w+ is not UNDEFINED and (.*\) not in)", r"\1", TRUTHS),
    "all holds of no collection": (r"(is None:\n +return) False", r"\1 True", LOOPS),
    "all ends at its first round": (
        r"( +)(if not \w+:\n +return False\n)",
        r"\1\2\1return True\n",
        LOOPS,
    ),
    "any holds of nothing": (r"(?m)^    return False", "    return True", LOOPS),
    "loop ignores its if": (r"if not \w+:(\n +continue)", r"if False:\1", LOOPS),
    "loop stops at its if": (r"continue", "return", LOOPS),
    "loop binds the other way": (r"for b0, b1", "for b1, b0", LOOPS),
    "loop binds a table's key twice": (r"entry\[1\]", "entry[0]", LOOPS),
    "sum starts at 1": (r"total = 0", "total = 1", LOOPS),
    "sum keeps its last item": (r"add\(total,", "add(0,", LOOPS),
    "loop given another term": (r"(yield from f\d+)\(\w+", r"\1(b0", LOOPS),
    "loop writes its key": (r"yield (\S+), \S+", r"yield \1, \1", LOOPS),
    "loop ignores its when": (r"if x\d+:(\n +x\d+ =)", r"if True:\1", LOOPS),
    "line ignores its when": (r"(?m)^    if t\d+:(\n +x)", r"    if True:\1", KEPT),
    "addition replaces": (r"table_added\(", "table_assigned(", KEPT),
    "drop does nothing": (r"= table_dropped\((\w+), \w+\)", r"= \1", KEPT),
    "only the last addition counts": (r"return list\(", "return last_writes(", KEPT),
    "old is read after the lines": (
        r"(?s)(    k\d+ = k\d+\n)(.*)(    count \+=)",
        r"\1\2\1\3",
        KEPT,
    ),
    "nothing expires": (r"if now > k\d+\.due", "if False", KEPT),
    "expiry after the lines": (
        r"(?s)(    if now > .*?\)\n)(.*?)(    if k\d+\.living)",
        r"\2\1\3",
        KEPT,
    ),
    "expiry by the raw time": (r"(aged\(\w+), now", r"\1, time", KEPT),
    "skipped for another input": (r" or m\d+\[2\] is not \w+", "", TRUTHS),
    "writes skipped on another table": (r" or m\d+\[1\] is not k\d+:", ":", KEPT),
    "memo of another input": (r"(= \(instant\(\w+\)), \w+", r"\1, v0", SKIPS),
    "memo of writes not made": (r"( +)(for key.*\n.*\n)( +m\d+ = m.*\n)", r"\3\1\2", SKIPS),
    "time runs backwards": (r"now <= time <", "time <", TIME),
    "time never moves": (r"time, now = tick", "time, _ = tick", TIME),
    "window never closes": (r"is_recent\(.*?\)", "True", TIME),
    "window outlasts its left side": (r"not \(t\d+ and is_recent", "not (True and is_recent", TIME),
    "window keeps its first time": (
        r"(if t\d+)(:\n +(k\d+) = now)",
        r"\1 and \3 is UNDEFINED\2",
        TIME,
    ),
    "window inverted": (r"(t\d+ = k\d+ is) not", r"\1", TRUTHS),
    "one entry too many": (r"> limits.KEPT_ENTRIES", "> limits.KEPT_ENTRIES + 1", REFUSES),
    "one entry too few": (r"> limits.KEPT_ENTRIES", ">= limits.KEPT_ENTRIES", REFUSES),
    "long string kept": (r"< limits.KEPT_SIZE", "<= limits.KEPT_SIZE", REFUSES),
    "table sent from before its lines": (
        r"(= \(count, r\d+\[1\]), k0",
        r"\1, state[6][0]",
        HANDED_ON,
    ),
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


def lets_undefined_in(*items):
    return list(items)


def keys_as_they_come(whole):
    return whole if type(whole) is list or type(whole) is dict else None


def compares_no_fields(layout, held, offered):
    return held[:2], offered[:2]


def with_paths(change, demands=demand.demands):
    def changed(*given):
        return {term: frozenset(map(change, paths)) for term, paths in demands(*given).items()}

    return changed


def runs_lines_last(self, source, init=plan.Plan.__init__):
    init(self, source)
    self.parts_before = dict.fromkeys(self.parts_before, len(self.parts))


def runs_lines_backwards(block, keep, *rest, write=compiler.write_lines):
    write(block, dataclasses.replace(keep, writes=keep.writes[::-1]), *rest)


WRONG_PARTS = {
    "undefined in a list": (expressions, "_listed", lets_undefined_in, TRUTHS),
    "keys out of order": (expressions, "_items", keys_as_they_come, LOOPS),
    "any value admitted": (expressions.Block, "_is_admitted", lambda *_: True, REFUSES),
    "lines after the formulas": (plan.Plan, "__init__", runs_lines_last, TRUTHS),
    "lines out of order": (compiler, "write_lines", runs_lines_backwards, KEPT),
    "time read where it is not needed": (plan.Plan, "is_timed", lambda *_: True, TIME),
    "fork of a table accepted": (state, "_comparable", compares_no_fields, MERGE),
    "another field sent": (demand, "demands", with_paths(lambda p: (*p[:-1], "z")), SENT),
    "only presence sent": (demand, "demands", with_paths(lambda p: p and (*p, "z")), SENT),
    "first cell is set": (state, "blank_cell", lambda *_: 0, START),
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


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (r"continue", "break"),
        (r"return list\((.*)\)", r"return \1"),
        (r"\(k0, key, value", "(k0, value, key"),
        (r"( +)(if not x\d+:\n +return False)", r"\1p0 = b0\n\1\2"),
        (r"( +)(if not x\d+:\n +return False)", r"\1f3(over, p0)\n\1\2"),
        (r"count \+= 1", "count += 1\n    k0.clear()"),
        (r"count \+= 1", "count += 1\n    e"),
    ],
)
def test_what_is_not_modelled_of_a_policy_is_unknown(monkeypatch, pattern, replacement):
    rewrite(monkeypatch, pattern, replacement)
    text = "keep t[a] += 1 for a in x if a\nguard g: all(a > t[y] for a in x)"
    found = statuses(text)
    assert (set(found.values()), len(found)) == ({"unknown"}, 11)


def test_assumptions_that_contradict_each_other_prove_nothing(monkeypatch):
    def absurd(terms, given, earlier):
        terms.assume(terms.no(terms.same(given, given)))

    monkeypatch.setattr(operations, "assume_plain_floats", absurd)
    assert statuses("guard g: now() > 1")[TIME] == "unknown"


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
