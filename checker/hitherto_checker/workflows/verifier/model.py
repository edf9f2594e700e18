"""A workflow with all left out that no guard and no condition can tell: a program slice.

Starting from the variables that guards and conditions read, each assignment to one that matters is
translated to a `Term`, which makes its sources matter, until nothing is added. Python that is not
followed exactly becomes any value of its type, and is listed in `Model.unfollowed`.
"""

import ast
from collections.abc import Iterator

from hitherto.guards.plan import Plan
from hitherto.values import shapes
from hitherto.values.shapes import Row, Shape
from hitherto.workflows.language.definition import Definition
from hitherto.workflows.language.inference import source_of
from hitherto_checker.smt.policies.vocabulary import Vocabulary
from hitherto_checker.workflows.verifier import demand
from hitherto_checker.workflows.verifier.copies import PythonClasses, may_round
from hitherto_checker.workflows.verifier.enforced import limits_of
from hitherto_checker.workflows.verifier.expressions import Term, Translator, any_of, walk_terms
from hitherto_checker.workflows.verifier.inference import Types
from hitherto_checker.workflows.verifier.typed import kind_of, literals_in
from hitherto_spec.guards import syntax
from hitherto_spec.values import Value
from hitherto_spec.workflows import tree
from hitherto_spec.workflows.tree import Act, Expression, If, Send, Test, While

_SOME_VALUE = syntax.Bound("")


class Model:
    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.program = program = definition.program
        self.plan = Plan(program.guards)
        self.inference = Types(definition)
        self._python_classes = PythonClasses(definition.codec)
        self.names = {name: None for name in self.plan.variables if "." not in name}  # that matter
        self.values: dict[Act, dict[str, Term]] = {}  # for the targets that matter
        self.received: dict[Send, dict[str, Term]] = {}  # each as the sender would read it
        self.conditions: dict[Test, Term] = {}
        self.unfollowed: dict[tree.Place, str] = {}
        statements = list(tree.walk(program.body))
        for test in (one.test for one in statements if isinstance(one, If | While)):
            if not isinstance(test.asks, str):
                translator = self._translator(test.owner, test.asks)
                self.conditions[test] = self._noted(translator.term(test.asks.tree, shapes.BOOL))
                self.unfollowed |= {test.place: test.asks.text} if translator.doubts else {}
        self.values = {one: {} for one in statements if isinstance(one, Act)}
        known = -1
        while known < (known := len(self.names)):  # a value that matters makes its sources matter
            for act in self.values:
                self._translate(act)
        for send in (one for one in statements if isinstance(one, Send)):
            self.received[send] = {
                name: self._copied(
                    Term("variable", detail=name),
                    self.inference.variables[send.sender, name],
                    send.place,
                    name,
                )
                for name in send.names
                if name in self.names
            }
        assigned = [pair for terms in self.values.values() for pair in terms.items()]
        terms = list(walk_terms([*self.conditions.values(), *(term for _, term in assigned)]))
        self.vocabulary = self._vocabulary(terms)
        self.demand = demand.Demand(self.vocabulary, terms, assigned)
        self.lasting = list(demand.lasting_leaves(self.plan))
        self.plain = dict(demand.plain_leaves(self.plan))

    def _noted(self, term: Term) -> Term:
        read = (one.detail for one in walk_terms([term]) if one.operator == "variable")
        self.names |= dict.fromkeys(read)
        return term

    def _vocabulary(self, terms: list[Term]) -> Vocabulary:
        types = [term.detail for term in terms if term.operator == "any"]
        types += [shape for name, shape in self.inference.parameters.items() if name in self.names]
        types += [
            shape for (_, name), shape in self.inference.variables.items() if name in self.names
        ]
        literals: list[Value] = [act.label for act in self.values]
        literals += [term.detail for term in terms if term.operator in ("literal", "field")]
        literals += [value for shape in types for value in literals_in(shape)]
        declared = {path: (type_,) for path, type_ in self.program.guards.variables.items()}
        return Vocabulary(self.plan, declared, literals, _as_in_a_guard(terms, types))

    def _translator(self, lifeline: str, expression: Expression) -> Translator:
        return Translator(self.inference, self._python_classes, lifeline, expression)

    def _translate(self, act: Act) -> None:
        for name, place in {name: place for place, name in enumerate(act.targets)}.items():
            if name in self.names and name not in self.values[act]:
                translator = self._translator(act.lifeline, act.expression)
                shape, node = self.inference.target(act, place), source_of(act, place)
                shape = self.inference.result(act, place) if act.is_action else shape
                term = any_of(shape) if node is None else translator.term(node, shape)
                if node is not None:
                    term = self._assigned(term, act, place, node)
                self.values[act][name] = self._noted(term)
                if translator.doubts or (node is None and not act.is_action):
                    self.unfollowed[act.place] = act.expression.text

    def _assigned(self, term: Term, act: Act, place: int, node: ast.expr) -> Term:
        """What a target holds, once the value has passed the act's annotations and been copied."""
        text, shape = act.expression.text, self.inference.of(act.lifeline, act.expression, node)
        term = self._copied(term, shape, act.place, text)
        if any(
            one != shapes.ANYTHING for one in act.annotations
        ) and self._python_classes.may_be_recast(shape):
            self.unfollowed[act.place] = text
            return any_of(self.inference.target(act, place))
        for annotation in map(self.inference.annotation, act.annotations):
            for option in shapes.options(annotation) if act.unpacks else [annotation]:
                if act.unpacks and isinstance(option, Row) and place < len(option.items):
                    option = option.items[place]
                elif act.unpacks and isinstance(option, shapes.Items):
                    option = option.item
                if may_round(shape, option):
                    self.unfollowed[act.place] = text
                    return Term("rounded", (term,))
        return term

    def _copied(self, term: Term, shape: Shape, place: tree.Place, text: str) -> Term:
        if (keys := self._python_classes.unsteady(shape)) == frozenset():
            return term
        self.unfollowed[place] = text
        return Term("copy", (term,), keys)


def _as_in_a_guard(terms: list[Term], types: list[Shape]) -> Iterator[syntax.Formula]:
    """Python's tests for substrings, and the lengths that a witness may need."""
    sizes: list[Value] = []
    for term in terms:
        words = {operand.operator for operand in term.operands}
        if (test := demand.substring_test(term)) is not None:
            sides: list[syntax.Term] = [test.literal, _SOME_VALUE]
            yield syntax.Compare("in", *(sides if test.how == "has" else reversed(sides)))
        elif words & {"len", "sum"} or term.operator == "index":
            sizes += [operand.detail for operand in term.operands if operand.operator == "literal"]
    for part in (part for shape in types for part in shapes.within(shape)):
        if (limits := limits_of(part)[1]) is not None and kind_of(part) in ("list", "object"):
            sizes.append(int(limits.least() or 0))
    for size in sizes:
        yield syntax.Compare("==", syntax.Length(_SOME_VALUE), syntax.Literal(size))
