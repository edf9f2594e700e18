import pytest


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    for prefix in ("LANGSMITH", "LANGCHAIN"):
        monkeypatch.setenv(f"{prefix}_TRACING", "false")
        monkeypatch.setenv(f"{prefix}_TRACING_V2", "false")
    monkeypatch.setenv("PYDANTIC_AI_NO_BANNER", "1")
    monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")
