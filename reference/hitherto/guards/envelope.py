"""JSON data as versioned ASCII text: checked, signed or encrypted (spec/monitor.md, Formats)."""

import base64
import functools
import hashlib
import hmac
import json
import re
from typing import TYPE_CHECKING, Any, NamedTuple

from hitherto.extras import require
from hitherto.guards.errors import StampError
from hitherto_spec.errors import BadValue
from hitherto_spec.values import read_number, spell

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

_SIV_BYTES = 16
_SHAPE = re.compile(r"(([a-z]+)([0-9]{1,4})\.([\w-]*+)\.([cse]))([\w-]*+)", re.ASCII)
_spell_quickly = json.JSONEncoder(
    ensure_ascii=False, check_circular=False, separators=(",", ":")
).encode


class Format(NamedTuple):
    noun: str
    prefix: str
    version: str


STAMP = Format("stamp", "hs", "1")
SAVED = Format("saved monitor", "hm", "1")


def damaged(format_: Format) -> StampError:
    return StampError(f"the {format_.noun} is damaged")


def seal(
    format_: Format, data: object, key: bytes | None = None, *, encrypted: bool = False
) -> str:
    try:
        text = _spell_quickly(data)
    except TypeError:  # it holds a Decimal
        text = spell(data, gap="")
    head, document = format_.prefix + format_.version, text.encode("utf-8", "surrogatepass")
    if encrypted:
        sealed = _cipher(_checked(key)).encrypt(document, [head.encode()])
        return f"{head}.{_base64(sealed[_SIV_BYTES:])}.e{_base64(sealed[:_SIV_BYTES])}"
    body = f"{head}.{_base64(document)}.{'c' if key is None else 's'}"
    return body + _tag(body, key)


def unseal(format_: Format, text: str, key: bytes | None = None) -> Any:
    shape = _SHAPE.fullmatch(text.strip())
    if shape is None or shape[2] != format_.prefix:
        raise StampError(f"this is not a {format_.noun}, or it is damaged")
    body, _, version, payload, mode, tag = shape.groups()
    if version != format_.version:
        raise StampError(
            f"the {format_.noun} has format version {version}, and this release reads "
            f"{format_.version}",
            hint="upgrade hitherto",
        )
    if mode != "c" and key is None:
        raise StampError(f"the {format_.noun} is signed", hint="pass the key to check it")
    if mode == "c" and key is not None:
        raise StampError(f"the {format_.noun} is not signed", hint="encode it with the key")
    if mode != "e" and not hmac.compare_digest(tag, _tag(body, key)):
        raise damaged(format_) if key is None else _unproven(format_)
    try:
        document = _decrypted(format_, payload, tag, key) if mode == "e" else _bytes(payload)
        return json.loads(document.decode("utf-8", "surrogatepass"), parse_float=read_number)
    except (ValueError, RecursionError, BadValue):
        raise damaged(format_) from None


def _tag(body: str, key: bytes | None) -> str:
    if key is None:
        return _base64(hashlib.sha256(body.encode()).digest()[:6])
    return _base64(hmac.digest(_checked(key), body.encode(), "sha256")[:18])


def _checked(key: object) -> bytes:
    if not isinstance(key, bytes | bytearray) or not key:
        raise StampError("a key is bytes, and not empty", hint="for text, use key.encode()")
    return bytes(key)


def _unproven(format_: Format) -> StampError:
    return StampError(f"the {format_.noun} is damaged, or was signed with another key")


@functools.lru_cache(maxsize=16)
def _cipher(key: bytes) -> "AESSIV":
    """AES-SIV needs no nonce, so no two services can repeat one."""
    require("otel", "cryptography")
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

    return AESSIV(hmac.digest(key, b"hitherto encryption", "sha512"))


def _decrypted(format_: Format, payload: str, tag: str, key: bytes | None) -> bytes:
    cipher, head = _cipher(_checked(key)), format_.prefix + format_.version
    from cryptography.exceptions import InvalidTag

    try:
        return cipher.decrypt(_bytes(tag) + _bytes(payload), [head.encode()])
    except InvalidTag:
        raise _unproven(format_) from None


def _bytes(text: str) -> bytes:
    return base64.urlsafe_b64decode(text + "==")


def _base64(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()
