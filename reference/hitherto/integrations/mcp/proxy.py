"""What all sessions share, and the order in which it is opened and closed."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from hitherto.guards.monitor import Recorder
from hitherto.integrations.mcp.catalog import Catalog
from hitherto.integrations.mcp.config import Config, GuardConfig, commit_warnings, guard_warnings
from hitherto.integrations.mcp.guards import GuardedRuns
from hitherto.integrations.mcp.links import log
from hitherto.integrations.mcp.transactions import Effects
from hitherto.integrations.mcp.upstream import Upstream
from hitherto.settlement.embedding import Engine


@dataclass(frozen=True)
class Proxy:
    config: Config
    upstream: Upstream
    catalog: Catalog
    effects: Effects
    engine: Engine
    runs: GuardedRuns | None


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
        for warning in commit_warnings(config):
            log.warning("%s", warning)
        runs = None
        if (guard_config := config.guard_config) is not None:
            runs = GuardedRuns(
                guard_config, config.guarded, stack.enter_context(_recording(guard_config))
            )
            for warning in guard_warnings(config, guard_config):
                log.warning("%s", warning)
        effects = Effects(upstream, catalog, list(config.rules.values()))
        engine = await Engine.aopen(
            config.ledger, tools=effects.tools.values(), timeout=config.tx_config.timeout
        )
        stack.push_async_callback(engine.aclose)
        if not upstream.sessionless:
            await upstream.rest()
        yield Proxy(config, upstream, catalog, effects, engine, runs)
    finally:
        await shielded(stack.aclose())


async def shielded(work: Coroutine[Any, Any, object]) -> None:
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
def _recording(guard_config: GuardConfig) -> Iterator[Recorder | None]:
    if not guard_config.record:
        yield None
        return
    encode = msgspec.json.Encoder(decimal_format="number").encode

    def record(line: dict[str, Any]) -> None:
        try:
            stream.write(encode(line) + b"\n")
        except (OSError, ValueError) as error:
            log.warning("an event is missing from the record: %s", error)

    try:
        stream = open(guard_config.record, "ab", buffering=0)  # noqa: SIM115
    except OSError as error:
        raise guard_config.source.error("record", f"cannot write there: {error.strerror}") from None
    with stream:
        yield record
