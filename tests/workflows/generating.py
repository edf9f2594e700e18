"""Random workflows over finite data, with guards that read their variables."""

import enum
import random
from dataclasses import dataclass
from typing import Literal

from hitherto import WorkflowError
from hitherto_spec.guards.syntax import CONNECTIVES
from tests.workflows.sources import define


class Tint(enum.Enum):
    RED = "red"
    BLUE = "blue"


@dataclass(frozen=True)
class Box:
    ok: bool
    tint: Tint


# Each variable keeps to one type, which has an action of its own.
TYPES = {"x": "number", "y": "number", "p": "flag", "q": "flag", "s": "word", "box": "pack"}
RESULTS = {
    "number": [0, 1, 2],
    "flag": [False, True],
    "word": ["yes", "no", None],
    "pack": [Box(ok, tint) for ok in (False, True) for tint in Tint],
    "work": [None],
}
ANNOTATIONS = {
    "number": Literal[0, 1, 2],
    "flag": bool,
    "word": Literal["yes", "no"] | None,
    "pack": Box,
    "work": None,
}
CONSTANTS = {"number": ["0", "1"], "flag": ["True", "False"], "word": ["'yes'", "None"]}


@dataclass
class Generated:
    text: str
    guards: str

    def __str__(self):
        return f"{self.guards}\n{self.text}"

    def define(self, perform=None):
        """`perform(label, lifeline)` is each action's body. Those named `..._slowly` block."""
        actions = {}
        for label, annotation in ANNOTATIONS.items():

            async def action(lifeline, label=label):
                return await perform(label, lifeline, blocking=False)

            def slowly(lifeline, label=label):
                return perform(label, lifeline, blocking=True)

            for name, function in ((label, action), (f"{label}_slowly", slowly)):
                function.__name__, function.__annotations__ = name, {"return": annotation}
                actions[name] = function
        return define(self.text, self.guards, Tint=Tint, Box=Box, Literal=Literal, **actions)


def generate(seed, *, size=9, invariants=0, blocking=True, policies=False):
    """The first that is accepted: a guard may read what its lifeline never holds."""
    chance = random.Random(seed)
    while True:
        generated = (_PolicyWriter if policies else _Writer)(chance, size, blocking).whole(
            invariants
        )
        try:
            generated.define()
        except WorkflowError as error:
            if not any(words in error.message for words in (" holds", "that label", "not in the")):
                raise AssertionError(generated) from error
        else:
            return generated


