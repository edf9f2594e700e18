"""What a message carries."""

import msgspec

from hitherto.guards.state import Known


class Stamp(msgspec.Struct, frozen=True, gc=False):
    """What one event knows, as far as the guards can ask. Only monitors and `decode` make one."""

    run: str
    lifeline: str
    index: int
    _digest: str
    _known: Known

    def __repr__(self) -> str:
        return f"<Stamp of {self.lifeline!r} #{self.index} in run {self.run!r}>"

    def __hash__(self) -> int:
        return hash((self.run, self.lifeline, self.index))


def message_id(lifeline: str, index: int) -> str:
    return f"{lifeline}#{index}"
