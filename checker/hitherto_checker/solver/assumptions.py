"""What a proof that assumes invariants rests on (Q17).

It may rest on too much: on invariants that leave no run, or that enforcement cannot make hold.
"""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

from hitherto_checker.checking.trace import Progress
from hitherto_checker.solver.actions import binds_only_calls
from hitherto_checker.solver.decide import Decision, decide, decide_all
from hitherto_checker.solver.problem import Held, Question
from hitherto_checker.solver.witness import Lines, broken
from hitherto_spec import chat
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Definition, GuardFile
from hitherto_spec.text import clip

_MAIN_SHARE = 0.8  # of the time, so that some is left to look into the proofs
_AT_CALLS = " at calls"  # after the name of an invariant that is assumed only there
_IS_A_CALL = syntax.Compare("not in", syntax.Label(), syntax.Literal(["", chat.REPLY_LABEL]))


@dataclass(frozen=True)
class Caveat:
    text: str = ""  # sentences, each after a space
    is_vacuous: bool = False
    witness: Lines | None = None  # that every call passes, and that the proof does not cover

    @property
    def demotion(self) -> str | None:
        """The result that takes the place of a good one."""
        return "vacuous" if self.is_vacuous else "unenforced" if self.witness else None


def main_deadline(deadline: float) -> float:
    now = time.monotonic()
    return now + (deadline - now) * _MAIN_SHARE


def caveats(proved: Sequence[Question], deadline: float, progress: Progress) -> list[Caveat]:
    """One for each of these questions, which are unsat."""
    follow_ups: dict[object, Question] = {}
    for n, question in enumerate(proved):
        for at in _places(question):
            any_event = replace(question, formula=syntax.TRUE, at=at, polish=False)
            follow_ups[question.world.held, at] = any_event
        if _undeniable(question):
            follow_ups[n] = by_denial(question)
    found = decide_all([partial(replace, one) for one in follow_ups.values()], deadline, progress)
    decisions = dict(zip(follow_ups, found, strict=True))
    return [
        _caveat(one, {at: decisions[one.world.held, at] for at in _places(one)}, decisions.get(n))
        for n, one in enumerate(proved)
    ]


def _places(question: Question) -> list[str | None]:
    held = question.world.held
    return list(dict.fromkeys([question.at, *(one.at for one in held)])) if held else []


def _undeniable(question: Question) -> list[str]:
    """The assumed invariants that may be false at an event of a conversation that is no call."""
    if question.world.chat is None:
        return []
    lets = {name: Definition("let", name, body) for name, body in question.bodies.items()}
    file = GuardFile(definitions=lets)
    rules = (replace(lets[name], at=at) for name, at in question.world.held)
    return [rule.name for rule in rules if not binds_only_calls(rule, file)]


def by_denial(question: Question) -> Question:
    """The same, but of a conversation it assumes only that the invariants have held at calls."""
    undeniable, bodies, held = _undeniable(question), dict(question.bodies), []
    for one in question.world.held:
        if one.name not in undeniable:
            held.append(one)
        elif one.at in (None, chat.ASSISTANT):
            bodies[one.name + _AT_CALLS] = syntax.Implies(_IS_A_CALL, syntax.Named(one.name))
            held.append(Held(one.name + _AT_CALLS, chat.ASSISTANT))
    return replace(question, bodies=bodies, world=replace(question.world, held=tuple(held)))


def _caveat(
    question: Question, events: dict[str | None, Decision], denied: Decision | None
) -> Caveat:
    text = ""
    for at, decision in events.items():
        where = f" of {clip(at)}" if at else ""
        if decision.outcome == "unsat":
            return Caveat(f" That is vacuous: they can hold at no event{where}.", is_vacuous=True)
        if decision.outcome == "unknown":
            text = f" That may be vacuous: no event{where} was found at which they hold."
    if question.world.held and question.world.chat is None:
        return Caveat(f"{text} A monitor reports a broken invariant, and does not prevent it.")
    if denied is None or denied.outcome == "unsat":
        return Caveat(text)
    text += (
        " Enforcement may not ensure this: it denies only calls, and "
        f"{listed(_undeniable(question), 'or')} may be false at another event."
    )
    # `_IS_A_CALL` misses the calls of a tool that is named like a reply.
    tools = (line.get("set", {}).get("tool") for line in denied.witness or ())
    if denied.witness is None or chat.REPLY_LABEL in tools:
        return Caveat(text)
    return Caveat(text, witness=denied.witness)


def needed(question: Question, likely: Collection[str], deadline: float) -> list[str]:
    """Of the assumptions of a question that is unsat, fewer under which it still is.

    It starts with none, and adds one that each witness breaks, a `likely` one if it can. So the
    questions stay small. Given time, none of the result can go.
    """

    def under(fewer: Collection[Held], tries_left: int) -> Decision:
        held = tuple(one for one in question.world.held if one in fewer)
        asked = replace(question, world=replace(question.world, held=held), polish=False)
        now = time.monotonic()
        return decide(asked, now + (deadline - now) / tries_left) if now < deadline else Decision()

    chosen: list[Held] = []
    while (decision := under(chosen, 2)).outcome != "unsat":
        more = broken(question, decision.witness) if decision.witness else []
        if not (more := [one for one in more if one not in chosen]):
            chosen = list(question.world.held)
            break
        chosen.append(min(more, key=lambda one: one.name not in likely))
    for left, one in zip(range(len(chosen), 0, -1), tuple(chosen), strict=True):
        if under(fewer := [other for other in chosen if other != one], left).outcome == "unsat":
            chosen = fewer
    return [one.name.removesuffix(_AT_CALLS) for one in question.world.held if one in chosen]


def listed(names: Sequence[str], word: str = "and") -> str:
    *first, last = (f"`{clip(name)}`" for name in names)
    return f"{', '.join(first)} {word} {last}" if first else last
