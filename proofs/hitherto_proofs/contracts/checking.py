"""Every contract by name, and searching them in a child process."""

import contextlib
import json
import os
import sys
from collections.abc import Generator, Sequence

from hitherto import processes
from hitherto_proofs.claims import Claim, Progress
from hitherto_proofs.contracts import guards, keeping, settlement
from hitherto_proofs.contracts.contract import Contract, Search, judge
from hitherto_spec.text import clip

CONTRACTS = {
    item.name: item
    for module in (guards, keeping, settlement)
    for item in vars(module).values()
    if isinstance(item, Contract)
}


PATHS = 2_000  # for each contract, and several times what the largest needs
_LONGEST_WAIT = 3600.0  # for code that loops for ever on one path


def claims(
    progress: Progress, names: Sequence[str] = tuple(CONTRACTS), paths: int = PATHS
) -> list[Claim]:
    found: list[Claim] = []
    with contextlib.closing(_searches(names, paths)) as searches:
        for number, name in enumerate(names, 1):
            progress("searching with CrossHair, contract", number, len(names))
            found.append(judge(CONTRACTS[name], next(searches)))
    return found


def _searches(names: Sequence[str], paths: int) -> Generator[Search, None, None]:
    command = [sys.executable, "-P", "-m", f"{__package__}.exploring", str(paths), *names]
    # The child must load the very code that this process has.
    settings = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    settings = os.environ | settings | {"PYTHONHASHSEED": "0"}
    with processes.Child(
        command, stdout=processes.PIPE, stderr="tail", seconds=_LONGEST_WAIT, env=settings
    ) as child:
        assert child.stdout is not None
        for line in child.stdout:
            if line.startswith(b'{"paths"'):  # a plugin may print too
                yield Search(**json.loads(line))
        status = child.wait()
    last = "".join(child.last_errors()[-1:])
    while True:
        yield Search(trouble=f"CrossHair stopped: {clip(last, 200) or f'exit status {status}'}")
