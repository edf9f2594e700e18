"""Identities, which tell a late message from a fork's news (spec/monitor.md, M9 and M11).

Event numbers cannot do that: a copy of a monitor gives the same numbers to other events. So each
copy is a new *incarnation*, with a random name, and an identity says which incarnation had each
of the latest events. Only a few are listed, to keep stamps small. Further back, a date stands in:
along one history it never falls, so a lower number with a later date is a fork's.

    identity = ORIGIN | ORIGIN.DATE.FIRST:NAME[,FIRST:NAME...]

An incarnation has the events from its FIRST up to the next one's. The origin's own is `1:`.
"""

import re
import secrets

INCARNATIONS = 8  # the most that an identity lists

_ORIGINAL = "1:"
_INCARNATION = r"[0-9]{1,19}:[\w-]{0,8}"
_IDENTITY = re.compile(
    rf"[^.]*(?:\.[0-9]{{1,20}}\.{_INCARNATION}(?:,{_INCARNATION}){{0,{INCARNATIONS - 1}}})?",
    re.ASCII,
)


def new_name() -> str:
    return secrets.token_urlsafe(6)


def is_identity(text: str) -> bool:
    return _IDENTITY.fullmatch(text) is not None


def continued(identity: str, incarnation: str, number: int, now: int) -> str:
    """The identity of event `number`, which `incarnation` has after an event with `identity`."""
    origin, date, listed = _parts(identity)
    if listed.rpartition(":")[2] != incarnation:
        listed = ",".join([*listed.split(",")[1 - INCARNATIONS :], f"{number}:{incarnation}"])
    # A clock that is behind the last one must not make an honest history look forked.
    return f"{origin}.{max(date, now)}.{listed}"


def are_strangers(one: str, other: str) -> bool:
    return one.partition(".")[0] != other.partition(".")[0]


def are_forked(number: int, identity: str, other_number: int, other: str) -> bool:
    """Whether two events of one origin are shown to be on different histories."""
    if number > other_number:
        number, identity, other = other_number, other, identity
    (_, date, listed), (_, later_date, later_listed) = _parts(identity), _parts(other)
    if date > later_date:
        return True
    for incarnation in reversed(later_listed.split(",")):
        if int(incarnation.partition(":")[0]) <= number:
            return incarnation != listed.rpartition(",")[2]
    return False


def is_out_of_reach(number: int, identity: str, later: str) -> bool:
    """Whether the identity of a later event is too short to say if this one is in its history.

    An event with no date is in every later one's, since no copy of its monitor existed yet.
    """
    return "." in identity and number < int(_parts(later)[2].partition(":")[0])


def _parts(identity: str) -> tuple[str, int, str]:
    if "." not in identity:
        return identity, 0, _ORIGINAL
    origin, date, listed = identity.split(".")
    return origin, int(date), listed
