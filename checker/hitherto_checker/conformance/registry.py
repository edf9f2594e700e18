"""The built-in implementations, by name."""

import importlib
import importlib.util
import sys

from hitherto_checker.conformance import builtin
from hitherto_checker.conformance.builtin import Builtin
from hitherto_proofs.lean.executable import executable
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import clip, did_you_mean

OWN = {"spec": builtin.SPEC, "reference": builtin.REFERENCE}
PEERS = ("zippergen", "reelay", "dogwood")  # each is a package, and a module of `adapters`
NAMES = (*OWN, "lean", *PEERS)


def command(name: str) -> list[str]:
    """For those that run in a process: Lean's, and others' code, which may crash or hang."""
    if name == "lean":
        return [str(executable())]
    _check_installed(name)
    return [sys.executable, "-P", "-m", "hitherto_checker", "serve", name]


def _check_installed(name: str) -> None:
    if importlib.util.find_spec(name) is None:
        where = ", on Linux" * (name == "reelay")
        raise HithertoError(
            f"{name} is not installed: run `pip install '.[peers]'` in the clone{where}"
        )


def load(name: str) -> Builtin:
    if name in OWN:
        return OWN[name]
    if name not in PEERS:
        hint = did_you_mean(name, NAMES, f"they are {', '.join(NAMES)}")
        raise HithertoError(f"there is no built-in implementation `{clip(name)}`", hint=hint)
    _check_installed(name)
    adapter: Builtin = importlib.import_module(f"{__package__}.adapters.{name}").ADAPTER
    return adapter
