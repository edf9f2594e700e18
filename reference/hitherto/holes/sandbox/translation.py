"""Checked code as the sandbox must be given it, to do what CPython would."""

import ast
import sys
from typing import Any

from hitherto.holes import library
from hitherto.holes.checker import source
from hitherto.holes.checker.check import Checked
from hitherto.holes.checker.facts import SCOPE
from hitherto.holes.checker.host_calls import tests_a_class
from hitherto.holes.outcomes import HoleError
from hitherto.holes.sandbox import declarations

SUMS_PLAINLY = sys.version_info < (3, 12)  # later ones, and the sandbox, compensate for rounding

_CALL = "__run__(__scope__, __declarations__, __variables__)"
_ARGS = "__args__(_owner)"


class Program:
    """It uses up `checked`, whose tree it changes."""

    def __init__(self, checked: Checked) -> None:
        facts = checked.facts
        self.sites = list(checked.sites.values())
        self.used = {node.id for node in facts.nodes if isinstance(node, ast.Name)}
        given = {*facts.scope.functions, *facts.scope.synonyms, *facts.things}
        given |= {*declarations.IMITATED, *declarations.REPLACED, "sum"}
        # In a function of their own, the scope's names hide nothing from the prelude.
        (self._tree,) = source.read("def __scope__(): return hole").body
        assert isinstance(self._tree, ast.FunctionDef)
        self._given = sorted(self.used & given)
        translator = _Translator(checked)
        self._tree.body.insert(0, translator.visit(checked.function))
        self._constants = translator.constants
        self.needs_library = translator.needs_library

    def text(self, declared: set[str]) -> str:
        assert isinstance(self._tree, ast.FunctionDef)
        declared |= {*declarations.REPLACED, *["sum"] * SUMS_PLAINLY}
        names = [name for name in self._given if name in declared]
        lines = "".join(f"{name} = __things__[{name!r}]\n" for name in names)
        lines += "".join(f"{name} = {text!r}\n" for name, text in self._constants.items())
        self._tree.body[:-2] = source.read(lines).body
        self._text = f"{ast.unparse(self._tree)}\n{_CALL}"
        return self._text

    def written_line(self, line: int) -> int | None:
        place = source.Rewritten(self._text, self._tree, 0).written_at(line)
        return place and place[0]


