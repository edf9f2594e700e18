"""What a real run does is never proved impossible, whatever its types and constants (W23).

Each seed makes a workflow that copies values about, and runs it. Its last event is described by
atoms that are true there. The invariant that denies the description must not be proved, and no
way that the run took may be dead.
"""

import asyncio
import datetime
import itertools
import os
import random
import warnings
from collections import Counter

import pydantic
import pytest

from hitherto import RunFailed, WorkflowError
from hitherto_checker import verify
from hitherto_spec import verdicts
from hitherto_spec.values import spell
from tests.workflows import values
from tests.workflows.sources import define

COUNT = int(os.environ.get("HITHERTO_EXAMPLES", "200"))
PARTS = 2
MOST_ATOMS = 40
MISFITS = (pydantic.PydanticUserError, ValueError, TypeError, ArithmeticError)


def use():
    pass


class Case:
    """A workflow's text, the names around it, and the arguments of one run."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.names, self.lines, self.head = {"use": use}, [], []
        # The first step has an argument that it can do something with.
        suits = {
            self.field: rng.choice([has_a_time, lambda kind: kind.fields]),
            self.copy: lambda kind: "c" in getattr(kind.annotation, "model_computed_fields", ()),
            self.convert: lambda kind: kind.wider,
            self.constant: lambda kind: kind.annotation == dict[str, int],
            self.test: lambda kind: "root" in kind.fields or kind.annotation is values.Hollow,
        }
        steps = list(suits)
        step, is_suited = rng.choice([self.field, *steps]), rng.random() < 0.7
        depth = 0 if is_suited and step == self.constant else rng.randint(1, 2)
        kinds = (values.kind(rng, depth) for _ in itertools.count())
        first = next(kind for kind in kinds if not is_suited or suits[step](kind))
        self.kinds = {"p": first, "q": rng.choice([first, first, values.kind(rng, 1)])}
        self.arguments = [one.make() for one in self.kinds.values()]
        signature = ", ".join(f"{n}: {self.name(k.annotation)}" for n, k in self.kinds.items())
        step("v0", "p")
        for number in range(1, rng.randint(1, 4)):
            rng.choice(steps)(f"v{number}", rng.choice(list(self.kinds)))
        self.last = rng.choice("AAB")
        if self.last == "B":
            self.lines.append(f"A.send({', '.join(self.kinds)}, to=B)")
        ending = [f"with {self.last}: use()"]
        if rng.random() < 0.1:  # so that a proof would be by induction
            ending = ["with A: n = 0", "while A.chooses(n < 1):", "    with A: n += 1", *ending]
        self.lines += ending
        start = ["@workflow(start=A, guards=GUARDS)", f"async def flow({signature}):"]
        self.text = "\n".join([*self.head, *start, *(f"    {line}" for line in self.lines)]) + "\n"

    def name(self, value):
        self.names[name := f"N{len(self.names)}"] = value
        return name

    def assign(self, target, kind, text, annotation=None):
        written = "" if annotation is None else f": {self.name(annotation)}"
        self.lines.append(f"with A: {target}{written} = {text}")
        self.kinds[target] = kind

    def path(self, source):
        kind = self.kinds[source]
        while kind.fields:
            key, kind = self.rng.choice(list(kind.fields.items()))
            source += f".{key}"
            if self.rng.random() < 0.4:
                break
        return source, kind

    def field(self, target, source):
        text, kind = self.path(source)
        self.assign(target, kind, text, self.rng.choice([None, kind.annotation]))

    def copy(self, target, source):
        self.assign(target, self.kinds[source], source)

    def convert(self, target, source):
        text, kind = self.path(source)
        annotation = kind.wider or kind.annotation
        if self.rng.random() < 0.7:
            return self.assign(target, kind, text, annotation)
        written = self.name(annotation)
        self.head += ["@workflow(start=A)", f"async def to_{target}(x{target}: {written}):"]
        self.head.append(f"    with A: return x{target}")
        return self.assign(target, kind, f"await to_{target}({text})")

    def constant(self, target, source):
        kind = self.rng.choice([self.kinds[source], values.Kind(dict, self.an_object)])
        if self.rng.random() < 0.3:
            return self.assign(target, kind, self.name(kind.make()))
        items = [kind.make() for _ in range(self.rng.randint(1, 2))]
        if source in "pq" and self.rng.random() < 0.4:
            items = self.arguments
        self.assign(target, values.Kind(list, lambda: items), self.name(items))
        mirrored = [dict(reversed(i.items())) if isinstance(i, dict) else i for i in items]
        return self.assign(f"{target}m", self.kinds[target], self.name(mirrored))

    def an_object(self):
        return self.rng.choice(values.OBJECTS)

    def test(self, target, source):
        text, kind = self.rng.choice([self.path(source), (source, self.kinds[source])])
        other, constant = self.path(self.rng.choice(list(self.kinds)))[0], self.name(kind.make())
        tests = [f"< {other}", f">= {constant}"] * (kind.annotation in (int, float, values.Level))
        tests += ["is None", "is not None", "== None", f"== {other}", f"!= {constant}"]
        test = f"{text} {self.rng.choice([*tests, f'in [{constant}]'])}"
        self.lines += [f"if A.chooses({test}):", f"    with A: {target} = True", "else:"]
        self.lines.append(f"    with A: {target} = False")
        self.kinds[target] = values.Kind(bool, lambda: True)

    def run(self):
        lines = []
        asyncio.run(define(self.text, **self.names).using(record=lines.append)(*self.arguments))
        # The last event must be the last line, although A and B write theirs in any order.
        return sorted(lines, key=lambda line: line["lifeline"])

    def atoms(self, lines):
        held = {}
        for line in lines:
            held |= line.get("set", {})
        terms = dict(itertools.chain(*(paths(name, value) for name, value in held.items())))
        found = []
        if self.rng.random() < 0.3:  # an object is modelled otherwise if none of it is read
            terms = held
        for term, value in terms.items():
            found += [f"{term} == null", f"{term} > 0"]
            found += [f"{term} == {spell(value)}"] * (not isinstance(value, dict | list))
            found += [f"{term} == @A.{term}"] * (self.last == "B")
            if terms is not held and isinstance(value, dict) and "a" not in value:
                found.append(f"defined({term}.a)")
        pairs = [
            f"{one} == {other}"
            for one, other in itertools.combinations(terms, 2)
            if height(terms[one]) == height(terms[other])
        ]
        pairs += [
            f"{item} in {whole}"
            for item, whole in itertools.permutations(terms, 2)
            if isinstance(terms[whole], list) and not is_nested(item, whole)
        ]
        return found + self.rng.sample(pairs, min(len(pairs), MOST_ATOMS))


def has_a_time(kind):
    is_model = hasattr(kind.annotation, "model_dump")
    return is_model and any(one.annotation is datetime.datetime for one in kind.fields.values())


def paths(name, value):
    yield name, value
    for key, item in value.items() if isinstance(value, dict) else ():
        yield from paths(f"{name}.{key}", item)


def height(value):
    return 1 + max(map(height, value.values()), default=0) if isinstance(value, dict) else 0


def is_nested(one, other):
    return one.startswith(f"{other}.") or other.startswith(f"{one}.")


def try_seed(seed):
    """What became of it. Many a random type or value is one that a workflow refuses."""
    try:
        case = Case(seed)
        lines = case.run()
    except (WorkflowError, RunFailed, *MISFITS):
        return "refused"
    atoms = case.atoms(lines)
    facts = [atom if verdicts(atom, lines)[-1] else f"not ({atom})" for atom in atoms]
    guards = f'invariant i: not (event == "use" and {" and ".join(facts) or "true"})'
    flow = define(case.text, guards, **case.names)
    found, story = verify(flow, timeout=600), f"seed {seed}\n{case.text}\n{guards}\n{lines}"
    assert found.results[0].result != "proved", story
    text = case.text.splitlines()
    for branch in (one for one in found.branches if one.result == "dead"):
        assert "while" not in text[branch.line - 1], story
        target = text[branch.line].split()[2]
        taken = next(line["set"][target] for line in lines if target in line.get("set", {}))
        assert taken != branch.value, story
    return found.results[0].result


@pytest.mark.parametrize("part", range(PARTS))
def test_what_a_run_does_is_not_proved_impossible(part):
    with warnings.catch_warnings(action="ignore"):  # pydantic's, of these odd classes
        seen = Counter(map(try_seed, range(part, 2 * COUNT, PARTS)))
    assert seen["violated"] + seen["unknown"] >= seen.total() // 3, seen
