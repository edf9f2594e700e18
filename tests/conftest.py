import json
import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers
from typer.testing import CliRunner

from hitherto_checker.cli import application

# A shell ignores Ctrl-C in a background job, and the children that tests interrupt would too.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Hypothesis also draws the constants of whichever modules are loaded. So even with a seed, a test's
# examples would depend on which tests its process had run before.
assert callable(providers._get_local_constants)
providers._get_local_constants = lambda: providers._local_constants


@pytest.hookimpl(trylast=True)  # once `--quick` has chosen the number of examples
def pytest_configure():
    settings.register_profile(
        "seeded",
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=int(os.environ.get("HITHERTO_EXAMPLES", "200")),
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("seeded")


@pytest.fixture(scope="session")
def corpus():
    if not os.environ.get("HITHERTO_CORPUS"):
        pytest.skip("HITHERTO_CORPUS is not set")
    return Path(os.environ["HITHERTO_CORPUS"])


@pytest.fixture
def cli():
    """Runs the command in this process. An exception that escapes it fails the test."""

    def run(*arguments, stdin=None):
        words = list(map(str, arguments))
        return CliRunner().invoke(application(*words[:1]), words, stdin, catch_exceptions=False)

    return run


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes text, bytes or trace lines to a file in a scratch working directory."""
    monkeypatch.chdir(tmp_path)

    def save(name, content):
        if isinstance(content, list):
            content = "".join(json.dumps(line) + "\n" for line in content)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return save
