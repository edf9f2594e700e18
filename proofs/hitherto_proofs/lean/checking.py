"""Building the proofs from clean, and auditing what was built."""

import re
from pathlib import Path

from hitherto_proofs.claims import Claim, Progress, Status
from hitherto_proofs.lean import sources
from hitherto_proofs.lean.toolchain import MISSING, Toolchain
from hitherto_spec.text import clip

AUDIT = (
    "Every Lean file is built, every declaration passes the kernel again, and none rests on more "
    "than propext, Classical.choice and Quot.sound, or is replaced by other code when it runs."
)
_MOST_LINES = 12
_SCOPES = {
    "Hitherto.Guards.": "of the Lean monitor, not the Python; what a comparison, a regex or a "
    "loop computes within one event is left open, and is tested",
    "Hitherto.Settlement.": "of the Lean machine, not the Python; assumed: a step's records are "
    "durable together, and reports are true",
    "Hitherto.Workflows.": "of the Lean projection, not the Python; assumed: channels keep order "
    "and lose nothing, and a lifeline's values depend only on its own past",
    "Hitherto.Enforcement.": "of the Lean machine, not the Python; for any monitor; assumed: the "
    "scheduler keeps its rules, a record is durable whole, and the guards are not edited",
}


def claims(
    toolchain: Toolchain | None, progress: Progress, project: Path = sources.PROJECT
) -> list[Claim]:
    """No theorem counts unless the whole development passes its audit."""
    theorems, refuted = sources.theorems(project), sources.counterexamples(project)
    status: Status = "not run"
    detail, each = MISSING, "Lean is missing"
    if toolchain is not None:
        named = [*theorems, *(one.name for one in refuted)]
        with sources.clean_copy(project) as copy:
            problems = _problems(toolchain, copy, named, progress)
        problems += [f"{one.name} is of no claim" for one in refuted if one.claim not in theorems]
        status, each = ("failed", "see the audit") if problems else ("proved", "")
        hidden = [f"and {len(problems) - _MOST_LINES:,} more"] * (len(problems) > _MOST_LINES)
        shown = [clip(problem, 300) for problem in problems[:_MOST_LINES]]
        detail = "\n".join(shown + hidden) or f"with Lean {toolchain.version}"
    stated = [
        Claim(name, words, "Lean", status, each or _detail(name, refuted))
        for name, words in theorems.items()
    ]
    return [*stated, Claim("audit", AUDIT, "Lean", status, detail)]


def _detail(theorem: str, refuted: list[sources.Counterexample]) -> str:
    lines = [text for prefix, text in _SCOPES.items() if theorem.startswith(prefix)]
    if rules := [one.rule.replace("_", " ") for one in refuted if one.claim == theorem]:
        lines.append(f"checked counterexamples show that it needs: {'; '.join(rules)}")
    return "\n".join(lines)


def _problems(
    toolchain: Toolchain, project: Path, theorems: list[str], progress: Progress
) -> list[str]:
    progress("building the Lean proofs, step", 1, 3)
    built, output = toolchain.lake("build", "--wfail", "Hitherto", "+Main", within=project)
    if not built:
        return _errors("the build", output)

    progress("auditing the Lean proofs, step", 2, 3)
    ran, output = toolchain.lake("env", "lean", "Audit.lean", within=project)
    said = [line.partition(" ") for line in output.splitlines()]
    if not ran or ("audited", "", "") not in said:
        return _errors("the audit", output)
    modules, proved = ({rest for w, _, rest in said if w == word} for word in ("module", "theorem"))
    problems = [rest for word, _, rest in said if word == "problem"]
    for path in sources.files(project):
        module = ".".join(path.with_suffix("").parts)
        if path.suffix == ".lean" and module not in {*modules, "Audit"}:
            problems.append(f"{path.as_posix()} is not imported, and so is not checked")
    problems += [f"there is no theorem {name}" for name in theorems if name not in proved]
    if problems or not theorems:
        return problems or ["no theorem is claimed"]

    progress("replaying the Lean proofs, step", 3, 3)
    replayed, output = toolchain.lake("env", "leanchecker", "Hitherto", within=project)
    return [] if replayed else _errors("the kernel's replay", output)


def _errors(stage: str, output: str) -> list[str]:
    lines = [line for line in output.splitlines() if line.strip()]
    marked = [line for line in lines if re.search(r"\b(error|warning)\b", line)]
    return [f"{stage} failed", *(marked or lines[-_MOST_LINES:])]
