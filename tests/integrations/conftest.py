import asyncio

import pytest

from hitherto import Conversation, Engine


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    for prefix in ("LANGSMITH", "LANGCHAIN"):
        monkeypatch.setenv(f"{prefix}_TRACING", "false")
        monkeypatch.setenv(f"{prefix}_TRACING_V2", "false")
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("PYDANTIC_AI_NO_BANNER", "1")
    monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")


@pytest.fixture
def loop():
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        yield runner


@pytest.fixture
def open_engine():
    engines = []

    def open_(*tools, ledger=":memory:", **options):
        engines.append(Engine(ledger, tools=tools, **{"backoff": 0, "timeout": 60, **options}))
        return engines[-1]

    yield open_
    for engine in engines:
        engine.close()


@pytest.fixture
def times(monkeypatch):
    """The time that each labelled event was first given, by lifeline and label. None is for now."""
    found, step = {}, Conversation._step

    def spy(self, lifeline, label, *others):
        found.setdefault((lifeline, label), self.time)
        return step(self, lifeline, label, *others)

    monkeypatch.setattr(Conversation, "_step", spy)
    return found
