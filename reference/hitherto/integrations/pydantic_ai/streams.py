"""The last response of `run_stream`, whose calls are made before it is in the run's messages."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Self, TypeAlias

from lru import LRU
from pydantic_ai import RunContext
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

Streams: TypeAlias = (
    "LRU[str | None, ModelResponse]"  # each run's latest with calls, by the run's id
)


class Tapped(WrapperModel):
    def __init__(self, wrapped: Model, streams: Streams) -> None:
        super().__init__(wrapped)
        self._streams = streams

    async def __aenter__(self) -> Self:
        return self  # to enter and leave the model with each request could close its client

    async def __aexit__(self, *_: object) -> None:
        return None

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncIterator[StreamedResponse]:
        asked = messages, model_settings, model_request_parameters, run_context
        async with self.wrapped.request_stream(*asked) as stream:
            try:
                yield stream
            finally:
                if run_context is not None and (response := stream.get()).tool_calls:
                    self._streams[run_context.run_id] = response
