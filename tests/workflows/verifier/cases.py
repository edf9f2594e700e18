"""Generated workflows whose invariants hold or nearly do, each with what real runs of it did.

condition  a Python condition on typed arguments, and the same words as a guard's formula
shop       a loop of keyed calls, guarded by kept values and windows
policy     any workflow over finite data, with any formulas
"""

import asyncio
import enum
import itertools
import random
import string
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypedDict

from pydantic import BaseModel, Field, PositiveInt

from hitherto import Guards, RunFailed, Violation, WorkflowError
from hitherto_checker import check, verify
from tests.workflows.generating import generate
from tests.workflows.sources import flow_of
from tests.workflows.verifier.exhaustive import Sample


class Case(NamedTuple):
    flow: Any
    guards: str
    text: str
    broken: set[str]  # the invariants that a real run has broken
    ways: dict[int, set[bool]]  # the answers that real runs gave to the test at each line


def judged(seed, timeout):
    """How `verify` answered, and how many of its answers a real run or a replay contradicts."""
    family = FAMILIES[seed % len(FAMILIES)]
    case = family(seed)
    found = verify(case.flow, timeout=timeout)
    wrong = [one for one in found.results if one.result == "proved" and one.name in case.broken]
    for one in found.results:
        if one.witness is not None:
            violations = check(Guards.parse(case.guards), one.witness).violations
            wrong += [one] * (one.name not in {finding.name for finding in violations})
    dead = [one for one in found.branches if one.result == "dead"]
    wrong += [one for one in dead if one.value in case.ways.get(one.line, ())]
    tally = Counter((family.__name__, one.result) for one in found.results)
    stories = [f"seed {seed}: {one}\n{case.guards}\n{case.text}" for one in wrong]
    return tally + Counter(dead=len(dead), broken=len(case.broken)), stories


def policy(seed):
    generated = generate(seed, size=6, invariants=2, blocking=False, policies=True)
    flow = generated.define()
    sample = Sample(flow, seed)
    return Case(flow, generated.guards, generated.text, sample.broken, sample.ways)


# A shop

SHOP = """
with A: total = 0
while A.chooses(x < 2):
    with A:
        k = key()
        n = amount()
        x = number()
    if A.chooses(x == 0):
        {granting}
    if A.decides("may"):
        with A:
            {paying}
"""
GRANTING = [
    "with A: grant()",
    "with A: grant()\n        with A: revoke()",
    "with A: grant()\n    else:\n        with A: revoke()",
    "with A: grant()\n        with A: k = key()",
]
ELSEWHERE = [
    "A.send(k, n, to=B)\n        with B: grant()\n        B.send(to=A)",
    "A.send(k, n, to=B)\n        B.send(to=A)\n        with B: grant()",
]
PAYING = ["pay()", "pay()", "pay()\n            total += n", "n = amount()\n            pay()"]
PAYING += ["k = key()\n            pay()", "pay()\n            pay()"]
SHOP_RESULTS = {"number": [0, 1, 1, 2], "key": ["a", "b"], "amount": [-1, 1, 2, 3]}
SHOP_RESULTS |= {label: [None] for label in ("grant", "revoke", "pay")}
SHOP_TYPES = {"number": Literal[0, 1, 2], "key": str, "amount": int}


