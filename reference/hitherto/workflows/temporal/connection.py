"""A client for an address, with Temporal's own settings for the rest. No error quotes a secret."""

import functools
import logging
import re
from collections.abc import Iterable
from datetime import timedelta

from temporalio import runtime
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig, ClientConnectConfig
from temporalio.service import GrpcCompression, PayloadLimitsConfig, RPCError, RPCStatusCode

from hitherto.workflows.errors import WorkflowError
from hitherto_spec.text import clip

_ADDRESS = re.compile(r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\]):([0-9]{1,5})", re.ASCII)
_SETTINGS = "TEMPORAL_NAMESPACE, TEMPORAL_API_KEY, TEMPORAL_TLS_* and TEMPORAL_CONFIG_FILE"


class Local(str):
    """The address of a server that this process started. The user's settings are for another."""


async def connect(given: str | Client) -> Client:
    if isinstance(given, Client):
        return given
    parts = _ADDRESS.fullmatch(given.strip()) if isinstance(given, str) else None
    if parts is None or not 0 < int(parts[1]) < 1 << 16:
        hint = f"it has no scheme and no key; the other settings are {_SETTINGS}"
        raise WorkflowError("Temporal's address is HOST:PORT", hint=hint)
    settings = ClientConnectConfig() if isinstance(given, Local) else _settings()
    settings["target_host"] = address = given.strip()
    try:
        client = await Client.connect(
            **settings,
            runtime=_runtime(),
            grpc_compression=GrpcCompression.NONE,  # most calls are small, and it costs a fifth
            connect_timeout=timedelta(seconds=20),
            payload_limits=PayloadLimitsConfig(payloads_warn_size=0),
        )
    except (RuntimeError, ValueError, RPCError) as error:
        secrets = [settings.get("api_key"), *settings.get("rpc_metadata", {}).values()]
        cause = _without(secrets, str(error))
    else:
        return client
    hint = f"is a server there? Its other settings are {_SETTINGS}"
    raise WorkflowError(f"cannot connect to Temporal at {address}: {cause}", hint=hint)


async def check_namespace(client: Client) -> None:
    """Otherwise a wrong namespace would look like a run that has not begun."""
    request = DescribeNamespaceRequest(namespace=client.namespace)
    try:
        await client.workflow_service.describe_namespace(request, retry=True)
    except RPCError as error:
        if not is_transient(error):
            raise refusal(client, error) from None


def refusal(client: Client, error: Exception) -> WorkflowError:
    """For an error that waiting will not mend."""
    secrets = [client.api_key, *client.rpc_metadata.values()]
    address = client.service_client.config.target_host
    message = f"Temporal at {address} refused: {_without(secrets, str(error))}"
    return WorkflowError(message, hint=f"its other settings are {_SETTINGS}")


def is_transient(error: RPCError) -> bool:
    return error.status in (
        RPCStatusCode.UNAVAILABLE,
        RPCStatusCode.DEADLINE_EXCEEDED,
        RPCStatusCode.CANCELLED,
        RPCStatusCode.RESOURCE_EXHAUSTED,
        RPCStatusCode.ABORTED,
        RPCStatusCode.INTERNAL,
        RPCStatusCode.UNKNOWN,
    )


def _settings() -> ClientConnectConfig:
    try:
        settings = ClientConfig.load_client_connect_config()
        if "api_key" in settings:  # the client would quietly send none, in place of a bad one
            key = settings["api_key"] = settings["api_key"].strip()
            if not (key.isascii() and key.isprintable()):
                raise ValueError("the API key has a character that no key has")
        return settings
    except OSError as error:
        cause = f"{error.strerror}, for a certificate or a key"  # its name might be the key itself
    except (RuntimeError, ValueError) as error:
        cause = clip(str(error).split("\n")[0], 200)  # the next lines quote the file
    raise WorkflowError(f"Temporal's settings cannot be read: {cause}", hint=f"see {_SETTINGS}")


def _without(secrets: Iterable[object], text: str) -> str:
    for secret in secrets:
        if isinstance(secret, str):
            for word in secret.split():
                text = text.replace(word, "***")
    # The client's own errors are deeply nested, and the innermost says the most.
    inner = re.findall(r'message: "([^"]+)"', text)
    return clip(inner[-1] if inner else " ".join(text.split()), 300)


@functools.cache
def _runtime() -> runtime.Runtime:
    """By default, Temporal's core would write its log to standard output."""
    forwarding = runtime.LogForwardingConfig(
        logging.getLogger("temporalio"), append_target_to_name=False
    )
    logs = runtime.LoggingConfig(runtime.TelemetryFilter("ERROR", "ERROR"), forwarding)
    return runtime.Runtime(telemetry=runtime.TelemetryConfig(logging=logs))
