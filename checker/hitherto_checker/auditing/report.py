"""What an audit returns. docs/audit.md describes each attribute."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from hitherto_spec.text import printable

Kind: TypeAlias = Literal[
    "cycle",
    "no-serial-order",
    "aborted-read",
    "intermediate-read",
    "unwritten-read",
    "missed-write",
    "unrepeatable-read",
    "duplicate-item",
    "incompatible-order",
    "leak",
    "overlap",
    "dirty",
    "unfinished",
]
Evidence: TypeAlias = Sequence[Mapping[str, Any]]  # operations of a history, or calls of a ledger


@dataclass(frozen=True, kw_only=True)
class Step:
    """One transaction must come before another."""

    before: str
    after: str
    rule: str
    because: str
    given: Sequence[str] = ()  # transactions that earlier steps put in this order
    evidence: Evidence = ()


@dataclass(frozen=True, kw_only=True)
class Proof:
    """Steps that make a `cycle`, or else lead to two `cases`, each begun by what it supposes."""

    steps: Sequence[Step]
    cycle: Sequence[str] = ()
    cases: Sequence["Proof"] = ()


@dataclass(frozen=True, kw_only=True)
class Anomaly:
    kind: Kind
    transactions: Sequence[str]
    reason: str
    evidence: Evidence = ()
    proof: Proof | None = None


@dataclass(frozen=True, kw_only=True)
class Audit:
    """The verdict on a history or a ledger, with its evidence."""

    result: Literal["holds", "violated", "unknown"]
    format: Literal["history", "ledger"]
    transactions: int
    committed: int
    unsettled: int = 0
    stuck: int = 0
    pruned: int = 0
    in_epoch_order: bool | None = None
    findings: Sequence[Anomaly]
    order: Sequence[str] | None
    warnings: Sequence[str] = ()

    def __bool__(self) -> bool:
        raise TypeError("an audit may be undecided, so it is no condition: compare its `result`")


def proved(kind: Kind, transactions: Sequence[str], proof: Proof, opening: str = "") -> Anomaly:
    lines = [opening] * bool(opening) + _proof_lines(proof)
    return Anomaly(
        kind=kind, transactions=transactions, reason="\n".join(map(printable, lines)), proof=proof
    )


def _proof_lines(proof: Proof) -> list[str]:
    lines = [
        f"{step.before} before {step.after}, because {step.because}"
        for step in proof.steps
        if step.rule != "supposed"
    ]
    if not proof.cases:
        return [*lines, f"That is a cycle: {' before '.join([*proof.cycle, proof.cycle[0]])}."]
    lines.append(f"There are two cases, because {proof.cases[0].steps[0].because}.")
    for case in proof.cases:
        lines.append(f"If {case.steps[0].before} before {case.steps[0].after}:")
        lines += [f"  {line}" for line in _proof_lines(case)]
    return lines