def shop(seed):
    choose = random.Random(seed).choice
    is_remote = choose([False, False, False, True])
    body = SHOP.format(granting=choose(ELSEWHERE if is_remote else GRANTING), paying=choose(PAYING))
    keeper, there = ("B", "@B.") if is_remote else ("A", "")
    key, window = choose(["", "[k]", "[k]"]), choose(["", "", " within 2", " within 5"])
    lines = [
        f'keep spent{key} at A{window} += {choose(["n", "n", "1"])} when event == "pay"',
        f'keep ok[k] at {keeper}{choose(["", " within 2"])} = n when event == "grant"',
        *['drop ok[k] when event == "revoke"'] * ("revoke" in body),
        f'keep last at {keeper} = now() when event == "grant"',
    ]
    cap, other = choose([2, 3]), choose([2, 3])
    ago, longer = choose([1, 2]), choose([1, 2, 5])
    granted = '@B(event == "grant")' if is_remote else 'event == "grant"'
    pairs = [
        (f"n > 0 and spent{key} + n <= {cap}", f"spent{key} <= {other}"),
        (f"spent{key} + n <= {cap}", f"spent{key} <= {other}"),
        (f"spent{key} == 0", f'event == "pay" -> old(spent){key} == 0'),
        (f"spent{key} + n <= {cap}", f"not (total > {other})"),
        (f"k in {there}ok", f'event == "pay" -> k in {there}ok'),
        (f"k in {there}ok", f'event == "pay" -> once {granted}'),
        (f"n <= {there}ok[k]", f'event == "pay" -> defined({there}ok[k])'),
        (f"len({there}ok) > 0", f'event == "pay" -> k in {there}ok'),
        (f"all(v > 0 for _k, v in {there}ok)", f'event == "pay" -> not ({there}ok[k] <= 0)'),
        (f"now() - {there}last <= {ago}", f'event == "pay" -> now() - {there}last <= {longer}'),
        (f"once within {ago} {granted}", f'event == "pay" -> once now() - {there}last <= {longer}'),
        (f"once within {ago} {granted}", f'event == "pay" -> prev once within {longer} {granted}'),
    ]
    guard, goal = choose(pairs)
    if choose([False, False, False, True]):
        guard = f"({guard}) {choose(['and', 'or'])} ({choose(pairs)[0]})"
    used = [line for line in lines if line.split()[1].removesuffix("[k]") in guard + goal]
    guards = "\n".join([*used, f"guard may at A: {guard}", f"invariant i at A: {goal}"])
    actions = {label: _action(label, SHOP_TYPES.get(label)) for label in SHOP_RESULTS}
    flow = flow_of(body, guards, "(x: Literal[0, 1, 2])", Literal=Literal, **actions)
    sample = Sample(flow, seed, SHOP_RESULTS)
    return Case(flow, guards, body, sample.broken, sample.ways)


def _action(label, annotation):
    def action():
        pass

    action.__name__, action.__annotations__ = label, {"return": annotation}
    return action


# A condition


class Tint(enum.StrEnum):
    A = "a"
    B = "b"


class Reply(TypedDict):
    a: int
    b: NotRequired[str]


@dataclass
class Line:
    a: Decimal
    b: list[int]


class Order(BaseModel):
    a: Annotated[Decimal, Field(gt=0, le=Decimal("0.1"))] | None
    b: list[PositiveInt] = Field(max_length=2)


