"""Reproducing all the claims, or those of some methods."""

import os
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from hitherto import Guards
from hitherto_checker.conformance import agreement
from hitherto_proofs.claims import Claim, Progress
from hitherto_proofs.lean import checking, toolchain
from hitherto_spec.errors import HithertoError


@dataclass(frozen=True)
class Proofs:
    result: Literal["holds", "failed", "undecided"]
    claims: list[Claim]

    def __bool__(self) -> bool:
        return self.result == "holds"


def prove(
    *,
    lean: bool = False,
    smt: bool = False,
    symbolic: bool = False,
    guards: Guards | str | os.PathLike[str] | None = None,
    install_lean: bool = False,
) -> Proofs:
    """Checks the claims of the methods that are named, or of all if nothing is.

    With `guards`, it checks the code that is generated for those. `install_lean` fetches Lean
    into the cache if it is missing.
    """
    return run_proofs(lean, smt, symbolic, guards, install_lean, lambda *_: None)


def run_proofs(
    lean: bool,
    smt: bool,
    symbolic: bool,
    guards: Guards | str | os.PathLike[str] | None,
    install_lean: bool,
    progress: Progress,
) -> Proofs:
    # Z3 and CrossHair are slow to load, and every command loads this module.
    from hitherto_proofs.compiled import proof as compiled
    from hitherto_proofs.contracts import checking as contracts
    from hitherto_proofs.invariants import proof as invariants

    own = guards if guards is None or isinstance(guards, Guards) else Guards.load(guards)
    if not (lean or smt or symbolic or own is not None):
        lean = smt = symbolic = True
    if install_lean:
        progress("fetching Lean, step", 1, 1)
        if toolchain.install() is None:
            raise HithertoError("Lean was fetched, but does not run on this system")
    claims: list[Claim] = []
    if lean:
        claims += checking.claims(toolchain.find(), progress)
        if all(claim.status == "proved" for claim in claims):
            claims.append(agreement.claim(progress))
        else:
            claims.append(agreement.not_run("see the audit"))
    if smt:
        claims += invariants.claims(progress)
    if own is not None:
        claims += compiled.claims(own, progress)
    elif smt:
        claims += compiled.claims_on_samples(progress)
    if symbolic:
        claims += contracts.claims(progress)
    counts = Counter(claim.status for claim in claims)
    if counts["failed"]:
        return Proofs("failed", claims)
    return Proofs("undecided" if counts["unknown"] or counts["not run"] else "holds", claims)
