"""The text that an English-language Excel shows for a number, date or time. openpyxl gives only the format's code."""

import datetime
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|general|am/pm|e[+-]|y+|m+|d+|h+|s+|.', re.IGNORECASE | re.DOTALL)
_COLOUR = re.compile(r"\[(black|blue|cyan|green|magenta|red|white|yellow|color ?\d+)\]", re.IGNORECASE)
_PLAIN_MARKS = " $-+/():!^&'~{}<>=.,%"
_FIXED = re.compile(r"([#0?]+(?:,[#0?]+)*)?(?:\.([#0?]*))?")
_SCIENTIFIC = re.compile(r"0(?:\.(0+))?([Ee])\+(0+)")
_FRACTION = re.compile(r"([#0]+ +)?[#?0]+/([#?]+|[1-9]\d*)")
_ANY_SIZE = Context(prec=700, rounding=ROUND_HALF_UP)
# Not from `calendar`, whose names follow the process's locale.
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()  # noqa: SIM905
# Those that follow the viewer's region, and what pandas and openpyxl put on every date.
_AS_ISO = re.compile(r"mm-dd-yy|m/d/yy h:mm|yyyy\\?-mm\\?-dd(\\? hh?:mm:ss)?|general|\[\$-(f800|x-sysdate)\].*")


class UnknownFormatError(Exception):
    """What such a cell shows can't be told for sure."""


def plain_number(value: float) -> str:
    """As the General format shows it in a wide column, without the noise of binary fractions."""
    if isinstance(value, int):
        return str(value)
    return f"{Decimal(f'{value:.15g}'):f}" if 1e-9 <= abs(value) < 1e15 else f"{value:.15g}"


def shown_number(value: float, code: str) -> tuple[str, bool]:
    """The text, and whether it hides digits."""
    sections = _sections(code)
    position = 1 if value < 0 and len(sections) > 1 else 2 if value == 0 and len(sections) > 2 else 0
    if position and "@" in sections[position]:
        position = 0
    before, pattern, after, scale = _layout(code, position)
    digits, rounded = _digits(Decimal(plain_number(abs(value))) * scale, pattern) if pattern else ("", False)
    if not (text := f"{before}{digits}{after}".strip()):
        raise UnknownFormatError
    return "-" * (value < 0 and position == 0 and bool(re.search("[1-9]", digits))) + text, rounded


def shown_moment(value: datetime.datetime | datetime.time | datetime.timedelta, code: str) -> str:
    if isinstance(value, datetime.datetime) and _AS_ISO.fullmatch(code.lower()):
        return value.date().isoformat() if value.time() == datetime.time() else str(value)
    tokens = _sections(code)[0]
    fields = _fields(value, twelve_hours="am/pm" in code.lower())
    if "mmm" in code.lower() or "ddd" in code.lower():
        language = re.search(r"\[\$-([^\]]+)\]", code)
        if language and not re.fullmatch(r"[0-9a-f]{0,2}09|en(-.*)?", language[1], re.IGNORECASE):
            raise UnknownFormatError
    units = [(n, token.lower().strip("[]")[:1]) for n, token in enumerate(tokens) if token.lower() in fields]
    parts = list(tokens)
    for order, (n, unit) in enumerate(units):
        before, after = units[max(order - 1, 0)][1], units[min(order + 1, len(units) - 1)][1]
        is_minutes = unit == "m" and len(tokens[n]) < 3 and (before == "h" or after == "s")
        parts[n] = f'"{fields[tokens[n].lower().replace("m", "n") if is_minutes else tokens[n].lower()]}"'
    if not units or (not isinstance(value, datetime.datetime) and '""' in parts):
        raise UnknownFormatError
    return "".join(map(_literal, parts)).strip()


