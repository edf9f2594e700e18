"""How often each invariant was triggered: had something to require, and so could have failed.

`a -> b` is triggered where `a` holds and `b` is triggered, and `a and b` where either side is.
Any other formula is triggered wherever it is asked. So what is not triggered is true.

Events with the same truths are counted together. A part's truths at all those distinct rows are
the bytes of one integer, so that a connective is one operation, however long the trace.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import reduce
from itertools import compress
from operator import attrgetter, or_

from hitherto.guards.compiler import Program
from hitherto.guards.plan import Plan
from hitherto_checker.checking.evaluation import Evaluation
from hitherto_spec.guards import syntax


def times_triggered(evaluation: Evaluation) -> Counter[str]:
    compiled, plan = evaluation.compiled, evaluation.compiled.plan
    lifelines = map(attrgetter("lifeline"), evaluation.trace.lanes)
    rows: defaultdict[str | None, Counter[bytes]] = defaultdict(Counter)
    programs: dict[str | None, Program] = {}
    for (lifeline, row), count in Counter(zip(lifelines, evaluation.truths, strict=True)).items():
        role = plan.role(lifeline)
        programs[role] = compiled.program(lifeline)
        rows[role][row] += count
    times: Counter[str] = Counter()
    for role, program in programs.items():
        times.update(dict(_in_role(plan, program, rows[role])))
    return times


def _in_role(plan: Plan, program: Program, rows: Counter[bytes]) -> Iterator[tuple[str, int]]:
    table, everywhere = b"".join(rows), int.from_bytes(b"\1" * len(rows))
    triggered: dict[int, int] = {}
    for part in sorted(program.slots):  # operands come first
        formula, operands = plan.parts[part]
        if isinstance(formula, syntax.Implies):
            left = table[program.slots[operands[0]] :: len(program.slots)]
            triggered[part] = int.from_bytes(left) & triggered[operands[1]]
        elif isinstance(formula, syntax.And):
            triggered[part] = reduce(or_, (triggered[operand] for operand in operands))
        else:
            triggered[part] = everywhere
    for name in program.invariants:
        yield name, sum(compress(rows.values(), triggered[plan.names[name]].to_bytes(len(rows))))
