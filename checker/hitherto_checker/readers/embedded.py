"""A value that was saved inside a text: a span's attribute, or a table's cell."""

import ast
import re
import warnings
from typing import Any

from hitherto_spec import exact_json
from hitherto_spec.errors import BadValue
from hitherto_spec.values import copy_value

NO_VALUE = object()

_PYTHON = re.compile(r"\s*[\[{]")
_LONGEST_PYTHON = 1 << 20  # its syntax tree takes hundreds of times the memory


def value_in(text: str) -> Any:
    """JSON, or a dict or list as Python prints it, which many exporters do. Else NO_VALUE."""
    try:
        return exact_json.loads(text)
    except (ValueError, RecursionError):
        if len(text) > _LONGEST_PYTHON or not _PYTHON.match(text):
            return NO_VALUE
    try:
        with warnings.catch_warnings(action="ignore"):  # of odd escapes
            return copy_value(ast.literal_eval(text.strip()))
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError, BadValue):
        return NO_VALUE
