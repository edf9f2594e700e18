import json
import subprocess

import pytest

from hitherto_proofs.lean import toolchain
from hitherto_proofs.lean.executable import executable


@pytest.fixture(scope="session")
def lean():
    """Fetched into the cache if need be, so that the proofs are never skipped."""
    found = toolchain.install()
    assert found is not None
    return found


@pytest.fixture(scope="session")
def ask_lean(lean):
    """Gives the executable's answers to some requests of one kind."""
    program = executable()

    def ask(op, requests):
        lines = "".join(json.dumps({"op": op, **request}) + "\n" for request in requests)
        ran = subprocess.run([program], input=lines, capture_output=True, text=True, check=True)
        replies = [json.loads(line) for line in ran.stdout.splitlines()]
        assert [reply for reply in replies if "error" in reply] == []
        return [reply["answer"] for reply in replies]

    return ask
