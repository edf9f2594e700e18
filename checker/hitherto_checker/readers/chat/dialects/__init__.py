"""Each producer's records, restated in the common form.

To add a producer, write a `Dialect` in a module beside this one, and list it in `_DIALECTS`. If its
files may have no `role` or `messages` near their start, give `detection` a sign of them.
"""

from typing import Any

from hitherto_checker.readers.chat.dialects.autogen import AutoGen
from hitherto_checker.readers.chat.dialects.bedrock import Bedrock
from hitherto_checker.readers.chat.dialects.claude_code import ClaudeCode
from hitherto_checker.readers.chat.dialects.codex import Codex
from hitherto_checker.readers.chat.dialects.common import Dialect
from hitherto_checker.readers.chat.dialects.gemini import Gemini
from hitherto_checker.readers.chat.dialects.langchain import LangChain
from hitherto_checker.readers.chat.dialects.openhands import OpenHands, OpenHandsSdk
from hitherto_checker.readers.chat.dialects.pydantic_ai import PydanticAi
from hitherto_checker.readers.chat.dialects.swe_agent import SweAgent
from hitherto_checker.readers.chat.dialects.tau2 import Tau2
from hitherto_checker.readers.chat.dialects.vercel import Vercel
from hitherto_checker.readers.chat.keys import Fields, fields_of

_DIALECTS: tuple[type[Dialect], ...] = (
    *(LangChain, PydanticAi, Codex, ClaudeCode, Vercel, Gemini, Bedrock),
    *(Tau2, SweAgent, OpenHands, OpenHandsSdk, AutoGen),
)


class Translator:
    """For one conversation. A record that no dialect claims is taken to be in the common form."""

    def __init__(self, records: list[Any], settled: list[Any]) -> None:
        self._dialects = [dialect(records, settled) for dialect in _DIALECTS]

    def messages(self, record: Any, fields: Fields) -> list[Fields]:
        for dialect in self._dialects:
            if (messages := dialect.messages(record, fields)) is not None:
                return [*map(self._with_blocks, messages)]
        return [self._with_blocks(fields)]

    def _with_blocks(self, message: Fields) -> Fields:
        content = message.get("content")
        if not isinstance(content, list) or message.get("role") in ("tool", "function"):
            return message
        return message | {"content": [block for part in content for block in self._blocks(part)]}

    def _blocks(self, part: Any) -> list[Any]:
        if fields := fields_of(part):
            for dialect in self._dialects:
                if (blocks := dialect.blocks(part, fields)) is not None:
                    return blocks
        return [part]
