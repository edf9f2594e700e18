"""What is mutated, and which tests may notice. Those that `make quick` leaves out are not used."""

from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "reference" / "hitherto"


@dataclass(frozen=True)
class Target:
    folder: str
    modules: str
    tests: str

    @property
    def files(self) -> list[str]:
        return [f"{self.folder}/{module}.py" for module in self.modules.split()]

    @property
    def test_paths(self) -> list[str]:
        return ["benchmarks/mutation/cases.py", *(f"tests/{one}" for one in self.tests.split())]


_OF_AGENTS = (
    "guards settlement/guarded integrations/hook integrations/langchain "
    "integrations/openai_agents integrations/pydantic_ai"
)
_OF_GUARDS = f"{_OF_AGENTS} checking values integrations/otel test_policies.py test_limits.py"

TARGETS = {
    "monitor": Target(
        "guards",
        "admission cells clock envelope guards lineage monitor stamps state tables windows wire",
        _OF_GUARDS,
    ),
    "compiler": Target(
        "guards", "atoms compiled compiler demand expressions lines plan source", _OF_GUARDS
    ),
    "conversation": Target(
        "guards/conversation",
        "contents conversation dialects events histories history hooks likeness messages migration "
        "names policy readings saving steps",
        f"{_OF_AGENTS} readers/test_chat.py readers/test_chat_marks.py",
    ),
    "scheduler": Target(
        "settlement/scheduler",
        "scheduler state",
        "settlement/scheduler/test_scheduler.py settlement/runtime settlement/guarded",
    ),
    "ledger": Target(
        "settlement/ledgers",
        "file rows sqlite standing",
        "settlement/ledgers settlement/runtime settlement/guarded ledger auditing/test_ledgers.py "
        "workflows/runtime/test_durable.py",
    ),
}