def _fields(value: datetime.datetime | datetime.time | datetime.timedelta, twelve_hours: bool) -> dict[str, str]:
    """By their codes, with n for minutes."""
    fields = {"m": "", "mm": ""}
    if isinstance(value, datetime.timedelta):
        seconds = round(value.total_seconds())
    else:
        seconds = 3600 * value.hour + 60 * value.minute + value.second + (value.microsecond >= 500_000)
    if seconds < 0:
        raise UnknownFormatError
    hour = (seconds // 3600 - 1) % 12 + 1 if twelve_hours else seconds // 3600 % 24
    numbers = {"h": hour, "n": seconds // 60 % 60, "s": seconds % 60}
    if isinstance(value, datetime.datetime):
        month, day = _MONTHS[value.month - 1], _DAYS[value.weekday()]
        numbers |= {"m": value.month, "d": value.day}
        fields |= {"yy": f"{value.year % 100:02}", "yyyy": str(value.year)}
        fields |= {"mmm": month[:3], "mmmm": month, "ddd": day[:3], "dddd": day}
    fields |= {unit * width: f"{number:0{width}}" for unit, number in numbers.items() for width in (1, 2)}
    elapsed = {"[h]": str(seconds // 3600), "[hh]": f"{seconds // 3600:02}"}
    return fields | elapsed | {"am/pm": "AM" if seconds % 86400 < 43200 else "PM"}


@lru_cache(maxsize=256)
def _sections(code: str) -> list[list[str]]:
    """The tokens for positive numbers, negative ones, zero and text, as far as the code has them."""
    sections: list[list[str]] = [[]]
    # openpyxl's copy of Excel's accounting format lacks its semicolons.
    for token in _TOKEN.findall(re.sub(r"(?<=[\\_]\))(?=_\()", ";", code)):
        if token.startswith(("[<", "[>", "[=")):
            raise UnknownFormatError
        if token == ";":
            sections.append([])
        elif not _COLOUR.fullmatch(token):
            sections[-1].append(token)
    return sections


@lru_cache(maxsize=256)
def _layout(code: str, position: int) -> tuple[str, str, str, int]:
    """Of one section: the text before the digits, their pattern, the text after, and what a percent multiplies by."""
    tokens = _sections(code)[position]
    places = [n for n, token in enumerate(tokens) if token.lower() in ("general", "@", "#", "?", *"0123456789")]
    start, end = (places[0], places[-1] + 1) if places else (0, 0)
    if start and tokens[start - 1] == ".":
        start -= 1
    if tokens[end : end + 1] == [","]:  # It divides by a thousand.
        raise UnknownFormatError
    before, after = ("".join(map(_literal, part)) for part in (tokens[:start], tokens[end:]))
    return before, "".join(tokens[start:end]).replace("\\ ", " "), after, 100 ** tokens.count("%")


def _literal(token: str) -> str:
    if len(token) > 1:
        if token[0] in '"\\':
            return token[1:].removesuffix('"') if token[0] == '"' else token[1]
        if token[0] in "_*":  # Padding.
            return ""
        if token.startswith("[$"):  # A currency's sign, then its locale.
            return token[2:-1].partition("-")[0]
    elif token in _PLAIN_MARKS or not token.isascii():
        return token
    raise UnknownFormatError


def _digits(number: Decimal, pattern: str) -> tuple[str, bool]:
    if pattern.lower() in ("general", "@"):
        return f"{number.normalize():f}", False
    if match := _FIXED.fullmatch(pattern):
        whole_pattern, decimal_pattern = match[1] or "", match[2] or ""
        kept = _rounded(number, len(decimal_pattern))
        whole, _, decimals = f"{kept:f}".partition(".")
        whole = whole.lstrip("0").zfill(len(whole_pattern.replace(",", "").lstrip("#?")))
        if "," in whole_pattern:
            whole = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", whole)
        decimals = decimals.rstrip("0").ljust(len(decimal_pattern.rstrip("#?")), "0")
        return f"{whole}{'.' * bool(decimals)}{decimals}", kept != number
    if match := _SCIENTIFIC.fullmatch(pattern):
        places = len(match[1] or "")
        kept = Context(prec=places + 1, rounding=ROUND_HALF_UP).plus(number)
        exponent = kept.adjusted() if kept else 0
        return f"{kept.scaleb(-exponent):.{places}f}{match[2]}{exponent:+0{len(match[3]) + 1}}", kept != number
    if match := _FRACTION.fullmatch(pattern):
        return _fraction(number, mixed=bool(match[1]), below=match[2]), False
    raise UnknownFormatError


def _fraction(number: Decimal, mixed: bool, below: str) -> str:
    if below.isdecimal():
        numerator, denominator = int(_rounded(number * int(below), 0)), int(below)
    else:
        numerator, denominator = Fraction(number).limit_denominator(10 ** len(below) - 1).as_integer_ratio()
    # Excel's own approximation is not always the nearest fraction.
    if abs(Fraction(numerator, denominator) - Fraction(number)) > 1e-9:
        raise UnknownFormatError
    whole, rest = divmod(numerator, denominator) if mixed else (0, numerator)
    if mixed and not rest:
        return str(whole)
    return f"{whole or ''} {rest}/{denominator}".lstrip()


def _rounded(number: Decimal, places: int) -> Decimal:
    return number.quantize(Decimal(1).scaleb(-places), context=_ANY_SIZE)
