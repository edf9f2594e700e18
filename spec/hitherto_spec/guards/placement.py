"""Where a loop's variable, a kept name and a table may stand (spec/guards.md, G46, G48, G51)."""

from collections.abc import Collection, Mapping

from hitherto_spec.errors import GuardError
from hitherto_spec.guards import syntax
from hitherto_spec.guards.printer import show_duration, show_formula, show_lifeline, show_term
from hitherto_spec.guards.syntax import Formula, Keep, Node, Term
from hitherto_spec.guards.walking import placed, walk
from hitherto_spec.text import counted


def check_reach(node: Node, looped: Collection[str]) -> None:
    """Refuse an operator in `node` that would take one of the `looped` names to another event."""
    for part in walk(node, below=_still_free):
        if not isinstance(part, syntax.Temporal | syntax.At):
            continue
        if names := sorted(syntax.free_names(part).intersection(looped)):
            word = syntax.operator_of(part).word.removesuffix("_within")
            if isinstance(part, syntax.At):
                word = f"@{show_lifeline(part.lifeline)}(...)"
            message = f"`{word}` stands between a loop and its variable `{names[0]}`"
            raise GuardError(message, hint=_keep_that_says(part, names[0]))


def _still_free(node: Node) -> tuple[Node, ...]:
    is_closed = isinstance(node, syntax.Call) and not syntax.free_names(node)
    return (
        () if is_closed or isinstance(node, syntax.Temporal | syntax.At) else syntax.children(node)
    )


def _keep_that_says(node: syntax.Temporal | syntax.At, name: str) -> str:
    """Exact for `once` of an equation, alone or in a conjunction. Otherwise a pattern."""
    within = f" within {show_duration(node.seconds)}" if isinstance(node, syntax.Windowed) else ""
    found = _equation(syntax.operands(node)[-1])
    if found and isinstance(node, syntax.Once | syntax.OnceWithin):
        key, sought, rest = found
        when = f" when {show_formula(rest)}" if rest != syntax.TRUE else ""
        line = f"keep met[{show_term(key)}]{within} = true{when}"
        return f"remember the values: write `{line}` above, and `{show_term(sought)} in met` here"
    if isinstance(node, syntax.At):
        at = show_lifeline(node.lifeline)
        return (
            f"read the value itself, as in `@{at}.variable == {name}`; or write "
            f"`keep met[KEY] at {at} = true when CONDITION` above, and `{name} in @{at}.met` here"
        )
    return (
        f"remember the values: write `keep met[KEY]{within} = true when CONDITION` above, with "
        f"`drop met[KEY] when CONDITION` if they lapse, and `{name} in met` here"
    )


def _equation(formula: Formula) -> tuple[Term, Term, Formula] | None:
    """`formula` as `key == sought and rest`, where only `sought` uses loop variables."""
    parts = formula.parts if isinstance(formula, syntax.And) else (formula,)
    rest = [part for part in parts if not syntax.free_names(part)]
    match [part for part in parts if syntax.free_names(part)]:
        case [syntax.Compare("==", left, right)]:
            key, sought = (right, left) if syntax.free_names(left) else (left, right)
            if not syntax.free_names(key) and all(
                isinstance(part, syntax.Bound | syntax.Index | syntax.Literal | syntax.ListOf)
                for part in walk(sought)
            ):
                joined = syntax.chain(syntax.And, rest) if len(rest) > 1 else None
                return key, sought, next(iter(rest), syntax.TRUE) if joined is None else joined
    return None


def table_in(node: Node, kept: Mapping[str, Keep]) -> Keep | None:
    """The table that `node` stands for, if it is one."""
    while isinstance(node, syntax.TermCall):
        node = node.body
    if isinstance(node, syntax.KeptTerm) and kept[node.name].is_table:
        return kept[node.name]
    return None


def check_value(node: Node, kept: Mapping[str, Keep]) -> None:
    if table := table_in(node, kept):
        name = table.name
        hint = f"write `{name}[key]`, `key in {name}`, `len({name})` or `for key in {name}`"
        raise GuardError(f"`{name}` is a table, which is not a value", hint=hint)


def check_tables(node: Node, kept: Mapping[str, Keep]) -> None:
    """Refuse a table right under `node`, unless it is indexed, looped over, counted or searched."""
    others = syntax.children(node)
    match node:
        case syntax.Index(whole, key) | syntax.Compare("in" | "not in", key, whole):
            _check_key(key, table_in(whole, kept))
            others = (key,)
        case syntax.Length() | syntax.TermCall() | syntax.All() | syntax.Any_() | syntax.Sum():
            others = others[1:]
    for other in others:
        check_value(other, kept)


def _check_key(key: Term, table: Keep | None) -> None:
    """A key of the wrong length is never present, so a limit on its total would always pass."""
    if table is None:
        return
    while isinstance(key, syntax.TermCall):
        key = key.body
    wanted = len(table.writes[0].keys)
    match key:
        case syntax.ListOf(items):
            given = len(items)
        case syntax.Literal(value) if wanted > 1:
            given = len(value) if isinstance(value, list) else 1
        case syntax.Variable() | syntax.Label() | syntax.Remote() | syntax.Index():
            given = wanted if syntax.free_names(key) else 1
        case _:
            return
    if given != wanted:
        message = f"`{table.name}` has {counted(wanted, 'key')}, and is read with {given}"
        raise GuardError(message, hint="give the same keys as its `keep` does, with commas between")


def check_owners(formula: Formula, at: str, guards: syntax.GuardFile) -> None:
    """Refuse a kept name that is read where it never has a value: `not (k in t)` would pass."""
    for node, lifeline in placed(guards, [(formula, at)]):
        if isinstance(node, syntax.Kept | syntax.Old | syntax.RemoteKept):
            reader = node.lifeline if isinstance(node, syntax.RemoteKept) else lifeline
            owner = guards.kept[node.name].at
            if owner is not None and reader not in (None, owner):
                raise GuardError(
                    f"`{node.name}` is kept at {owner}, so it has no value at {reader}",
                    hint=f"write `@{show_lifeline(owner)}.{node.name}`",
                )
