"""A workflow with all left out that no guard and no condition can tell."""

import ast

from hitherto.guards.plan import Plan
from hitherto.workflows import shapes
from hitherto.workflows.definition import Definition
from hitherto.workflows.inference import Inference, source_of
from hitherto.workflows.shapes import Row, Shape
from hitherto_checker.workflows.verifier.cells import Cells
from hitherto_checker.workflows.verifier.copies import Classes, may_round
from hitherto_checker.workflows.verifier.symbols import declared_shapes
from hitherto_checker.workflows.verifier.terms import Term, Translator
from hitherto_spec.guards import syntax
from hitherto_spec.workflows import tree
from hitherto_spec.workflows.tree import Act, Expression, If, Send, Test, While


class Model:
    """Making one may raise Endless."""

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.program = program = definition.program
        self.plan = Plan(program.guards) if definition.guards is None else definition.guards.plan
        self.cells = cells = Cells()
        self.inference = Inference(program)
        self._classes = Classes(definition.codec)
        self.values: dict[Act, dict[str, Term]] = {}  # for the targets that matter
        self.received: dict[Send, dict[str, Term]] = {}  # each as the sender would read it
        self.conditions: dict[Test, Term] = {}
        self.unfollowed: dict[tree.Place, str] = {}
        for formula, _ in self.plan.parts:
            if isinstance(formula, syntax.Atom):
                cells.add_atom(formula)
        statements = list(tree.walk(program.body))
        for test in (one.test for one in statements if isinstance(one, If | While)):
            if not isinstance(test.asks, str):
                translator = self._translator(test.owner, test.asks)
                self.conditions[test] = translator.term(test.asks.tree, shapes.BOOL)
                self.unfollowed |= dict.fromkeys(
                    [test.place] * bool(translator.unfollowed), test.asks.text
                )
        acts = [one for one in statements if isinstance(one, Act)]
        self.values = {act: {} for act in acts}
        known = -1
        while known < (known := len(cells.names)):  # a value that matters makes its sources matter
            for act in acts:
                self._translate(act)
        for send in (one for one in statements if isinstance(one, Send)):
            self.received[send] = {
                name: self._copied(
                    Term("variable", cells.names[name], detail=name),
                    self.inference.variables[send.sender, name],
                    send.place,
                    name,
                )
                for name in send.names
                if name in cells.names
            }
        for name in program.parameters.keys() & cells.names.keys():
            cells.add_shape(cells.names[name], program.parameters[name])
        for path, declared in program.guards.variables.items():
            if path.partition(".")[0] in cells.names and declared.name != "any":
                for shape in declared_shapes(declared):
                    cells.add_shape(cells.at(syntax.Variable(path)), shape)
        for label in {"", *(act.label for act in acts)}:
            cells.add_shape(cells.label, shapes.only(label))
        cells.close()

    def _translator(self, lifeline: str, expression: Expression) -> Translator:
        return Translator(self.cells, self.inference, self.definition.codec, lifeline, expression)

    def _translate(self, act: Act) -> None:
        for name, place in {name: place for place, name in enumerate(act.targets)}.items():
            if name in self.cells.names and name not in self.values[act]:
                translator = self._translator(act.lifeline, act.expression)
                shape, node = self.inference.target(act, place), source_of(act, place)
                term = translator.any(shape) if node is None else translator.term(node, shape)
                if node is not None:
                    term = self._assigned(term, act, place, node)
                self.cells.names[name].join(term.cell)
                self.values[act][name] = term
                if translator.unfollowed or (node is None and not act.is_action):
                    self.unfollowed[act.place] = act.expression.text

    def _assigned(self, term: Term, act: Act, place: int, node: ast.expr) -> Term:
        """What a target holds, once the value has passed the act's annotations and been copied."""
        text, shape = act.expression.text, self.inference.of(act.lifeline, act.expression, node)
        term = self._copied(term, shape, act.place, text)
        if any(one != shapes.ANYTHING for one in act.annotations) and self._classes.may_be_recast(
            shape
        ):
            self.unfollowed[act.place] = text
            translator = self._translator(act.lifeline, act.expression)
            return translator.any(self.inference.target(act, place))
        for annotation in act.annotations:
            for option in shapes.options(annotation) if act.unpacks else [annotation]:
                if act.unpacks and isinstance(option, Row) and place < len(option.items):
                    option = option.items[place]
                elif act.unpacks and isinstance(option, shapes.Items):
                    option = option.item
                if may_round(shape, option):
                    self.unfollowed[act.place] = text
                    return Term("rounded", term.cell, (term,))
        return term

    def _copied(self, term: Term, shape: Shape, place: tree.Place, text: str) -> Term:
        if (keys := self._classes.unsteady(shape)) == frozenset():
            return term
        self.cells.add_shape(term.cell, shapes.ANYTHING)
        self.unfollowed[place] = text
        return Term("copy", term.cell, (term,), keys)
