"""What all sessions share, and the order in which it is opened and closed."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from hitherto.guards.monitor import Recorder
from hitherto.integrations.mcp.advice import doubts, late_declines
from hitherto.integrations.mcp.catalog import Catalog
from hitherto.integrations.mcp.config import Config, Guarding
from hitherto.integrations.mcp.effects import Effects
from hitherto.integrations.mcp.links import log
from hitherto.integrations.mcp.upstream import Upstream
from hitherto.integrations.mcp.watching import Watches
from hitherto.settlement.embedding import (
    Engine,
)


@dataclass(frozen=True)
class Proxy:
    config: Config
    upstream: Upstream
    catalog: Catalog
    effects: Effects
    engine: Engine
    watches: Watches | None


@contextlib.asynccontextmanager
async def opened(config: Config) -> AsyncIterator[Proxy]:
    """The server comes first and goes last, since recovery and the last undos need it. The file
    is checked against its tools before the ledger is touched."""
    stack = contextlib.AsyncExitStack()
    try:
        upstream = Upstream(config.server)
        stack.push_async_callback(upstream.close)
        with config.source.locating("server"):
            await upstream.start()
        catalog = Catalog(config, upstream.tools)
        for doubt in late_declines(config):
            log.warning("%s", doubt)
        watches = None
        if (guarding := config.guarding) is not None:
            watches = Watches(guarding, config.guarded, stack.enter_context(_recording(guarding)))
            for doubt in doubts(config, guarding):
                log.warning("%s", doubt)
        effects = Effects(upstream, catalog, list(config.rules.values()))
        engine = await Engine.aopen(
            config.ledger, tools=effects.tools.values(), timeout=config.grouping.timeout
        )
        stack.push_async_callback(engine.aclose)
        if not upstream.sessionless:
            await upstream.rest()
        yield Proxy(config, upstream, catalog, effects, engine, watches)
    finally:
        await to_the_end(stack.aclose())


async def to_the_end(work: Coroutine[Any, Any, object]) -> None:
    """Holds a cancellation back until `work` is done."""
    task, cancellation = asyncio.create_task(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancellation = error
    task.result()
    if cancellation is not None:
        raise cancellation


@contextlib.contextmanager
def _recording(guarding: Guarding) -> Iterator[Recorder | None]:
    if not guarding.record:
        yield None
        return
    encode = msgspec.json.Encoder(decimal_format="number").encode

    def record(line: dict[str, Any]) -> None:
        try:
            stream.write(encode(line) + b"\n")
        except (OSError, ValueError) as error:
            log.warning("an event is missing from the record: %s", error)

    try:
        stream = open(guarding.record, "ab", buffering=0)  # noqa: SIM115
    except OSError as error:
        raise guarding.source.error("record", f"cannot write there: {error.strerror}") from None
    with stream:
        yield record
