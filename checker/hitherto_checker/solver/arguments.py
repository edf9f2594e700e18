"""That a call's `args` fit its tool's shape (Q19).

Only the keys that the file names are encoded. That admits more, and a witness is completed later.
"""

from collections.abc import Collection, Iterator, Mapping
from functools import partial

from hitherto.guards.plan import Plan
from hitherto_checker.smt.policies.values import Values
from hitherto_checker.smt.policies.vocabulary import expanded
from hitherto_checker.smt.smtlib import TRUE, both, every, implies, some
from hitherto_checker.smt.symbolic import Symbol
from hitherto_checker.solver.shapes import ANY, Shape
from hitherto_spec import chat
from hitherto_spec.guards import syntax, walking
from hitherto_spec.values import Value


class Arguments:
    def __init__(self, tools: Mapping[str, Shape], plan: Plan, declared: Collection[str]) -> None:
        self.tools = tools
        self._keys = dict.fromkeys(_keys_named(plan, declared)) if tools else {}

    def literals(self) -> Iterator[Value]:
        """All that the machine will encode besides the file."""
        yield from (chat.USER_LABEL, chat.REPLY_LABEL, *self.tools)
        pending = list(self.tools.values())
        while pending:
            for part in (shape := pending.pop()).parts():
                yield from part.choices or ()
                inner = (part.items, *map(part.of_key, self._keys))
                pending += {one: None for one in inner if one not in (None, ANY, shape)}

    def fit(self, values: Values, tool: Symbol, args: Symbol, matters: str) -> str:
        facts = []
        for name, shape in self.tools.items():
            is_it = values.name(both(matters, values.equal(tool, values.literal(name))))
            facts.append(implies(is_it, self._fits(values, args, shape, is_it)))
        return every(facts)

    def _fits(self, values: Values, value: Symbol, shape: Shape, matters: str) -> str:
        """Of a value that is defined."""
        if shape is ANY:
            return value.defined
        facts = [value.is_a(*shape.kinds)]
        if shape.choices is not None:
            facts.append(values.among(value, shape.choices))
        of_a_number = [values.compare(way, value, values.literal(n)) for way, n in shape.bounds]
        of_a_number += [values.is_whole(value)] if shape.whole else []
        facts.append(implies(value.is_a("number"), every(of_a_number)))
        for kind, way, size in shape.lengths:
            holds = values.compare(way, values.length(value), values.literal(size))
            facts.append(implies(value.is_a(kind), holds))
        if (items := shape.items or ANY) is not ANY:
            fits = partial(self._fits, values, shape=items, matters=matters)
            facts.append(values.every_item(value, fits, matters))
        if "object" in shape.kinds:
            members = (self._has(values, value, shape, key, matters) for key in self._keys)
            facts.append(implies(value.is_a("object"), every(members)))
        for union in shape.unions:
            facts.append(some([self._fits(values, value, one, matters) for one in union]))
        return values.name(every(facts))

    def _has(self, values: Values, whole: Symbol, shape: Shape, key: str, matters: str) -> str:
        if shape.of_key(key) is ANY and key not in shape.required:
            return TRUE
        member = values.field(whole, key)
        wanted = shape.of_key(key)
        if key not in shape.properties:  # to go on into every key of every key would not end soon
            wanted = Shape(
                wanted.kinds, wanted.whole, wanted.choices, wanted.bounds, wanted.lengths
            )
        fits = self._fits(values, member, wanted, matters)
        return fits if key in shape.required else implies(member.defined, fits)


def _keys_named(plan: Plan, declared: Collection[str]) -> Iterator[str]:
    for path in (*plan.variables, *declared):
        yield from path.split(".")[1:] if path.startswith("args.") else ()
    for node in walking.walk(*walking.roots(plan.source)):
        match node:
            case syntax.Index(_, key) | syntax.Compare("in" | "not in", key, _):
                if isinstance(key := expanded(key), syntax.Literal) and isinstance(key.value, str):
                    yield key.value
