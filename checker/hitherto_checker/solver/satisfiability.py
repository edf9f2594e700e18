"""`sat` and `valid`."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from hitherto import Guards
from hitherto_checker.checking.trace import Progress
from hitherto_checker.smt.deadlines import deadline_after
from hitherto_checker.solver import answers, assumptions
from hitherto_checker.solver.actions import Action, actions_of
from hitherto_checker.solver.answers import DEFAULT_TIMEOUT, Answer, Outcome, Path
from hitherto_checker.solver.assumptions import Caveat, listed
from hitherto_checker.solver.decide import Decision, decide_all
from hitherto_checker.solver.problem import Question, World
from hitherto_checker.solver.scope import Scope, scope_of
from hitherto_spec.chat import ASSISTANT
from hitherto_spec.errors import GuardError
from hitherto_spec.guards import syntax, walking
from hitherto_spec.guards.declarations import check_lifeline
from hitherto_spec.guards.parser import parse_formula
from hitherto_spec.guards.syntax import Definition, Formula, GuardFile

_FORMULA = "-e"  # its name among the definitions, where a file's own "formula" cannot meet it
_WORDING = {
    ("sat", "sat"): ("sat", "It holds at the witness's last event."),
    ("sat", "unsat"): ("unsat", "It holds at no event{}, in any {}."),
    ("valid", "sat"): ("invalid", "It fails at the witness's last event."),
    ("valid", "unsat"): ("valid", "It holds at every event{}, in every {}."),
}
_FINDINGS = ("unsat", "invalid", "vacuous", "unenforced", "never-allowed")


def sat(
    guards: Guards | Path | None = None,
    *,
    formula: str | None = None,
    at: str | None = None,
    enforced: bool = False,
    chat: bool | None = None,
    tools: Path | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    html: Path | None = None,
) -> list[Answer]:
    """Whether `formula`, or else each guard and invariant, can ever hold: sat, unsat or unknown.

    An invariant's answer has its `actions`: allowed, never-allowed, banned or unknown.
    """
    answers.refuse_overwriting(html, [guards, tools])
    asked = ask("sat", guards, formula, at, timeout, lambda *_: None, enforced, chat, tools)
    return asked.finish(html)


def valid(
    guards: Guards | Path | None = None,
    *,
    formula: str | None = None,
    at: str | None = None,
    enforced: bool = False,
    chat: bool | None = None,
    tools: Path | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    html: Path | None = None,
) -> list[Answer]:
    """Whether `formula`, or else each guard and invariant, always holds.

    A result is valid, invalid, vacuous, unenforced or unknown.
    """
    answers.refuse_overwriting(html, [guards, tools])
    asked = ask("valid", guards, formula, at, timeout, lambda *_: None, enforced, chat, tools)
    return asked.finish(html)


def ask(
    verb: str,
    guards: Guards | Path | None,
    formula: str | None,
    at: str | None,
    timeout: float,
    progress: Progress,
    enforced: bool,
    chat: bool | None,
    tools: Path | None,
) -> Outcome:
    deadline = deadline_after(timeout)
    if guards is None and formula is None:
        raise GuardError("there is nothing to ask about", hint="give a guard file, or a formula")
    source = GuardFile() if guards is None else answers.source_of(guards)
    file = answers.file_of(guards)
    if at is not None:
        check_lifeline(source.lifelines, at)
    if enforced and not World.of(source, enforced=True).held:
        hint = "it assumes a file's invariants; write a guard as `invariant NAME: ACTION -> GUARD`"
        raise GuardError("there is no invariant for --enforced", hint=hint, file=file)
    if formula is None:
        every = answers.asked_in(source, guards).items()
        asked = {name: replace(d, at=d.at or at) for name, d in every if d.is_asked_on(at or d.at)}
        if not asked:
            raise GuardError(f"no guard or invariant is asked at {at}")
        scope = scope_of([source], chat=chat, tools=tools, at=at, files=[file])
    else:
        body = parse_formula(formula, "-e", source)
        asked = {_FORMULA: Definition("invariant", "formula", body, at or _keeper(body, source))}
        parts = [source, replace(source, definitions={**source.definitions, **asked})]
        scope = scope_of(parts, chat=chat, tools=tools, at=at, files=[file, "-e"])
    inquiry = _Inquiry(verb, source, asked, scope, enforced)
    if verb == "sat" and formula is None:
        inquiry.add_actions(at)
    return inquiry.outcome(deadline, progress)


def _keeper(formula: Formula, source: GuardFile) -> str | None:
    """The lifeline whose kept names it reads, if there is one. Elsewhere they are undefined."""
    here = [node for node, at in walking.placed(source, [(formula, "")]) if at == ""]
    read = (source.kept[node.name] for node in here if isinstance(node, syntax.Kept | syntax.Old))
    keepers = {keep.at for keep in read} - {None}
    return keepers.pop() if len(keepers) == 1 else None


def _worded(caveat: Caveat) -> str:
    return caveat.text + " The witness gets round it with no call denied." * bool(caveat.witness)


class _Inquiry:
    def __init__(
        self,
        verb: str,
        source: GuardFile,
        asked: Mapping[str, Definition],
        scope: Scope,
        enforced: bool,
    ) -> None:
        self._verb, self._source, self._asked, self._scope = verb, source, asked, scope
        self._bodies = answers.bodies_of(source) | {key: d.body for key, d in asked.items()}
        self._world = scope.world(World.of(source, enforced=enforced))
        self._actions: list[Action] = []
        self._outcome = Outcome(f"hitherto {verb}", warnings=scope.warnings)
        self._answer = partial(Answer, chat=scope.chat is not None)

    def add_actions(self, at: str | None) -> None:
        found = actions_of(self._source, self._scope)
        self._actions = [
            replace(a, at=a.at or at) for a in found if at is None or a.at in (None, at)
        ]

    def outcome(self, deadline: float, progress: Progress) -> Outcome:
        """An allowed action is the better witness of its invariants, so those are asked last."""

        def decided(questions: Mapping[object, Question], until: float) -> dict[object, Decision]:
            found = decide_all([partial(replace, q) for q in questions.values()], until, progress)
            return dict(zip(questions, found, strict=True))

        constraining = {name for action in self._actions for name in action.invariants}
        first: dict[object, Question] = {
            key: self._question(key) for key in self._asked if key not in constraining
        }
        first |= {a: self._allowing(a) for a in self._actions if a.banned_by is None}
        has_sequel = self._actions or self._world.held
        decisions = decided(first, assumptions.main_deadline(deadline) if has_sequel else deadline)
        allowed = [a for a in self._actions if a in decisions and decisions[a].witness]
        decisions |= {name: decisions[a] for a in reversed(allowed) for name in a.invariants}
        rest: dict[object, Question] = {
            key: self._question(key) for key in self._asked if key not in decisions
        }
        decisions |= decided(rest, assumptions.main_deadline(deadline))
        proved = {k: self._question(k) for k in self._asked if decisions[k].outcome == "unsat"}
        found = assumptions.caveats(list(proved.values()), deadline, progress)
        caveats = dict(zip(proved, found, strict=True))
        actions = {a: self._of_action(a, decisions.get(a), deadline) for a in self._actions}
        for key in self._asked:
            own = [answer for action, answer in actions.items() if key in action.invariants]
            answer = self._of_definition(key, decisions[key], caveats.get(key, Caveat()), own)
            self._outcome.answers.append(answer)
        self._outcome.has_finding = any(one.result in _FINDINGS for one in self._outcome.listed())
        return self._outcome

    def _question(self, key: str) -> Question:
        formula: Formula = syntax.Named(key)
        world = self._world
        if self._verb == "valid":  # an invariant would follow from itself
            formula = syntax.Not(formula)
            world = replace(world, held=tuple(one for one in world.held if one.name != key))
        return Question(formula, self._asked[key].at, self._bodies, world)

    def _allowing(self, action: Action) -> Question:
        world = self._scope.world(World.of(self._source, enforced=True))
        return Question(action.formula, action.at, self._bodies, world)

    def _of_definition(
        self, key: str, decision: Decision, caveat: Caveat, actions: Sequence[Answer]
    ) -> Answer:
        d, held = self._asked[key], self._question(key).world.held
        answer = partial(
            self._answer, name=d.name, actions=actions, line=None if key == _FORMULA else d.line
        )
        if decision.outcome == "unknown":
            message = answers.undecided(decision)
            return answer(result="unknown", message=message, bound=decision.bound)
        result, message = _WORDING[self._verb, decision.outcome]
        others = "other " * (len(held) < len(self._world.held))
        runs = self._scope.noun_where(*[f"the {others}invariants have held"] * bool(held))
        message = message.format(f" of {d.at}" if d.at else "", runs) + _worded(caveat)
        if result == "valid":
            result = caveat.demotion or result
        witness = answers.as_decision(decision.witness, d)
        if shared := [one.name for one in actions if witness and one.witness is witness]:
            message = f"It holds where {listed(shared[:1])} is allowed."
        else:
            shown = key if d.name in self._source.definitions else d.name
            bodies = self._bodies | {shown: self._bodies[key]}
            for lines in (decision.witness, caveat.witness):
                self._outcome.show(d.name, lines, bodies, {shown: d.at}, self._source.kept)
        if witness and self._scope.chat and d.at is None and witness[-1]["lifeline"] != ASSISTANT:
            message += f" That is on {witness[-1]['lifeline']}; --at {ASSISTANT} leaves those out."
        if never := [one.name for one in actions if one.result == "never-allowed"]:
            message += f" But {listed(never)} {'are' if never[1:] else 'is'} never allowed."
        return answer(
            result=result, message=message, witness=witness, second_witness=caveat.witness
        )

    def _of_action(self, action: Action, decision: Decision | None, deadline: float) -> Answer:
        answer = partial(self._answer, name=action.name, line=action.line)
        where = f" at {action.at}" if action.at not in (None, ASSISTANT) else ""
        if decision is None:
            assert action.banned_by is not None
            message = f"{listed([action.banned_by])} bars it by name{where}."
            return answer(result="banned", message=message)
        if decision.outcome == "unknown":
            message = answers.undecided(decision)
            return answer(result="unknown", message=message, bound=decision.bound)
        asked = {name: self._source.definitions[name].at for name in action.invariants}
        if decision.outcome == "sat":
            self._outcome.show(
                action.name, decision.witness, self._bodies, asked, self._source.kept
            )
            message = f"It is the witness's last event{where}, and all the invariants have held."
            return answer(result="allowed", message=message, witness=decision.witness)

        def halfway() -> float:  # another action may need the same
            return (time.monotonic() + deadline) / 2

        rules = assumptions.needed(self._allowing(action), action.invariants, halfway())
        held = [f"{listed(rules)} {'have' if rules[1:] else 'has'} held"] if rules else []
        message = f"It happens{where} in no {self._scope.noun_where(*held)}."
        caveat = Caveat()
        if self._scope.chat is not None:
            (caveat,) = assumptions.caveats([self._allowing(action)], halfway(), lambda *_: None)
        self._outcome.show(action.name, caveat.witness, self._bodies, asked, self._source.kept)
        message += _worded(caveat)
        return answer(result="never-allowed", message=message, second_witness=caveat.witness)
