"""`compare`: what an edit to a guard file lets through, and what it keeps out."""

from dataclasses import replace
from functools import partial

from hitherto import Guards
from hitherto.guards.plan import Plan
from hitherto_checker.checking.trace import Progress
from hitherto_checker.smt.deadlines import deadline_after
from hitherto_checker.solver import answers, assumptions
from hitherto_checker.solver.answers import DEFAULT_TIMEOUT, Answer, Outcome, Path
from hitherto_checker.solver.assumptions import Caveat
from hitherto_checker.solver.decide import Decision, decide_all
from hitherto_checker.solver.problem import Held, Question, World, names_used, renamed, renamed_keep
from hitherto_checker.solver.scope import Scope, scope_of
from hitherto_spec.errors import GuardError
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Definition, Formula, GuardFile, Keep
from hitherto_spec.text import clip

_DEMOTED = ("vacuous", "unenforced")
_SIDES = ("old", "new")
_LETS_THROUGH = "The new one holds at the witness's last event, and the old one does not"
_NO_REVERSE = "The reverse never happens{}."
_RESULTS = {
    ("unsat", "unsat"): ("equivalent", "They agree at every event{}."),
    ("sat", "unsat"): ("looser", f"{_LETS_THROUGH}. {_NO_REVERSE}"),
    ("sat", "sat"): ("incomparable", f"{_LETS_THROUGH}. The second witness shows the reverse."),
    ("unsat", "sat"): (
        "stricter",
        f"The old one holds at the witness's last event, and the new one does not. {_NO_REVERSE}",
    ),
}


def compare(
    old: Guards | Path,
    new: Guards | Path,
    *,
    enforced: bool = False,
    chat: bool | None = None,
    tools: Path | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    html: Path | None = None,
) -> list[Answer]:
    """Each guard and invariant of `new` against the one of that name in `old`.

    A result is equivalent, stricter, looser, incomparable, vacuous, unknown, added or removed.
    """
    answers.refuse_overwriting(html, [old, new, tools])
    return run_compare(old, new, timeout, lambda *_: None, enforced, chat, tools).finish(html)


def run_compare(
    old: Guards | Path,
    new: Guards | Path,
    timeout: float,
    progress: Progress,
    enforced: bool,
    chat: bool | None,
    tools: Path | None,
) -> Outcome:
    deadline = deadline_after(timeout)
    sources = answers.source_of(old), answers.source_of(new)
    before, after = answers.asked_in(sources[0], old), answers.asked_in(sources[1], new)
    scope = scope_of(sources, chat=chat, tools=tools, files=list(map(answers.file_of, (old, new))))
    pair = _Pair(*sources, scope, enforced)
    shared = [n for n in after if n in before and before[n].keyword == after[n].keyword]
    edited = [n for n in shared if n not in pair.unchanged or before[n].at != after[n].at]
    questions = {(name, side): pair.only(side, name) for name in edited for side in _SIDES}
    until = assumptions.main_deadline(deadline) if enforced else deadline
    found = decide_all([partial(replace, one) for one in questions.values()], until, progress)
    decisions = dict(zip(questions, found, strict=True))
    proved = {key: one for key, one in questions.items() if decisions[key].outcome == "unsat"}
    doubts = assumptions.caveats(list(proved.values()), deadline, progress)
    caveats = dict(zip(proved, doubts, strict=True))
    outcome = Outcome("hitherto compare", warnings=scope.warnings)
    for name in shared:
        more, less = (decisions.get((name, side), Decision("unsat")) for side in ("new", "old"))
        # A witness can end in a decision only if both files would ask it there.
        guard = after[name] if before[name].at == after[name].at else None
        runs = _runs(scope, enforced and name in edited, more, less)
        answer = _answer(name, guard, more, less, runs)
        answer = _with_caveats(answer, [caveats.get((name, side), Caveat()) for side in _SIDES])
        if changed := pair.retyped(name):
            note = f" The files declare {changed} differently; the values of either were tried."
            answer = replace(answer, message=answer.message + note)
        outcome.answers.append(replace(answer, line=after[name].line, chat=bool(scope.chat)))
        outcome.has_finding |= answer.witness is not None or answer.result in _DEMOTED
        asked = {f"old {name}": before[name].at, f"new {name}": after[name].at}
        for side, decision in (("new", more), ("old", less)):
            title = f"{name}: only the {side} one holds"
            outcome.show(title, decision.witness, pair.bodies, asked, pair.world.kept)
    for result, having, side in (("added", after, "new"), ("removed", before, "old")):
        for d in (d for d in having.values() if d.name not in shared):
            message = f"Only the {side} file has this {d.keyword}."
            answer = Answer(name=d.name, result=result, message=message, line=d.line)
            outcome.answers.append(replace(answer, chat=bool(scope.chat)))
            outcome.has_finding = True
    return outcome


