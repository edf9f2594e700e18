"""The life of a transaction, as one table. The oracle moves by it, and the diagram shows it."""

from hitherto_spec.settlement.messages import Phase

TRANSITIONS: dict[tuple[Phase, str], Phase] = {
    ("starting", "open"): "open",
    ("starting", "abort"): "aborting",
    ("open", "seal"): "sealed",
    ("open", "fail"): "failing",
    ("open", "abort"): "aborting",
    ("sealed", "pass gates"): "waiting",
    ("sealed", "fail"): "failing",
    ("sealed", "abort"): "aborting",
    ("waiting", "decide"): "committing",
    ("waiting", "abort"): "aborting",
    ("failing", "abort"): "aborting",
    ("committing", "settle"): "committed",
    ("committing", "stick"): "stuck",
    ("committing", "decline"): "aborting",
    ("aborting", "settle"): "aborted",
    ("aborting", "stick"): "stuck",
    ("stuck", "resume commit"): "committing",
    ("stuck", "resume abort"): "aborting",
}


def allows(phase: Phase, event: str) -> bool:
    return (phase, event) in TRANSITIONS


def diagram() -> str:
    """The table as a Mermaid state diagram."""
    sources = {phase for phase, _ in TRANSITIONS}
    ends = dict.fromkeys(phase for phase in TRANSITIONS.values() if phase not in sources)
    arrows = [
        "[*] --> starting",
        *(f"{old} --> {new}: {event}" for (old, event), new in TRANSITIONS.items()),
        *(f"{phase} --> [*]" for phase in ends),
    ]
    return "\n    ".join(["stateDiagram-v2", *arrows])
