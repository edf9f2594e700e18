"""What an agent's calls are held to, and the checks that a user's options fit the guards."""

import functools
import logging
from collections import deque
from collections.abc import Iterable, Mapping

from hitherto.guards.compiled import Compiled
from hitherto.guards.compiler import Step
from hitherto.guards.conversation.names import tools_named, typo_of
from hitherto_spec import chat
from hitherto_spec.errors import GuardError
from hitherto_spec.guards import syntax
from hitherto_spec.guards.declarations import check_lifeline
from hitherto_spec.guards.printer import show_formula, show_type
from hitherto_spec.text import did_you_mean

_log = logging.getLogger("hitherto")


class _Steps(dict[str, Step]):
    """Each lifeline's step function, compiled when it is first needed."""

    def __init__(self, compiled: Compiled) -> None:
        self._compiled = compiled

    def __missing__(self, lifeline: str) -> Step:
        return self.setdefault(lifeline, self._compiled.program(lifeline).step)


class Policy:
    """The invariants, and for some tools a named guard."""

    def __init__(
        self,
        compiled: Compiled,
        lifeline: str = chat.ASSISTANT,
        guarded: Mapping[str, str] | None = None,
        tool_lifeline: str = chat.TOOL,
    ) -> None:
        self.compiled = compiled
        self.steps = _Steps(compiled)
        self.lifeline = lifeline
        self.guarded = dict(guarded or {})
        self.tool_lifeline = tool_lifeline
        self._rules: dict[tuple[str, ...], tuple[str, ...]] = {}

    @classmethod
    def checked(
        cls, compiled: Compiled, lifeline: str | None, guarded: Mapping[str, str] | None
    ) -> "Policy":
        """From a user's options. Raises GuardError if they do not fit the guards."""
        if not all(isinstance(name, str) for pair in (guarded or {}).items() for name in pair):
            raise TypeError('`guarded` maps names to names, as in {"refund": "may_refund"}')
        policy = cls(compiled, chat.ASSISTANT if lifeline is None else lifeline, guarded)
        for name in (chat.USER, policy.lifeline, chat.TOOL):
            require_lifeline(compiled, name)
        if policy.lifeline in (chat.USER, chat.TOOL):
            raise GuardError(f"`{policy.lifeline}` cannot be an agent's lifeline")
        for name in policy.guarded.values():
            require_guard(compiled, name, policy.lifeline)
        require_checks(compiled, lifeline, bool(policy.guarded))
        return policy

    def rules(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """Those guards, and the definitions that they use. For none, the arguments' types."""
        if names not in self._rules:
            source = self.compiled.plan.source
            lines = [
                f"{name}: {show_formula(source.definitions[name].body, source)}"
                for name in _with_those_used(names, source)
            ]
            self._rules[names] = tuple(lines) or tuple(
                f"var {path}: {show_type(declared)}"
                for path, declared in source.variables.items()
                if path.partition(".")[0] == "args"
            )
        return self._rules[names]

    def check_tools(self, tools: Iterable[str], owner: str) -> None:
        """A misspelt name, in `guarded` or in the guards, would leave the real tool unguarded."""
        names = set(tools)
        if name := min(self.guarded.keys() - names, default=None):
            message = f"`guarded` names `{name}`, and the {owner} has no such tool"
            raise GuardError(message, hint=did_you_mean(name, names))
        # A label may be another agent's tool, so only a near miss is suspect.
        labels = tools_named(self.compiled.plan)
        for label in sorted(labels - names):
            others = names - labels - self.guarded.keys()
            if meant := did_you_mean(label, {*others, *filter(None, [typo_of(label, names)])}):
                _log.warning(
                    "the guards name `%s`, and the %s has no such tool; %s", label, owner, meant
                )

    @functools.cached_property
    def quoted(self) -> frozenset[str]:
        """The lifelines A of each `@A(f)` that is evaluated where A's latest event may be unknown.

        The agent always knows that of the tools, but not the user's receive of its last reply.
        """
        parts = self.compiled.plan.parts
        return frozenset(
            formula.lifeline
            for reader in (chat.USER, self.tool_lifeline, self.lifeline)
            for part in self.compiled.program(reader).slots
            if isinstance(formula := parts[part].formula, syntax.At) and formula.lifeline != reader
            if reader != self.lifeline or formula.lifeline == chat.USER
        )

    def is_agent(self, name: str) -> bool:
        """Whether the guards know an agent by this name."""
        plan = self.compiled.plan
        named = name == self.lifeline or name in plan.lifelines or plan.role(name) is not None
        return named and name not in (chat.USER, self.tool_lifeline)


def _with_those_used(names: Iterable[str], source: syntax.GuardFile) -> list[str]:
    found: dict[str, None] = {}
    pending: deque[syntax.Formula] = deque(map(syntax.Named, names))
    while pending:
        if not isinstance(formula := pending.popleft(), syntax.Named):
            pending += syntax.operands(formula)
        elif formula.name not in found:
            found[formula.name] = None
            pending.append(source.definitions[formula.name].body)
    return list(found)


def require_lifeline(compiled: Compiled, name: str, mend: str = "") -> None:
    """`mend` is a hint, with {} for the lifeline that was probably meant."""
    check_lifeline(compiled.plan.lifelines, name)
    if meant := compiled.plan.mistaken_for(name):
        message = f"the guards name `{meant}`, and `{name}` is another lifeline"
        raise GuardError(message, hint=mend.format(meant))


def require_guard(compiled: Compiled, name: str, lifeline: str) -> None:
    if name not in compiled.program(lifeline).verdicts:
        raise compiled.cannot_ask(name, lifeline)


def require_checks(compiled: Compiled, lifeline: str | None, guarded: bool) -> None:
    """Refuses a caller whose calls nothing would check, unless it is there for others to watch."""
    plan, name = compiled.plan, chat.ASSISTANT if lifeline is None else lifeline
    if guarded or compiled.program(name).invariants:
        return
    tested = {part.formula.lifeline for part in plan.parts if isinstance(part.formula, syntax.On)}
    if lifeline is not None and lifeline in {*plan.watched, *tested, *plan.lifelines}:
        return
    hint = 'add one, or give `guarded={"TOOL": "GUARD"}`, or the agent\'s `lifeline=`'
    if others := sorted({one.at for one in plan.asked.values() if one.at} - {name}):
        hint += f" (the guards are asked at {', '.join(others)})"
    if lifeline is not None:
        hint += "; if it is only to be watched, declare it in the file's `lifelines`"
    raise GuardError(f"no invariant is asked at {name}, so no call would be checked", hint=hint)
