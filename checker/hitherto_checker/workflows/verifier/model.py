"""A workflow with all left out that no guard and no condition can tell: a program slice.

Starting from the variables that guards and conditions read, each assignment to one that matters is
translated to a `Term`, which makes its sources matter, until nothing is added. Python that is not
followed exactly becomes any value of its type, and is listed in `Model.unfollowed`.
"""

import ast

from hitherto.guards.plan import Plan
from hitherto.values import shapes
from hitherto.values.shapes import Row, Shape
from hitherto.workflows.language.definition import Definition
from hitherto.workflows.language.inference import source_of
from hitherto_checker.workflows.verifier.copies import PythonClasses, may_round
from hitherto_checker.workflows.verifier.expressions import Term, Translator, any_of
from hitherto_checker.workflows.verifier.inference import Types
from hitherto_checker.workflows.verifier.symbols import declared_shapes
from hitherto_checker.workflows.verifier.value_classes import ValueClass, ValueClasses
from hitherto_spec.guards import syntax
from hitherto_spec.guards.fragment import Fragment
from hitherto_spec.workflows import tree
from hitherto_spec.workflows.tree import Act, Expression, If, Send, Test, While


COARSE: dict[str, Shape] = dict.fromkeys(["in", "every", "some"], shapes.BOOL)
COARSE |= {"len": shapes.INT, "sum": shapes.INT, "index": shapes.ANYTHING}
COARSE |= {"list": shapes.Items(list, shapes.ANYTHING)}


class Model:
    """Making one may raise RecursiveValue. A guard that the fragment leaves out goes either way."""

    def __init__(self, definition: Definition, fragment: Fragment) -> None:
        self.definition = definition
        self.program = program = definition.program
        self.plan = Plan(fragment.file)
        self.left_out = fragment.left_out
        self.value_classes = value_classes = ValueClasses()
        self.inference = Types(definition)
        self._python_classes = PythonClasses(definition.codec)
        self.values: dict[Act, dict[str, Term]] = {}  # for the targets that matter
        self.received: dict[Send, dict[str, Term]] = {}  # each as the sender would read it
        self.conditions: dict[Test, Term] = {}
        self._classes: dict[Term, ValueClass] = {}
        self.unfollowed: dict[tree.Place, str] = {}
        for formula, _ in self.plan.parts:
            if isinstance(formula, syntax.Atom):
                value_classes.add_atom(formula)
        statements = list(tree.walk(program.body))
        for test in (one.test for one in statements if isinstance(one, If | While)):
            if not isinstance(test.asks, str):
                translator = self._translator(test.owner, test.asks)
                self.conditions[test] = translator.term(test.asks.tree, shapes.BOOL)
                self.class_of(self.conditions[test])
                self.unfollowed |= dict.fromkeys(
                    [test.place] * bool(translator.doubts), test.asks.text
                )
        acts = [one for one in statements if isinstance(one, Act)]
        self.values = {act: {} for act in acts}
        known = -1
        while known < (
            known := len(value_classes.names)
        ):  # a value that matters makes its sources matter
            for act in acts:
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
                if name in value_classes.names
            }
            for term in self.received[send].values():
                self.class_of(term)
        for name in program.parameters.keys() & value_classes.names.keys():
            value_classes.add_shape(value_classes.names[name], self.inference.parameters[name])
        for path, declared in program.guards.variables.items():
            if path.partition(".")[0] in value_classes.names and declared.name != "any":
                for shape in declared_shapes(declared):
                    value_classes.add_shape(value_classes.at(syntax.Variable(path)), shape)
        for label in {"", *(act.label for act in acts)}:
            value_classes.add_shape(value_classes.label, shapes.only(label))
        value_classes.close()

    def class_of(self, term: Term) -> ValueClass:
        if term not in self._classes:
            self._classes[term] = self._classified(term)
        return self._classes[term]

    def _classified(self, term: Term) -> ValueClass:
        value_classes, word = self.value_classes, term.operator
        if word in COARSE or word == "any":
            value_classes.add_shape(own := value_classes.new(), COARSE.get(word, term.detail))
            return own
        if word == "variable":
            return value_classes.variable(term.detail)
        operands = list(map(self.class_of, term.operands))
        if word == "field":
            return operands[0].field(term.detail)
        if word == "copy":
            value_classes.add_shape(operands[0], shapes.ANYTHING)
        if word in ("not", "and", "or", "null"):
            return value_classes.new()
        joined = operands[-1].join(operands[word == "ite"])
        return value_classes.new() if word in ("=", "<", "<=", ">", ">=") else joined

    def _translator(self, lifeline: str, expression: Expression) -> Translator:
        return Translator(
            self.inference, self._python_classes, lifeline, expression
        )

    def _translate(self, act: Act) -> None:
        for name, place in {name: place for place, name in enumerate(act.targets)}.items():
            if name in self.value_classes.names and name not in self.values[act]:
                translator = self._translator(act.lifeline, act.expression)
                shape, node = self.inference.target(act, place), source_of(act, place)
                shape = self.inference.result(act, place) if act.is_action else shape
                term = any_of(shape) if node is None else translator.term(node, shape)
                if node is not None:
                    term = self._assigned(term, act, place, node)
                self.value_classes.names[name].join(self.class_of(term))
                self.values[act][name] = term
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
