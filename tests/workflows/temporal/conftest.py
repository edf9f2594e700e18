import os
from datetime import timedelta

import pytest
from msgspec import structs

from hitherto.workflows.temporal import client, worker
from hitherto.workflows.temporal.records import Tuning

_PATIENT = Tuning(patience=60)  # so that no action is repeated because the machine is busy


@pytest.fixture(autouse=True)
def _surroundings(monkeypatch):
    """The user's own settings for Temporal stay out, and workers stop at once."""
    for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", os.devnull)
    monkeypatch.setattr(worker, "GRACE", timedelta())
    monkeypatch.setattr(client, "TUNING", _PATIENT)


@pytest.fixture
def tune(monkeypatch):
    """For the runs that this process starts. Their workers follow it."""
    return lambda **settings: monkeypatch.setattr(
        client, "TUNING", structs.replace(_PATIENT, **settings)
    )


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "worker.db"
