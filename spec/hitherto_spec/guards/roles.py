"""Which of a file's `let`s are macros (spec/guards.md, G38 and G39), from its parse tree."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from enum import Enum, auto

from lark import Token

from hitherto_spec.guards.expressions import FORMULA_RULES, FUNCTIONS
from hitherto_spec.guards.parse_trees import ParseTree, first_token, read_path

_TAKING_FORMULAS = frozenset(FORMULA_RULES) - {"defined", "comparison"}


class _Use(Enum):
    FORMULA = auto()
    TERM = auto()
    PATH = auto()  # it starts a longer one
    DECLARED = auto()  # it starts the name of a `var`


def macro_names(file: ParseTree) -> set[str]:
    lets = [item for item in file.children if item.data == "let"]
    # A name that is not yet defined counts as a formula's, and is then refused as one.
    formulas = {item.children[1] for item in file.children if item.data in ("let", "asked")}
    for _, name, parameters, _, body in (let.children for let in lets):
        if not is_formula(body, formulas, parameters.children if parameters else []):
            formulas.discard(name)
    macros = {let.children[1] for let in lets if let.children[2]}
    undecided = [let for let in lets if let.children[1] not in formulas and not let.children[2]]
    if not undecided:
        return macros
    uses: defaultdict[str, set[_Use]] = defaultdict(set)
    for item in file.children:
        for name, use in _uses(item, is_term=item.children[1] not in formulas):
            if name != item.children[1] or item.data != "let":
                uses[name].add(use)
    for _, name, _, _, body in (let.children for let in reversed(undecided)):
        own = uses[name]
        if _Use.TERM in own or own == {_Use.PATH}:
            macros.add(name)
        if _is_name(body) and own:
            uses[first_token(body)].add(_Use.TERM if name in macros else _Use.FORMULA)
    return macros


def is_formula(body: ParseTree, formulas: Container[str], parameters: Sequence[Token]) -> bool:
    token = first_token(body)
    match body.data:
        case "scalar":
            return token.type == "CONSTANT" and token.lower() in ("true", "false")
        case "looping":
            return token != "sum"
        case "call":
            return token in formulas and token not in FUNCTIONS
        case "variable":
            return len(body.children) == 1 and token in formulas and token not in parameters
    return body.data in FORMULA_RULES


def _is_name(tree: ParseTree) -> bool:
    return tree.data == "variable" and len(tree.children) == 1


def _uses(item: ParseTree, *, is_term: bool) -> Iterator[tuple[str, _Use]]:
    """The names that start the paths of one declaration. In backticks, a name is no `let`'s."""
    if item.data == "var":
        yield read_path(item.children[1].children).partition(".")[0], _Use.DECLARED
        return
    pending: list[tuple[ParseTree, _Use, frozenset[str]]] = [(item, _Use.TERM, frozenset())]
    if item.data == "let":
        *_, parameters, _, body = item.children
        if not parameters and is_term and _is_name(body):
            return  # that name is used as the `let`'s is
        pending = [(body, _Use.TERM, frozenset(parameters.children if parameters else ()))]
    while pending:
        tree, use, hidden = pending.pop()
        if tree.data != "variable":
            pending += _parts(tree, hidden)
        elif (name := tree.children[0]) not in hidden:
            yield name, use if _is_name(tree) else _Use.PATH


def _parts(
    tree: ParseTree, hidden: frozenset[str]
) -> Iterator[tuple[ParseTree, _Use, frozenset[str]]]:
    """Each part of `tree`, with what a name is there, and the names that loops hide there."""
    parts = [part for part in tree.children if part is not None and not isinstance(part, Token)]
    loops = tree.children[7].children if tree.data == "keep" else parts
    for *names, _, over, condition in (loop.children for loop in loops if loop.data == "loop"):
        yield over, _Use.TERM, hidden
        hidden = hidden.union(name for name in names if name is not None)
        if condition is not None:
            yield condition, _Use.FORMULA, hidden
    match tree.data:
        case "asked" | "keep" | "drop":
            formula = tree.children[-1]
        case "conditional":
            formula = parts[1]
        case "looping" if tree.children[0] != "sum":
            formula = parts[0]
        case _:
            formula = None
    for part in parts:
        if part.data not in ("loop", "loops"):
            is_asked = part is formula or tree.data in _TAKING_FORMULAS
            yield part, _Use.FORMULA if is_asked else _Use.TERM, hidden