D = Decimal
TENTH = D("0.1")
# For each sort of term: its annotations, with values at the places where Python and guards part.
SORTS = {
    "number": [
        (int, [-1, 0, 1, 2, 10**23]),
        (int | None, [None, 0, 1]),
        (PositiveInt, [-1, 0, 1]),
        (float, [-0.5, 0.0, 0.1, 1.0, 1e23, 1e-30]),
        (Decimal, [D(0), TENTH, D(0.1), D("1.0"), D("-0.5"), D("1e-30"), 1 + D("1e-27")]),
        (int | float, [1, 0.1, 10**23, 1e23]),
        (bool, [False, True]),
    ],
    "text": [(str, ["", "a", "b", "ab"]), (Tint, list(Tint)), (str | None, [None, "", "a"])],
    "numbers": [
        (list[int], [[], [0], [1], [1, 2], [2, -1, 1], [1, 1, 1, 1, 1, 0]]),
        (tuple[int, ...], [(), (1,), (0, 2)]),
        (set[int], [set(), {1}, {8, 0}]),
        (list[Decimal], [[], [TENTH], [D(1), D(0)]]),
        (list[float], [[], [0.1], [1.0, 1e-30]]),
        (list[bool], [[], [True], [False, True]]),
        (list[int] | None, [None, [], [1]]),
    ],
    "texts": [
        (list[str], [[], ["a"], ["ab", ""], ["a", "a", "a", "a", "a", "b"]]),
        (frozenset[Tint], [frozenset(), frozenset(Tint), frozenset([Tint.B])]),
        (dict[str, int], [{}, {"a": 1}, {"b": 0, "ab": 2}]),
    ],
    "mapping": [
        (Reply, [{"a": 0}, {"a": 1, "b": "a"}, {"a": 2, "b": "", "ab": True}]),
        (dict[str, int], [{}, {"a": 1}, {"a": 0, "b": 1}]),
        (dict[str, Any], [{"a": True, "b": b"a"}, {"a": 1, "b": "a"}, {"a": TENTH, "b": None}]),
    ],
    "record": [
        (Line, [Line(TENTH, []), Line(D(1), [0, 1])]),
        (Order, [Order(a=None, b=[]), Order(a=TENTH, b=[1]), Order(a="1e-30", b=[2, 1])]),
    ],
}
# Each form in Python, and in a guard. Its parts are of the sorts that it names.
FORMS = {
    "number": [
        *[(text, text) for text in ("0", "1", "2", "0.1", "-0.5")],
        ("TENTH", "0.1"),
        ("(TWO - 3)", "-1"),
        *[(f"len({{{sort}}})",) * 2 for sort in ("text", "numbers", "texts", "mapping")],
        ("({number} + {number})",) * 2,
        ("(-{number})", "(0 - {number})"),
        ("({number} or 0)", "{number}"),
        ("max({number}, 1)", "{number}"),
        ("abs({number})", "{number}"),
        ("{numbers}[0]",) * 2,
        ("{numbers}[-1]",) * 2,
        ("sum({numbers})", "sum(i for i in {numbers})"),
        ('{mapping}["a"]', "{mapping}.a"),
        ("{mapping}[{text}]",) * 2,
        ("{record}.a",) * 2,
    ],
    "text": [('"a"',) * 2, ('""',) * 2, ('{mapping}["b"]', "{mapping}.b")],
    "numbers": [("{record}.b",) * 2, ("[0, 1]",) * 2, ("[]",) * 2, ("[{number}, 1]",) * 2],
    "texts": [("WORDS", '["a", "b"]'), ('["ab"]',) * 2],
    "truth": [
        *[(f"{{number}} {sign} {{number}}",) * 2 for sign in ("<", "<=", ">", ">=", "==", "!=")],
        *[(f"{{text}} {sign} {{text}}",) * 2 for sign in ("==", "!=", "<")],
        *[(f"{{numbers}} {sign} {{numbers}}",) * 2 for sign in ("==", "!=")],
        *[(f"{{number}} {sign} {{numbers}}",) * 2 for sign in ("in", "not in")],
        *[
            (f"{{text}} {sign} {{{whole}}}",) * 2
            for whole in ("text", "texts", "mapping")
            for sign in ("in", "not in")
        ],
        ("{number} in {{0.1, 1}}", "{number} in [0.1, 1]"),
        ("(not {numbers})", "{numbers} == []"),
        ("bool({text})", "len({text}) > 0"),
        ("bool({number})", "{number} != 0"),
        ("all({numbers})", "all(i != 0 for i in {numbers})"),
        *[(f"{word}(i > {{number}} for i in {{numbers}})",) * 2 for word in ("all", "any")],
        *[(f"{word}(i in {{texts}} for i in {{texts}})",) * 2 for word in ("all", "any")],
        ("all(i < 2 for i in {numbers} if i != 0)",) * 2,
        ("any(i == j for i in {numbers} for j in {numbers})",) * 2,
        # These rest on types alone, or fail only for more items than a search has.
        ("{record}.a != 0", "not ({record}.a >= 0.1)"),
        ("len({record}.b) >= 0", "len({record}.b) < 2"),
        ("len({record}.b) >= 0", "all(i > 0 for i in {record}.b)"),
        ("len({numbers}) >= 0", "sum(2 for i in {numbers}) + 1 < 10"),
        ("len({texts}) >= 0", "sum(2 for i in {texts}) + 1 < 10"),
        ("(not ({truth}))",) * 2,
        ("({truth} and {truth})",) * 2,
        ("({truth} or {truth})",) * 2,
    ],
}  # fmt: skip
SLIPS = [
    ("<=", "<"),
    (" > ", " >= "),
    ("all(", "any("),
    (" 1", " 2"),
    ("[0]", "[-1]"),
    (" or ", " and "),
]
SLIPS += [("any(", "all("), (">=", ">"), ('"a"', '"b"')]
BETWEEN = ["", "", "", "with A: m = 0\n    while A.chooses(m < 1):\n        with A: m += 1\n    "]


