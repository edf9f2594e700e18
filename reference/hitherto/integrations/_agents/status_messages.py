"""What the model is told, when that is not simply the tool's result."""

from collections.abc import Iterable

from hitherto.guards.conversation.messages import DENIED
from hitherto.settlement.errors import Aborted, Stuck

OUT_OF_TURN = (
    "This call was not made, because an earlier call of the same message has not been carried out. "
    "Make it again if it is still needed."
)
MAYBE_REPEATED = (
    "This call was not made. An earlier attempt of this step made one with the same arguments, and "
    "it cannot be told whether that was for this same request. Do not repeat it. "
    "Tell the user that a person must check whether it is still needed."
)
RESULT_LOST = "This call was carried out, but its result is not available. Do not repeat it."
PROVISIONAL = "This is provisional: it is undone unless the whole transaction commits."


def denied(reason: str) -> str:
    return f"{DENIED} {reason}"


def queued(tools: Iterable[str]) -> str:
    names = ", ".join(f"`{tool}`" for tool in dict.fromkeys(tools))
    return (
        f"Queued, and not done yet: {names}. "
        "It will be done only if the whole transaction commits. Do not repeat it."
    )


def aborted(error: Aborted) -> str:
    return f"This call failed, and its transaction was rolled back: {error.message}"


def stuck(error: Stuck) -> str:
    """The error says what is known, be it that an effect did not happen or that nobody can tell."""
    waits = "waits for a person to settle it" if error.tool else "may yet settle by itself"
    return (
        f"This call is not settled, and {waits}: {error.message.rstrip('.')}. "
        "Do not repeat it. Tell the user just that, and claim no other outcome."
    )
