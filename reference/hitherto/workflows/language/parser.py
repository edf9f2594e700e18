"""From a function's statements to a workflow's tree. All else is refused, with its mend.

One pass over Python's syntax tree, which inlines each call of another workflow. On the way it does
definite assignment analysis (W2): a lifeline may read a name only if it holds it on every path.
Branches meet by intersection, and a loop's body is read again until that no longer shrinks.
"""

import ast
import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from hitherto.guards.compiled import Compiled
from hitherto.settlement.embedding import (
    Tool,
    definition_of,
)
from hitherto.values import shapes
from hitherto.values.packing import Codec
from hitherto.workflows.language.definition import Defined, Definition
from hitherto.workflows.language.expressions import Expressions
from hitherto.workflows.language.inference import Variable
from hitherto.workflows.language.lifelines import Lifeline
from hitherto.workflows.language.source import Source
from hitherto_spec import limits
from hitherto_spec.guards.syntax import GuardFile
from hitherto_spec.settlement.messages import QUEUED
from hitherto_spec.text import did_you_mean
from hitherto_spec.workflows import tree
from hitherto_spec.workflows.tree import Act, Block, Expression, Statement


@dataclass
class DefiniteAssignment:
    sure: set[Variable] = field(default_factory=set)
    doubtful: dict[Variable, str] = field(default_factory=dict)  # each with why it is not held

    def copy(self) -> "DefiniteAssignment":
        return DefiniteAssignment(set(self.sure), dict(self.doubtful))

    def gain(self, lifeline: str, names: Iterable[str]) -> None:
        self.sure.update((lifeline, name) for name in names)

    def lose(self, variables: set[Variable], workflow: str) -> None:
        why = f"`{workflow}` has a variable of that name there: rename one, or assign it again"
        self.doubtful |= dict.fromkeys(variables, why)
        self.sure -= variables

    def meet(self, other: "DefiniteAssignment") -> "DefiniteAssignment":
        """Where two paths join."""
        why = "it does on some paths only: set it on the others, or before they part"
        doubtful = dict.fromkeys(self.sure ^ other.sure, why) | self.doubtful | other.doubtful
        return DefiniteAssignment(self.sure & other.sure, doubtful)

    def lack(self, lifeline: str, name: str) -> str | None:
        """None if the name is held, and otherwise the mend."""
        if (lifeline, name) in self.sure:
            return None
        if (lifeline, name) in self.doubtful:
            return self.doubtful[lifeline, name]
        if holders := sorted(holder for holder, held in self.sure if held == name):
            return f"send it first, as in `{holders[0]}.send({name}, to={lifeline})`"
        return "assign it first"


def set_by(block: tree.Block) -> set[Variable]:
    found: set[Variable] = set()
    for statement in tree.walk(block):
        if isinstance(statement, tree.Act):
            found.update((statement.lifeline, name) for name in statement.targets)
        elif isinstance(statement, tree.Send):
            found.update((statement.receiver, name) for name in statement.names)
    return found


_IN_AN_ACTION = "put it in an ordinary function, and call that inside `with`"
_MENDS: dict[type, tuple[str, str]] = {
    ast.For: ("`for`", "write `while L.chooses(n < 3):`, or loop inside an action"),
    ast.Break: ("`break`", "end the loop by its condition"),
    ast.Continue: ("`continue`", "put the rest of the round under an `if`"),
    ast.Try: ("`try`", "catch the error inside the action, and return a value that says so"),
    ast.Raise: ("`raise`", "raise inside an action"),
    ast.Assert: ("`assert`", "write an `invariant` among the guards"),
    ast.Match: ("`match`", "write `if L.chooses(...):` and `elif`"),
    ast.Import: ("`import`", "import above the workflow"),
    ast.ImportFrom: ("`import`", "import above the workflow"),
    ast.AsyncWith: ("`async with`", "a lifeline is entered with a plain `with`"),
}


