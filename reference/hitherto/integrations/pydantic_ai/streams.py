"""`run_stream` makes its last response's calls before that is in the run's messages."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, Self

from pydantic_ai import RunContext
from pydantic_ai.messages import ModelMessage
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings


class StreamRecorder(WrapperModel):
    """Gives `keep` each stream as it begins, and again as it ends, with True."""

    def __init__(self, wrapped: Model, keep: Callable[[StreamedResponse, bool], None]) -> None:
        super().__init__(wrapped)
        self._keep = keep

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
            self._keep(stream, False)
            try:
                yield stream
            finally:
                self._keep(stream, True)