class _Condition:
    def __init__(self, chance):
        self.chance, self.parameters = chance, {}

    def written(self, sort, depth):
        """In Python, and in a guard."""
        forms = [one for one in FORMS.get(sort, ()) if depth > 0 or "{" not in one[0]]
        if sort == "truth":
            forms = [one for one in FORMS[sort] if depth > 1 or "{truth}" not in one[0]]
        elif not forms or self.chance.random() < 0.55:
            return (self.parameter(sort),) * 2
        python, guard = self.chance.choice(forms)
        for _, inner, _, _ in string.Formatter().parse(python):
            if inner:
                ours, theirs = self.written(inner, depth - 1)
                python = python.replace(f"{{{inner}}}", ours, 1)
                guard = guard.replace(f"{{{inner}}}", theirs, 1)
        return python, guard

    def parameter(self, sort):
        known = [name for name, (other, *_) in self.parameters.items() if other == sort]
        if known and self.chance.random() < 0.4:
            return self.chance.choice(known)
        name = f"p{len(self.parameters)}"
        self.parameters[name] = (sort, *self.chance.choice(SORTS[sort]))
        return name


def condition(seed):
    chance = random.Random(seed)
    while True:
        writer = _Condition(chance)
        python, rule = writer.written("truth", 2)
        python = python.replace("{{", "{").replace("}}", "}")
        if chance.random() < 0.3:
            python, rule = f"not ({python})", f"not ({rule})"
        if slips := [pair for pair in SLIPS if pair[0] in python and chance.random() < 0.15]:
            python = python.replace(*chance.choice(slips), 1)
        names = ", ".join(writer.parameters)
        last = chance.choice(
            ["with A: await use()", f"A.send({names}, to=B)\n    with B: await use()"]
        )
        body = f"if A.chooses({python}):\n    {chance.choice(BETWEEN)}{last}"
        guards = f'invariant i: event == "use" -> ({rule})'
        around = {f"T{name}": kind for name, (_, kind, _) in writer.parameters.items()}
        around |= {"TENTH": TENTH, "TWO": 2, "WORDS": {"a", "b"}, "use": use}
        signature = f"({', '.join(f'{name}: T{name}' for name in writer.parameters)})"
        with suppress(WorkflowError):  # such as a set whose order would show
            if writer.parameters:
                flow = flow_of(body, guards, signature, **around)
                break
    pools = [values for _, _, values in writer.parameters.values()]
    every = list(itertools.islice(itertools.product(*pools), 5000))
    broken, answers = asyncio.run(_runs(flow, chance.sample(every, min(len(every), 30))))
    return Case(flow, guards, f"{writer.parameters}\n{body}", broken, {3: answers})


async def use():
    pass


async def _runs(flow, arguments):
    broken, answers = set(), set()
    for given in arguments:
        lines = []
        try:
            await flow.using(record=lines.append)(*given)
        except Violation:
            broken.add("i")
            answers.add(True)
        except RunFailed:
            continue
        else:
            answers.add(any(line.get("event") == "use" for line in lines))
    return broken, answers


FAMILIES = [condition, shop, condition, policy]