class _Pair:
    """Both files as one. Each name is there as "old NAME" and "new NAME", or plain if unchanged."""

    def __init__(self, old: GuardFile, new: GuardFile, scope: Scope, enforced: bool) -> None:
        self._sources = dict(zip(_SIDES, (old, new), strict=True))
        self.unchanged = _unchanged(old, new)
        self.bodies = {n: d.body for n, d in new.definitions.items() if n in self.unchanged}
        kept: dict[str, Keep] = {n: keep for n, keep in new.kept.items() if n in self.unchanged}
        self._held: dict[str, tuple[Held, ...]] = {}
        for side, source in self._sources.items():
            rename = partial(self._name, side)
            for name, d in source.definitions.items():
                self.bodies[f"{side} {name}"] = renamed(d.body, rename)
            kept |= {rename(name): renamed_keep(keep, rename) for name, keep in source.kept.items()}
            held = World.of(source, enforced=enforced).held
            self._held[side] = tuple(Held(rename(name), at) for name, at in held)
        if enforced and not any(self._held.values()):
            raise GuardError("there is no invariant for --enforced", hint="neither file has one")
        self.world = scope.world(replace(_either_world(old, new), kept=kept))

    def _name(self, side: str, name: str) -> str:
        return name if name in self.unchanged else f"{side} {name}"

    def only(self, side: str, name: str) -> Question:
        """Whether this side's definition can hold where the other's does not."""
        both = {one: source.definitions[name] for one, source in self._sources.items()}
        at = both["old"].at if both["old"].at == both["new"].at else None
        passes = {one: _passes(one, d, at) for one, d in both.items()}
        formula = syntax.And((passes.pop(side), syntax.Not(*passes.values())))
        return Question(formula, at, self.bodies, replace(self.world, held=self._held[side]))

    def retyped(self, name: str) -> str:
        """The variables that `name` reads, and that the two files give different types."""
        old, new = self._sources.values()
        read = Plan(Question(syntax.Named(f"new {name}"), None, self.bodies, self.world).as_file())
        differing = [p for p in read.variables if old.variables.get(p) != new.variables.get(p)]
        return clip(", ".join(f"`{path}`" for path in differing))


def _unchanged(old: GuardFile, new: GuardFile) -> set[str]:
    """The definitions and kept names that are written alike, as is all that they rest on."""
    was, now = answers.bodies_of(old), answers.bodies_of(new)
    alike: dict[str, Formula] = {n: syntax.Named(n) for n in now if n in was and was[n] == now[n]}
    alike |= {n: syntax.Defined(syntax.Kept(n)) for n in new.kept if old.kept.get(n) == new.kept[n]}
    return {name for name, use in alike.items() if names_used(use, now, new.kept) <= alike.keys()}


def _passes(side: str, definition: Definition, at: str | None) -> Formula:
    """Where it is not asked, a guard lets nothing through, and an invariant everything."""
    body = syntax.Named(f"{side} {definition.name}")
    if definition.at is None or definition.at == at:
        return body
    here = syntax.On(definition.at)
    return syntax.And((here, body)) if definition.keyword == "guard" else syntax.Implies(here, body)


def _either_world(*sources: GuardFile) -> World:
    """The runs that either file allows, since widening a type may itself let more through."""
    closed = all(source.lifelines for source in sources)
    lifelines = dict.fromkeys(name for source in sources for name in source.lifelines if closed)
    read = [(source, Plan(source).variables) for source in sources]
    types = {
        path: tuple(dict.fromkeys(s.variables[path] for s in sources if path in s.variables))
        for source in sources
        for path in source.variables
        if all(path in other.variables or path not in paths for other, paths in read)
    }
    return World(tuple(lifelines), types, sources)


def _runs(scope: Scope, enforced: bool, more: Decision, less: Decision) -> str:
    """The runs that the answer's proofs are about, as the end of a sentence."""
    sides = [side for side, d in (("new", more), ("old", less)) if d.outcome == "unsat"]
    whose = "both files'" if sides[1:] else f"the {''.join(sides)} file's"
    runs = scope.noun_where(*[f"{whose} invariants have held"] * enforced)
    if sides[1:]:
        return f", in every {runs}"
    return f", in any {runs}" if scope.chat or enforced else ""


def _answer(
    name: str, guard: Definition | None, more: Decision, less: Decision, runs: str
) -> Answer:
    found = [answers.as_decision(d.witness, guard) for d in (more, less) if d.witness is not None]
    witness, second, *_ = (*found, None, None)
    if (more.outcome, less.outcome) in _RESULTS:
        result, wording = _RESULTS[more.outcome, less.outcome]
        message = wording.format(runs)
        return Answer(
            name=name, result=result, message=message, witness=witness, second_witness=second
        )
    facts = {"sat": "Yes, at the witness's last event.", "unsat": f"Never{runs}."}
    message = " ".join(
        f"Does only the {side} one ever hold? {facts.get(d.outcome) or answers.undecided(d)}"
        for side, d in (("new", more), ("old", less))
    )
    bound = min(d.bound for d in (more, less) if d.outcome == "unknown")
    return Answer(name=name, result="unknown", message=message, witness=witness, bound=bound)


def _with_caveats(answer: Answer, caveats: list[Caveat]) -> Answer:
    """The second witness keeps its one meaning here, so a caveat's is not shown."""
    text = "".join(dict.fromkeys(one.text for one in caveats))
    demotions = (one.demotion for one in caveats if answer.result == "equivalent")
    result = next(filter(None, demotions), answer.result)
    return replace(answer, result=result, message=answer.message + text)
