"""The questions that take a whole conversation, some monitors or an engine through steps."""

from typing import Any

from hitherto_checker.conformance.scripts.conversing import Conversing
from hitherto_checker.conformance.scripts.exchanging import Exchanging
from hitherto_checker.conformance.scripts.script import Script
from hitherto_checker.conformance.scripts.transacting import Transacting

SCRIPTS: dict[str, Script[Any]] = {
    "converse": Conversing(),
    "exchange": Exchanging(),
    "transact": Transacting(),
}
