"""For each contract, a fault in the code that it calls: a file, its text, and the replacement.

No group's contracts call another group's code, so one fault of each can be planted together.
"""

VALUES = "hitherto_spec/values.py"
RECORDS = "hitherto/guards/state.py"
ATOMS = "hitherto/guards/atoms.py"
COMPILER = "hitherto/guards/compiler.py"
ORACLE = "hitherto_spec/settlement/state.py"
TABLE = "hitherto_spec/settlement/lifecycle.py"
INDEX = "hitherto/settlement/scheduler/state.py"
SCHEDULER = "hitherto/settlement/scheduler/scheduler.py"

COMPARING = {
    "scalars_compare_by_kind": (VALUES, 'bool: "boolean"', 'bool: "number"'),
    "containers_compare_by_member": (VALUES, "map(right.get, left)", "right.values()"),
    "membership_is_by_equality": (
        VALUES,
        "any(equal(item, member) for member in whole)",
        "item in whole",
    ),
    "objects_hold_their_keys": (VALUES, "whole, str | dict) and item", "whole, str) and item"),
    "generated_comparisons_of_variables": (
        ATOMS,
        'if operator != "==" else ""',
        'if operator not in ("==", "!=") else ""',
    ),
    "generated_comparisons_with_literals": (ATOMS, '"<=": ">="', '"<=": ">"'),
}
MERGING = {
    "merging_is_commutative": (COMPILER, "t{part} = t{part} or s{part}", "t{part} = s{part}"),
    "records_are_refused_by_the_rules": (
        RECORDS,
        "if offered[0] > held[0]:",
        "if offered[0] > held[0] + 1:",
    ),
    # Only a solver would come upon this one.
    "merging_keeps_the_latest": (
        COMPILER,
        "elif {q}[0] > {r}[0]:",
        "elif {q}[0] > {r}[0] and {q}[0] - {r}[0] != 48611:",
    ),
    "a_lifeline_knows_itself_best": (COMPILER, "{q}[0] >= {r}[0]", "{q}[0] > {r}[0]"),
    "merging_is_idempotent": (
        RECORDS,
        "not all(map(_alike, offered, held))",
        "offered is not held",
    ),
}
SCOPES = {
    "holders_finds_the_overlapping": (INDEX, "if depth < 0:", "if depth <= 0:"),
    "overlap_is_by_prefix": (
        INDEX,
        "scope[: len(other)] == other[: len(scope)]",
        "scope[: len(other)] == other",
    ),
    "conflict_needs_a_write": (ORACLE, "a.write or b.write", "a.write and b.write"),
    "marks_finds_the_overlapping": (
        INDEX,
        "if below.get(prefix := scope[:depth], 0) < number:",
        "if (prefix := scope[:depth]) not in below:",
    ),
    "an_argument_is_one_segment": (
        "hitherto/settlement/scopes.py",
        "tuple([f if isinstance(f, str) else f(args) for f in self._fillers])",
        'tuple("/".join([f if isinstance(f, str) else f(args) for f in self._fillers]).split("/"))',
    ),
}
PHASES = {
    "a_decision_only_goes_forward": (
        TABLE,
        '("stuck", "resume abort"): "aborting",',
        '("stuck", "resume abort"): "aborting", ("committing", "give up"): "aborting",',
    ),
    "only_the_decision_commits": (TABLE, '"pass gates"): "waiting"', '"pass gates"): "committing"'),
    "a_stuck_commit_aborts_only_if_declined": (
        "hitherto_spec/settlement/effects.py",
        '"resume commit" if tx.committed else',
        '"resume commit" if tx.committed and answer != "not done" else',
    ),
}
JOBS = {
    "no_blind_repeat": (
        SCHEDULER,
        "if not call.idempotent:",
        "if call.lookup and not call.idempotent:",
    ),
    "releasing_follows_its_table": (
        SCHEDULER,
        "spent = entry.failures >= call.tries",
        "spent = entry.failures > call.tries",
    ),
    "undoing_follows_its_table": (
        SCHEDULER,
        'call.lookup and entry.state == "started"',
        "call.lookup",
    ),
    "setbacks_count_by_the_rules": (SCHEDULER, "entry.doubt |= ", "entry.doubt = "),
    "retries_end": (SCHEDULER, "not releasing or not entry.call.idempotent", "not releasing"),
}
KEEPING = {
    "tables_hold_their_writes": (
        "hitherto/guards/tables.py",
        "{key_of(write[0]): write",
        "{write[0]: write",
    ),
    "windows_forget_old_writes": (
        "hitherto/guards/windows.py",
        "int(seconds) - 1",
        "int(seconds) + 1",
    ),
    "clocks_never_run_backwards": (
        "hitherto/guards/clock.py",
        "first <= second",
        "first != second",
    ),
}
GROUPS = [COMPARING, MERGING, KEEPING, SCOPES, PHASES, JOBS]