class _Writer:
    def __init__(self, chance, size, blocking):
        self.chance, self.left, self.blocking = chance, size, blocking
        self.lifelines = list("ABCD"[: chance.choice([2, 3, 3, 4])])
        self.names = ["x", *chance.sample(["y", "p", "q", "s", "box"], 2)]
        self.ever = {("A", "x")}  # who holds what, on some path
        self.labels, self.deciders = set(), []

    def whole(self, invariants):
        held = {("A", "x")}
        body = []
        while self.left > 0:
            body += self.statement(held, 0)
        who, name = self.chance.choice(sorted(held))
        body += [f"with {who}:", f"    return {name}"]
        head = ["@workflow(start=A, guards=GUARDS)", "async def flow(x: Literal[0, 1, 2]):"]
        guards = [
            f"guard g{n} at {who}: {self.formula(who, 2)}" for n, who in enumerate(self.deciders)
        ]
        for n in range(invariants):
            who = self.chance.choice(sorted({who for who, _ in self.ever}))
            when, then = self.formula(who, 1), self.formula(who, 2)
            place = f" at {who}" * (self.chance.random() < 0.8)
            guards.append(f"invariant i{n}{place}: ({when}) -> ({then})")
        text = "\n".join([*head, *_indented(body), ""])
        return Generated(text, "\n".join(guards) or "guard unused: true")

    def block(self, held, depth):
        count = self.chance.randint(1, 3)
        return _indented([line for _ in range(count) for line in self.statement(held, depth)])

    def statement(self, held, depth):
        self.left -= 1
        kinds = ["act", "act", "assign", "send", "send", "send"]
        kinds += ["if", "if", "while"] * (depth < 2 and self.left > 0)
        return getattr(self, f"write_{self.chance.choice(kinds)}")(held, depth)

    def gain(self, held, who, *names):
        held.update((who, name) for name in names)
        self.ever.update(held)

    def write_act(self, held, _, who=None, name=None):
        who = who or self.chance.choice(self.lifelines)
        name = name or self.chance.choice([*self.names, *self.names, None])
        label = TYPES.get(name, "work")
        blocks = self.blocking and self.chance.random() < 0.2
        call = f"{label}_slowly('{who}')" if blocks else f"await {label}('{who}')"
        self.labels.add((who, label + "_slowly" * blocks))
        self.gain(held, who, *filter(None, [name]))
        return [f"with {who}:", f"    {f'{name} = ' * bool(name)}{call}"]

    def write_assign(self, held, _):
        who, name = self.chance.choice(self.lifelines), self.chance.choice(self.names)
        value = self.expression(held, who, TYPES[name])
        self.gain(held, who, name)
        return [f"with {who}:", f"    {name} = {value}"]

    def write_send(self, held, _):
        sender = self.chance.choice(self.lifelines)
        others = [one for one in self.lifelines if one != sender]
        receivers = self.chance.sample(others, self.chance.randint(1, min(2, len(others))))
        names = [name for name in self.held_by(held, sender) if self.chance.random() < 0.5]
        for receiver in receivers:
            self.gain(held, receiver, *names)
        return [f"{sender}.send({''.join(f'{n}, ' for n in names)}to=[{', '.join(receivers)}])"]

    def write_if(self, held, depth):
        _, test = self.test(held)
        then, otherwise = set(held), set(held)
        lines = [f"if {test}:", *self.block(then, depth + 1)]
        if self.chance.random() < 0.5:
            lines += ["else:", *self.block(otherwise, depth + 1)]
        held |= then & otherwise
        return lines

    def write_while(self, held, depth):
        who, test = self.test(held)
        body = self.block(inner := set(held), depth + 1)
        for name in self.held_by(held, who):  # so that it can end
            if name in test or ("decides" in test and self.chance.random() < 0.6):
                body += _indented(self.write_act(inner, depth, who, name))
        return [f"while {test}:", *body]

    def test(self, held):
        who = self.chance.choice(sorted({who for who, _ in held}))
        negation = "not " * (self.chance.random() < 0.3)
        if self.chance.random() < 0.5:
            return who, f"{negation}{who}.chooses({self.condition(held, who)})"
        self.deciders.append(who)
        return who, f'{negation}{who}.decides("g{len(self.deciders) - 1}")'

    def held_by(self, held, who, kind=None):
        return sorted(name for one, name in held if one == who and kind in (None, TYPES[name]))

    def expression(self, held, who, kind):
        names = self.held_by(held, who, kind)
        options = [*names, *names, *CONSTANTS.get(kind, [])]
        if kind == "number":
            options += [f"({a} + {b}) % 3" for a in names for b in [*names, "1"]]
            options += [f"2 - {a}" for a in names] + [f"{a} * 2 // 3" for a in names]
            options += [f"abs({a} - {b})" for a in names for b in [names[0], "1"]]
            options += [f"{word}({a}, 1, {names[0]})" for a in names for word in ("min", "max")]
        if kind == "flag" and self.held_by(held, who):
            options += [self.condition(held, who)] * 3
        if kind == "pack":
            return self.chance.choice(names) if names else f"await pack('{who}')"
        one, other = self.chance.choice(options), self.chance.choice(options)
        if self.held_by(held, who) and self.chance.random() < 0.2:
            return f"({one}) if {self.condition(held, who)} else ({other})"
        return one

    def condition(self, held, who):
        def simple():
            name = self.chance.choice(self.held_by(held, who))
            other = self.chance.choice(self.held_by(held, who, TYPES[name]))
            options = {
                "number": [
                    f"{name} < 2",
                    f"{name} != 1",
                    f"{name} in (0, 2)",
                    f"0 < {name} <= {other}",
                ],
                "flag": [name, f"not {name}"],
                "word": [f"{name} == 'yes'", f"{name} is None", f"{name} != 'no'"],
                "pack": [f"{name}.ok", f"{name}.tint is Tint.RED"],
            }
            return self.chance.choice(options[TYPES[name]])

        if self.chance.random() < 0.3:
            return f"{simple()} {self.chance.choice(['and', 'or'])} {simple()}"
        return simple()

    def formula(self, who, depth):
        shape = self.chance.choice(["atom", "prefix", "at", "binary"] if depth else ["atom"])
        if shape == "prefix":
            word = self.chance.choice([word for word, one in CONNECTIVES.items() if one.arity == 1])
            return f"{word} ({self.formula(who, depth - 1)})"
        if shape == "at":
            other = self.chance.choice(sorted({one for one, _ in self.ever}))
            return f"@{other}({self.formula(other, depth - 1)})"
        if shape == "binary":
            word = self.chance.choice(["and", "or", "since"])
            return f"({self.formula(who, depth - 1)}) {word} ({self.formula(who, depth - 1)})"
        return self.atom(who)

    def atom(self, who):
        labels = sorted(label for one, label in self.labels if one == who)
        if labels and self.chance.random() < 0.2:
            return f'event == "{self.chance.choice(labels)}"'
        terms = [
            (name if one == who else f"@{one}.{name}", name) for one, name in sorted(self.ever)
        ]
        term, name = self.chance.choice(terms)
        peer = self.chance.choice([one for one, other in terms if TYPES[other] == TYPES[name]])
        options = {
            "number": [f"{term} == 1", f"{term} < 2", f"{term} + {peer} > 1", f"{term} <= {peer}"],
            "flag": [term, f"{term} == false"],
            "word": [f'{term} == "yes"', f"{term} != null", f'{term} in ["no", null]'],
            "pack": [f"{term}.ok", f'{term}.tint == "red"', f"{term}.tint != {peer}.tint"],
        }[TYPES[name]]
        return self.chance.choice([*options, f"{term} == {peer}", f"defined({term})"])


