"""Names in the guards that no event of a conversation will have.

A comparison with such a name is false for ever, so under `not`, or before `->`, a misspelling
switches its rule off. The lifelines and variables of a conversation are fixed, so those are surely
mistakes. A tool or an argument may be one that is not known here, so only a near miss is.
"""

import difflib
from collections.abc import Collection, Iterable, Iterator

from hitherto.guards.plan import Plan
from hitherto.guards.typos import is_typo
from hitherto_spec import chat
from hitherto_spec.errors import GuardError
from hitherto_spec.guards import syntax
from hitherto_spec.text import clip, did_you_mean

LIFELINES = (chat.USER, chat.ASSISTANT, chat.TOOL)
VARIABLES = ("text", "context", *chat.answer_values("", {}, None))
NO_TOOL = ("", chat.USER_LABEL, chat.REPLY_LABEL)


def compared_labels(formulas: Iterable[syntax.Formula], *, remote: bool) -> Iterator[str]:
    """The strings that these compare `event` or `tool` with; with `remote`, also after `@`."""
    for formula in formulas:
        if not isinstance(formula, syntax.Compare):
            continue
        for one, other in ((formula.left, formula.right), (formula.right, formula.left)):
            term = one.term if remote and isinstance(one, syntax.Remote) else one
            is_label = isinstance(term, syntax.Label) or term == syntax.Variable("tool")
            is_part = formula.operator in ("in", "not in") and one is formula.right
            if is_label and not is_part and isinstance(other, syntax.Literal):
                values = other.value if isinstance(other.value, list) else [other.value]
                yield from (value for value in values if isinstance(value, str))


def tools_named(plan: Plan) -> set[str]:
    return set(compared_labels((part.formula for part in plan.parts), remote=True)) - {*NO_TOOL}


def mistakes(
    plan: Plan, tools: Collection[str], parameters: Collection[str]
) -> Iterator[GuardError]:
    """For a conversation that has only `Assistant`, these tools, and their `parameters`."""
    others = {d.at for d in plan.asked.values() if d.keyword == "invariant"} | plan.watched.keys()
    others = (others | {keep.at for keep in plan.source.kept.values()}) - {None, *LIFELINES}
    for name in sorted(filter(None, others - plan.lifelines.keys())):
        yield GuardError(
            f"the guards name the lifeline `{clip(name)}`, which has no event here",
            hint="calls are at Assistant, and answers at Tool; if the file also serves another "
            "system, declare all its `lifelines`",
        )
    if not (others or plan.lifelines.keys() - {*LIFELINES}):
        for name in sorted({path.partition(".")[0] for path in plan.variables} - {*VARIABLES}):
            usual = did_you_mean(name, ["event", *VARIABLES])
            hint = f"did you mean `args.{name}`?" if name in parameters else usual
            yield GuardError(
                f"the guards read `{clip(name)}`, which no call or answer sets",
                hint=hint or f"the variables are {', '.join(VARIABLES)}",
            )
    named = tools_named(plan)
    for name in sorted(named - {*tools}):
        if meant := near(name, {*tools} - named) or typo_of(name, tools):
            yield GuardError(
                f"the guards name `{clip(name)}`, and the engine has no such tool",
                hint=f"did you mean `{meant}`? If not, add it to `tools=`",
            )
    keys = {path.split(".")[1] for path in plan.variables if path.startswith("args.")}
    for name in sorted(keys - {*parameters}):
        if meant := near(name, parameters):
            yield GuardError(
                f"the guards read `args.{clip(name)}`, and no tool has that parameter",
                hint=f'did you mean `args.{meant}`? If not, write `args["{clip(name)}"]`',
            )


def typo_of(name: str, names: Iterable[str]) -> str | None:
    """Counts even if the guards have both: a budget names its tool twice, and one may slip."""
    return min((other for other in names if is_typo(name, other)), default=None)


def near(name: str, names: Collection[str]) -> str | None:
    return next(iter(difflib.get_close_matches(name, sorted(names), n=1, cutoff=0.8)), None)