class Reader:
    def __init__(self, source: Source, guards: Compiled | None, tools: list[Tool]) -> None:
        self.codec = Codec()
        self.tools = tools
        self._source, self._guards = source, guards
        self._expressions = Expressions(source, self.codec)
        self._held = DefiniteAssignment()
        self._actor: str | None = None
        self._result: tree.Return | None = None
        self._size = self._depth = 0

    def program(self, start: str) -> tree.Program:
        source, node = self._source, self._source.node
        if node.args.vararg or node.args.kwarg:
            raise source.error(node, "each of a workflow's parameters needs a name of its own")
        written = source.function.__annotations__
        parameters = {
            name: self._learnt(source.shape(node, written.get(name, Any)))
            for name in inspect.signature(source.function).parameters
        }
        self._held.gain(start, parameters)
        body, _ = tree.addressed(self._block(node.body, last=True))
        may_be_none = {shapes.NONE, shapes.ANYTHING} & set(shapes.options(self._returned()))
        if self._result is None and not may_be_none:
            raise source.error(node, "it returns nothing", "end with `with L: return ...`")
        guards = GuardFile() if self._guards is None else self._guards.plan.source
        place = source.place(node)
        return tree.Program(node.name, start, parameters, body, self._result, guards, place)

    def _returned(self) -> shapes.Shape:
        written = self._source.function.__annotations__.get("return", Any)
        return self._learnt(self._source.shape(self._source.node, written))

    def _learnt(self, shape: shapes.Shape) -> shapes.Shape:
        for cls in shapes.classes_in(shape):
            self.codec.learn(cls)
        return shape

    def _block(self, nodes: list[ast.stmt], last: bool = False) -> Block:
        """`last` says that the workflow ends with this block."""
        self._depth += 1
        if self._depth > limits.NESTING:
            raise self._source.error(nodes[0], f"this is nested more than {limits.NESTING} deep")
        block: list[Statement] = []
        for node in nodes:
            block += self._statement(node, last and node is nodes[-1])
            self._grow(node, 1)
        self._depth -= 1
        return tuple(block)

    def _grow(self, node: ast.AST, statements: int) -> None:
        self._size += statements
        if self._size > limits.WORKFLOW_STATEMENTS:
            most = f"{limits.WORKFLOW_STATEMENTS:,}"
            raise self._source.error(node, f"the workflow has more than {most} statements")

    def _statement(self, node: ast.stmt, last: bool) -> Block:
        match node:
            case ast.Pass() | ast.Expr(ast.Constant(str())) | ast.AnnAssign(value=None):
                return ()
            case ast.With([ast.withitem(who, None)], body):
                outer, self._actor = self._actor, self._lifeline(who)
                block = self._block(body, last)
                self._actor = outer
                return block
            case ast.With():
                raise self._source.error(node, "`with` takes one lifeline, and no `as`")
            case ast.If():
                return (self._if(node),)
            case ast.While():
                return (self._while(node),)
            case ast.Return():
                self._return(node, last)
                return ()
            case ast.Expr(ast.Call(ast.Attribute(owner, "send")) as call) if self._is_lifeline(
                owner
            ):
                return tuple(self._sends(self._lifeline(owner), call))
            case ast.Expr(value):
                return self._assignment(node, None, value)
            case ast.Assign([target], value):
                return self._assignment(node, target, value)
            case ast.AnnAssign(target, annotation, ast.expr() as value):
                return self._assignment(node, target, value, self._source.written_shape(annotation))
            case ast.AugAssign(target, operator, value):
                old = ast.copy_location(ast.Name(getattr(target, "id", ""), ast.Load()), target)
                new = ast.copy_location(ast.BinOp(old, operator, value), node)
                return self._assignment(node, target, new)
            case ast.Assign():
                raise self._source.error(node, "an assignment has one `=`", "write two of them")
        what, mend = _MENDS.get(type(node), ("this statement", _IN_AN_ACTION))
        raise self._source.error(node, f"a workflow cannot have {what}", mend)

    def _is_lifeline(self, node: ast.expr) -> bool:
        return isinstance(self._source.resolve(node), Lifeline)

    def _lifeline(self, node: ast.expr) -> str:
        if not isinstance(found := self._source.resolve(node), Lifeline):
            hint = 'make one above the workflow, as in `Tests = Lifeline("Tests")`'
            raise self._source.error(node, f"`{ast.unparse(node)}` is not a lifeline", hint)
        return found.name

    def _acting(self, node: ast.stmt) -> str:
        if self._actor is None:
            raise self._source.error(node, "no lifeline does this", "put it inside `with L:`")
        return self._actor

    def _held_by(self, lifeline: str) -> Callable[[ast.Name], None]:
        def check(name: ast.Name) -> None:
            if (mend := self._held.lack(lifeline, name.id)) is not None:
                raise self._source.error(name, f"{lifeline} does not hold `{name.id}` here", mend)

        return check

    def _pure(self, lifeline: str, node: ast.expr) -> Expression:
        return self._expressions.pure(node, self._held_by(lifeline))

    def _sends(self, sender: str, call: ast.Call) -> Iterator[tree.Send]:
        source = self._source
        if [keyword.arg for keyword in call.keywords] != ["to"]:
            raise source.error(call, "a message needs `to=`", f"write `{sender}.send(x, to=B)`")
        names = []
        for argument in call.args:
            if not isinstance(argument, ast.Name) or argument.id not in source.variables:
                if isinstance(argument, ast.Name):
                    source.outer(argument)
                hint = f"assign it to a name inside `with {sender}:`"
                raise source.error(argument, "only a variable can be sent", hint)
            self._held_by(sender)(argument)
            names.append(argument.id)
        for receiver in self._receivers(call.keywords[0].value):
            if receiver == sender:
                raise source.error(call, f"{sender} cannot send to itself")
            self._held.gain(receiver, names)
            yield tree.Send(sender, receiver, tuple(dict.fromkeys(names)), source.place(call))

    def _receivers(self, node: ast.expr) -> list[str]:
        group = self._source.resolve(node)
        if isinstance(node, ast.List | ast.Tuple):
            names = [self._lifeline(item) for item in node.elts]
        elif isinstance(group, list | tuple) and all(isinstance(one, Lifeline) for one in group):
            names = [one.name for one in group]
        else:
            names = [self._lifeline(node)]
        if not names or len(set(names)) < len(names):
            raise self._source.error(node, "`to` names one lifeline or more, each once")
        return names

    def _test(self, node: ast.expr) -> tree.Test:
        source, negated = self._source, False
        while isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            node, negated = node.operand, not negated
        match node:
            case ast.Call(ast.Attribute(who, "chooses"), [condition], []):
                owner = self._lifeline(who)
                return tree.Test(owner, self._pure(owner, condition), negated, source.place(node))
            case ast.Call(ast.Attribute(who, "decides"), [ast.Constant(str(guard)) as name], []):
                owner = self._lifeline(who)
                self._check_guard(name, owner, guard)
                return tree.Test(owner, guard, negated, source.place(node))
            case ast.Call(ast.Attribute(_, "decides")):
                raise source.error(node, "`decides` takes a guard's name, as a literal string")
        hint = 'write `L.decides("guard")` or `L.chooses(flag)`, for the lifeline L that knows'
        if isinstance(node, ast.BoolOp):
            hint += "; `and` and `or` go inside the guard or the choice"
        raise source.error(node, "this condition has no owner", hint)

    def _check_guard(self, node: ast.expr, owner: str, name: str) -> None:
        known = {} if self._guards is None else self._guards.plan.source.definitions
        guards = [other for other in known if known[other].keyword == "guard"]
        if name not in guards:
            hint = did_you_mean(name, guards) if known else "give the workflow `guards=`"
            hint = f"it is declared with `{known[name].keyword}`" if name in known else hint
            raise self._source.error(node, f"there is no guard named `{name}`", hint)
        if not known[name].is_asked_on(owner):
            message = f"`{name}` can be decided only by {known[name].at}, not by {owner}"
            raise self._source.error(node, message)

    def _if(self, node: ast.If) -> tree.If:
        test, before = self._test(node.test), self._held.copy()
        then = self._block(node.body)
        after_then, self._held = self._held, before
        otherwise = self._block(node.orelse) if node.orelse else ()
        self._held = self._held.meet(after_then)
        return tree.If(test, then, otherwise)

    def _while(self, node: ast.While) -> tree.While:
        if node.orelse:
            raise self._source.error(node.orelse[0], "a loop cannot have `else`", "put it after")
        size = self._size
        while True:  # a call of a workflow in the body may take a name from the next round
            test, before, self._size = self._test(node.test), self._held.copy(), size
            body = self._block(node.body)
            self._held = before.meet(self._held)
            if self._held.sure == before.sure:
                return tree.While(test, body)

    def _return(self, node: ast.Return, last: bool) -> None:
        if not last:
            hint = "assign the result in each branch, and return it at the end"
            raise self._source.error(node, "`return` must be the workflow's last statement", hint)
        if node.value is not None:
            lifeline = self._acting(node)
            value = self._pure(lifeline, node.value)
            self._result = tree.Return(lifeline, value, self._returned(), self._source.place(node))

    def _assignment(
        self, node: ast.stmt, target: ast.expr | None, value: ast.expr, *written: shapes.Shape
    ) -> Block:
        source, place = self._source, self._source.place(node)
        unpacks = isinstance(target, ast.Tuple | ast.List)
        parts: list[Any] = getattr(target, "elts", [target] * (target is not None))
        if not all(isinstance(part, ast.Name) for part in parts):
            hint = "make a new value, and assign that to a name"
            raise source.error(node, "only a whole variable can be assigned", hint)
        targets = tuple(part.id for part in parts)
        written = tuple(map(self._learnt, written))
        awaited = isinstance(value, ast.Await)
        call = value.value if isinstance(value, ast.Await) else value
        if isinstance(call, ast.Call) and isinstance(inner := source.resolve(call.func), Defined):
            if not awaited:
                raise source.error(node, "a workflow is async", "put `await` before it")
            block = self._inlined(call, inner._definition)
            if target is None:
                return block
            if (last := inner._definition.program.result) is None:
                raise source.error(node, f"`{inner._definition.program.name}` returns nothing")
            self._check_actor(node, last.lifeline, "returns")
            self._held.gain(last.lifeline, targets)
            checks = (last.annotation, *written)
            act = Act(last.lifeline, targets, last.expression, place, "", unpacks, False, checks)
            return (*block, act)
        if isinstance(call, ast.Call) and self._is_lifeline(getattr(call.func, "value", call)):
            hint = "`send` is a statement; `decides` and `chooses` follow `if` or `while`"
            source.resolve(call.func)
            raise source.error(node, f"`{ast.unparse(call.func)}` cannot stand here", hint)
        lifeline = self._acting(node)
        builtin = "" if awaited else self._expressions.builtin_called_by(call)
        if isinstance(call, ast.Call) and not builtin:
            expression = self._expressions.call(call, self._held_by(lifeline))
            label, result, function = self._expressions.callee(call, awaited)
            if isinstance(function, Tool):
                self._check_tool(node, function, bool(targets))
            checks = (self._learnt(result), *written) if targets else ()
            act = Act(lifeline, targets, expression, place, label, unpacks, awaited, checks, True)
        elif target is None:
            self._pure(lifeline, value)
            raise source.error(node, "this does nothing", "call it, or assign it")
        else:
            expression = self._pure(lifeline, value)
            act = Act(lifeline, targets, expression, place, builtin, unpacks, False, written)
        self._held.gain(lifeline, targets)
        return (act,)

    def _check_tool(self, node: ast.stmt, tool: Tool, assigned: bool) -> None:
        kind = definition_of(tool).contract.kind
        if kind != "read" and tool not in self.tools:
            message = f"`{tool.__name__}` is not among the workflow's tools"
            raise self._source.error(node, message, "add it to `tools=`")
        if assigned and kind in QUEUED:
            message = f"`{tool.__name__}` is queued, so has no result until its action is over"
            raise self._source.error(node, message, "call it without assigning")

    def _check_actor(self, node: ast.AST, lifeline: str, verb: str) -> None:
        if self._actor not in (None, lifeline):
            message = f"that workflow {verb} at {lifeline}, not at {self._actor}"
            raise self._source.error(node, message, "call it outside `with`")

    def _inlined(self, call: ast.Call, inner: Definition) -> Block:
        source, program = self._source, inner.program
        self._check_actor(call, program.start, "starts")
        if inner.guards and (
            not self._guards or inner.guards.plan.digest != self._guards.plan.digest
        ):
            message = f"`{program.name}` has other guards than this workflow"
            raise source.error(call, message, "give both the same `guards=`")
        named = {keyword.arg or "": keyword.value for keyword in call.keywords}
        try:
            if "" in named or any(isinstance(one, ast.Starred) for one in call.args):
                raise TypeError("its arguments must be given one by one")
            given = inner.signature.bind(*call.args, **named).arguments
        except TypeError as error:
            raise source.error(call, f"`{program.name}`: {error}") from None
        # A default goes in as a constant, which the expression then keeps a copy of.
        defaults = inner.signature.parameters
        items = [given.get(n) or ast.Constant(defaults[n].default) for n in program.parameters]
        values = ast.fix_missing_locations(ast.copy_location(ast.Tuple(items, ast.Load()), call))
        checks = (shapes.Row(tuple(program.parameters.values())),)
        expression = self._pure(program.start, values)
        names = tuple(program.parameters)
        start = Act(program.start, names, expression, source.place(call), "", True, False, checks)
        passed_on = [name for name in given if getattr(given[name], "id", None) == name]
        taken = set_by(program.body) | {(program.start, n) for n in names if n not in passed_on}
        self._held.lose(taken, program.name)
        self._grow(call, sum(1 for _ in tree.walk(program.body)))
        self.tools += [tool for tool in inner.tools if tool not in self.tools]
        for cls in inner.codec.classes:
            self.codec.learn(cls)
        return (start, *program.body)