class _PolicyWriter(_Writer):
    """Its guards also keep values, loop over them and tell time."""

    def whole(self, invariants):
        self.kept = []
        generated = super().whole(invariants)
        return Generated(generated.text, "\n".join([*self.kept, generated.guards]))

    def formula(self, who, depth):
        choose, inner = self.chance.choice, super().formula
        shape = choose(["plain", "window", "kept", "kept", "loop"])
        seconds = choose([0, 1, 2, 5])
        if shape == "window":
            word = choose(["once", "historically", f"({inner(who, 0)}) since"])
            return f"{word} within {seconds} ({inner(who, depth)})"
        if shape == "loop":
            return f"any(a == {self.number(who)} and once ({inner(who, 0)}) for a in [0, 1])"
        if shape == "plain":
            return inner(who, depth)
        keeper = choose(sorted({one for one, _ in self.ever}))
        name, key, number = f"k{len(self.kept)}", self.number(keeper), self.number(who)
        place = f"at {keeper}{choose(['', f' within {seconds}'])}"
        read = name if keeper == who else f"@{keeper}.{name}"
        line, test = choose(
            [
                (f"{name} {place} += 1", f"{read} > {choose([0, 1, 2])}"),
                (f"{name} {place} = now()", f"now() - {read} <= {seconds}"),
                (f"{name}[{key}] {place} += 1", f"{read}[{number}] < 2"),
                (f"{name}[{key}] {place} = event", f"{number} in {read}"),
                (f"{name}[{key}] {place} = [{key}]", f"sum(v[0] for _k, v in {read}) > 0"),
            ]
        )
        self.kept.append(f"keep {line} when {choose(['true', self.atom(keeper)])}")
        return test

    def number(self, who):
        return "x" if who == "A" else self.chance.choice(["@A.x", "1"])


def _indented(lines):
    return [f"    {line}" for line in lines]