def _fill(template: str, **parts: Any) -> Any:
    """An expression, with `parts` in place of its names."""

    class Filling(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> Any:
            return parts.get(node.id, node)

    return Filling().visit(source.read(template).body[0]).value


def _table(items: dict[str, ast.expr]) -> ast.expr:
    return ast.Call(_fill("__table__"), [], [ast.keyword(*item) for item in items.items()])


class _Translator(ast.NodeTransformer):
    def __init__(self, checked: Checked) -> None:
        self._checked, self._facts = checked, checked.facts
        facts = checked.facts
        # All that is asked of the tree's shape is asked before any of it changes.
        generators = [node for node in facts.nodes if isinstance(node, ast.GeneratorExp)]
        self._lazy = {node for node in generators if checked.outward.is_lazy(node)}
        named = [node for node in facts.nodes if isinstance(node, ast.Name | ast.Attribute)]
        # No string is put into the code, since Python 3.11 cannot write each one in an f-string.
        self.constants: dict[str, str] = {}
        mended = {node: new for node in named if (new := self._mended(node))}
        self.needs_library = bool(mended)
        self._reads_args = _ARGS in mended.values()
        self._replaced: dict[ast.AST, str] = {
            node: new for node in named if (new := mended.get(node) or self._replacement(node))
        }

    def visit(self, node: ast.AST) -> Any:
        new = super().visit(node)
        if template := self._replaced.get(node):
            new = _fill(template, _it=new, _owner=getattr(new, "value", None))
        if new is not node:
            source.mark(new, source.place_of(node))
        return new

    def _mended(self, node: ast.Name | ast.Attribute) -> str | None:
        """What `library.monty` has in its place."""
        if (target := self._facts.of(node).target) in library.MENDED:
            return f"__{target.replace('.', '_')}__"
        if not isinstance(node, ast.Attribute):
            return None
        if node.attr == "args":
            return _ARGS
        if node.attr not in library.BORROWED:
            return None
        self.constants[name := f"__name_{node.attr}__"] = node.attr
        owner = self._facts.type(node.value)
        if owner.kind == "class" and _is_instance_method(owner.name, node.attr):
            return f"lambda __it__, *__a__, **__k__: __dated__(__it__, {name})(*__a__, **__k__)"
        return f"__dated__(_owner, {name})"

    def _replacement(self, node: ast.Name | ast.Attribute) -> str | None:
        facts, parent = self._facts, self._facts.parents[node]
        if facts.kind(node) == "enum":
            if isinstance(parent, ast.Attribute) or tests_a_class(facts, node):
                return None
            if isinstance(parent, ast.Subscript) and parent.value is node:
                return "_it._by_name"
            mapped = isinstance(parent, ast.Call) and parent.args[1:] and parent.args[0] is node
            maps = mapped and facts.of(getattr(parent, "func", node)).target == "builtins.map"
            called = isinstance(parent, ast.Call) and parent.func is node
            return "_it._of[0]" if called or maps else "_it._members"
        if isinstance(parent, ast.Raise) and self._is_imitated(node):
            return "_it()"
        if not isinstance(node, ast.Attribute) or facts.type(node).kind != "function":
            return None
        # The sandbox's built-in methods are not values, and are not found on their classes.
        owner = facts.type(node.value)
        if owner.name.startswith(SCOPE) or facts.of(node).target:
            return None
        if owner.kind == "class" and _is_instance_method(owner.name, node.attr):
            return f"lambda __it__, *__a__, **__k__: __it__.{node.attr}(*__a__, **__k__)"
        if facts.is_called(node):
            return None
        method = f"lambda *__a__, **__k__: __it__.{node.attr}(*__a__, **__k__)"
        return f"(lambda __it__: {method})(_owner)"

    def _is_imitated(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.Name):
            return False
        target = self._facts.of(node).target
        builtin = target.startswith("builtins.") and node.id in declarations.IMITATED
        return (
            builtin or self._facts.kind(node) == "error" or self._facts.thing(target) is HoleError
        )

    def visit_arg(self, node: ast.arg) -> ast.AST:
        node.annotation = None
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        assert node.value is not None
        return ast.Assign([self.visit(node.target)], self.visit(node.value), lineno=node.lineno)

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        is_generic = self._facts.type(node.value).kind == "class" and node.slice not in (
            self._facts.parents
        )
        if is_generic:
            return self.visit(node.value)
        self.generic_visit(node)
        if self._reads_args and not any(isinstance(n, ast.Slice) for n in ast.walk(node.slice)):
            node.slice = _fill("__key__(_it)", _it=node.slice)
        return node

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.AST:
        self.generic_visit(node)
        if self._reads_args and node.name:
            node.body.insert(0, ast.Expr(_fill(f"__caught__({node.name})")))
        return node

    def visit_Slice(self, node: ast.Slice) -> ast.AST:
        """The sandbox misses the variables that a lambda captures between the colons."""
        self.generic_visit(node)
        if not any(isinstance(part, ast.Lambda) for part in ast.walk(node)):
            return node
        parts = [part or ast.Constant(None) for part in (node.lower, node.upper, node.step)]
        return ast.Call(_fill("__slice__"), parts, [])

    def visit_Call(self, node: ast.Call) -> ast.AST:
        line = ast.Constant((source.place_of(node) or (0,))[0])
        if site := self._checked.sites.get(node):
            call = node.args[1]
            assert isinstance(call, ast.Call)
            listed: Any = call.keywords[0].value if call.keywords else ast.Dict([], [])
            pairs = zip(listed.keys, listed.values, strict=True)
            given = {k.value: self.visit(v) for k, v in pairs if k.value in site.variables}
            inherited = {name: _fill(f"lambda: {name}") for name in site.variables if site.inherits}
            number = ast.Constant(list(self._checked.sites).index(node))
            arguments = [number, self.visit(call.args[0]), _table(given), _table(inherited)]
            return ast.Call(_fill("__at__"), [line, _fill("__nest__"), *arguments], [])
        callee = node.func.value if isinstance(node.func, ast.Subscript) else node.func
        self.generic_visit(node)
        removes = getattr(callee, "attr", "") in ("pop", "remove") and len(node.args) == 1
        if self._reads_args and removes and not isinstance(node.args[0], ast.Starred):
            node.args[0] = _fill("__key__(_it)", _it=node.args[0])
        if callee not in self._checked.outward.callees:
            return node
        return ast.Call(_fill("__at__"), [line, node.func, *node.args], node.keywords)

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.AST:
        self.generic_visit(node)
        if node not in self._lazy:
            return node
        made = node.elt
        for level, loop in enumerate(reversed(node.generators)):
            once = ast.comprehension(loop.target, _fill("[__item__]"), loop.ifs, 0)
            items = ast.ListComp(made, [once])  # none, or one for this item
            each = "__each__(lambda __item__: _items, _iterable)"
            made = _fill(each, _items=items, _iterable=loop.iter)
            made = _fill("__each__(__iterate__, _made)", _made=made) if level else made
        return made

    def visit_Try(self, node: ast.Try) -> ast.AST:
        tested = [part for h in node.handlers if h.type for part in ast.walk(h.type)]
        imitates = any(map(self._is_imitated, tested))
        self.generic_visit(node)
        if imitates:
            noting = "try: pass\nexcept BaseException as __error__: __note__(__error__); raise"
            (inner,) = source.read(noting).body
            assert isinstance(inner, ast.Try)
            inner.body, node.body = node.body, [inner]
            for handler in node.handlers:
                handler.type = handler.type and _fill("__catching__(_it)", _it=handler.type)
        return node


def _is_instance_method(owner: str, name: str) -> bool:
    module, _, cls = owner.rpartition(".")
    method = getattr(getattr(sys.modules.get(module), cls, None), name, None)
    return type(method).__name__ == "method_descriptor"
