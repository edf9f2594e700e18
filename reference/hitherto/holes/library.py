"""The part of Python's library that code may use. A test holds these lists to the sandbox."""

import builtins


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


MODULES = {
    "base64": _names("b64decode b64encode urlsafe_b64decode urlsafe_b64encode"),
    "bisect": _names("bisect bisect_left bisect_right insort insort_left insort_right"),
    "collections": _names("Counter defaultdict deque"),
    "datetime": _names("date datetime time timedelta timezone"),
    "decimal": _names(
        "Decimal InvalidOperation ROUND_CEILING ROUND_DOWN ROUND_FLOOR ROUND_HALF_DOWN "
        "ROUND_HALF_EVEN ROUND_HALF_UP ROUND_UP"
    ),
    "functools": _names("reduce"),
    "hashlib": _names("md5 sha1 sha256 sha512"),
    "itertools": _names(
        "accumulate chain combinations combinations_with_replacement compress count cycle "
        "dropwhile filterfalse groupby islice pairwise permutations product repeat starmap "
        "takewhile zip_longest"
    ),
    "json": _names("JSONDecodeError dumps loads"),
    "math": _names(
        "acos asin atan atan2 ceil comb copysign cos degrees dist e exp fabs factorial floor fmod "
        "fsum gcd hypot inf isclose isfinite isinf isnan isqrt lcm log log10 log2 modf nan perm pi "
        "pow prod radians sin sqrt tan tanh tau trunc"
    ),
    "re": _names(
        "DOTALL I IGNORECASE M MULTILINE Match Pattern S compile error escape findall finditer "
        "fullmatch match search split sub"
    ),
    "statistics": _names(
        "StatisticsError fmean mean median median_high median_low mode multimode pstdev pvariance "
        "quantiles stdev variance"
    ),
}

FUNCTIONS = _names(
    "abs all any bin bool bytes chr complex dict divmod enumerate filter float format frozenset "
    "hex int isinstance iter len list map max min next object oct ord pow print range repr "
    "reversed round set slice sorted str sum tuple zip"
)
# The sandbox has these. Any other class of exception is imitated.
NATIVE_ERRORS = _names(
    "ArithmeticError AssertionError AttributeError BaseException Exception FileExistsError "
    "FileNotFoundError IndexError IsADirectoryError KeyError LookupError NameError "
    "NotADirectoryError NotImplementedError OSError OverflowError PermissionError RecursionError "
    "RuntimeError StopIteration TypeError UnboundLocalError ValueError ZeroDivisionError"
)
ERRORS: dict[str, type[BaseException]] = {
    name: cls
    for name, cls in vars(builtins).items()
    if name in NATIVE_ERRORS
    or (isinstance(cls, type) and issubclass(cls, OSError) and name != "WindowsError")
}
CAUGHT_ONLY = _names("UnicodeDecodeError UnicodeEncodeError")
BUILTINS = FUNCTIONS | ERRORS.keys() | CAUGHT_ONLY

_OF_INT = "conjugate denominator from_bytes imag numerator real to_bytes"
_OF_DATE = "ctime fromisocalendar isocalendar timetuple today"
# Attributes that the sandbox lacks, or that would read the clock.
LACKING = {
    "builtins.bool": _names(_OF_INT),
    "builtins.bytes": _names("expandtabs"),
    "builtins.float": _names("conjugate imag real"),
    "builtins.int": _names(_OF_INT),
    "builtins.range": _names("count index start step stop"),
    "builtins.set": _names("difference_update intersection_update symmetric_difference_update"),
    "builtins.str": _names("format_map maketrans translate"),
    "collections.Counter": _names("fromkeys"),
    "collections.defaultdict": _names("default_factory"),
    "datetime.date": _names(_OF_DATE),
    "datetime.datetime": _names(f"{_OF_DATE} fold now utcfromtimestamp utcnow utctimetuple"),
    "datetime.timezone": _names("fromutc"),
    "re.Match": _names("endpos expand lastgroup lastindex pos re regs"),
    "re.Pattern": _names("flags groupindex groups pattern scanner subn"),
}
ONLY_ON_THE_CLASS = _names("max min resolution utc")  # of dates and times
# Methods that take one argument in the sandbox, and more in Python.
OF_ONE_ARGUMENT = {
    "builtins.frozenset": _names("difference intersection union"),
    "builtins.set": _names("difference intersection union update"),
    "re.Pattern": _names("findall finditer fullmatch match search"),
}
# The sandbox's own differ from Python's: `library.monty` has these, and the methods of dates.
MENDED = _names(
    "json.dumps re.Pattern re.compile re.findall re.finditer re.fullmatch re.match re.search "
    "re.split re.sub"
)
BORROWED = _names("astimezone fromisoformat fromtimestamp strftime strptime timestamp")
ENCODINGS = _names("ascii utf-8 utf8 utf_8")
