"""Parsing and formatting of times of day, dates, durations and time windows, in hours."""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import lru_cache

from ptrnet_fast.io.numbers import parse_number
from ptrnet_fast.io.source import Source, format_list, quote_text

UNITS_PER_HOUR = {"h": 1, "min": 60, "s": 3600}
UNIT_WORDS = dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), "h") | {"hhmm": "hhmm"}
UNIT_WORDS |= dict.fromkeys(("min", "mins", "minute", "minutes"), "min")
UNIT_WORDS |= dict.fromkeys(("s", "sec", "secs", "second", "seconds"), "s")

UNIT_HINT = 'pass time_unit= ("h", "min", "s" or "hhmm")'

NO_TIME = frozenset({"", "-", "any", "anytime", "any time", "all day", "none", "inf", "-inf"})
"""Normalised cells that impose no limit."""

_MAX_CELL_LENGTH = 1000
_CLOCK = r"(\d{1,3})(?:([:h.])([0-5]\d)?(?::([0-5]\d(?:\.\d+)?))?)? ?(?:([ap])\.? ?m\.?)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_NUMERIC_DATE = r"(\d\d?)(?P<mark>[-/.])(\d\d?)(?P=mark)\d\d(?:\d\d)?"
_DATE = (
    rf"(?<![\d:])(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|{_NUMERIC_DATE}|"
    rf"\d\d?\.?[ -]{_MONTH},?[ -]\d{{4}}|{_MONTH} \d\d?,? \d{{4}})(?![\d:])"
)
_RANGE_SEPARATOR = r"[-\N{EN DASH}\N{EM DASH}]|\b(?:to|until)\b"
_LIST_SEPARATOR = r"[;|&]|, |(?<=:\d\d),|(?<=m),|\b(?:and|or)\b"
_MASK = str.maketrans("-/,", "\1\2\3")
_UNMASK = str.maketrans("\1\2\3", "-/,")


def normalise_time_text(cell: str) -> str:
    return " ".join(cell[:_MAX_CELL_LENGTH].lower().split()) + "!" * (len(cell) > _MAX_CELL_LENGTH)


def parse_clock(text: str) -> float | None:
    """Parse `8:30`, `8:30 pm` or `8h30`. Hours above 24 continue into the following days."""
    if not (match := re.fullmatch(_CLOCK, "12:00 pm" if text == "noon" else text)):
        return None
    hour = int(match[1])
    mark, minutes, seconds, meridiem = match.group(2, 3, 4, 5)
    if meridiem:
        if not 1 <= hour <= 12:
            return None
        hour = hour % 12 + 12 * (meridiem == "p")
    elif mark != "h" and (mark != ":" or not minutes):
        return None
    return (hour * 3600 + int(minutes or 0) * 60 + float(seconds or 0)) / 3600


def parse_duration(text: str, decimal: str) -> float | None:
    """Parse `10 min`, `0:10` or `1h30`."""
    if (match := re.fullmatch(r"([\d.,]+) ?([a-z]+)\.?", text)) and match[2] in UNIT_WORDS:
        number = parse_number(match[1], decimal)
        return None if number is None else convert_to_hours(number, UNIT_WORDS[match[2]])
    return None if re.search("[apn]", text) else parse_clock(text)


def convert_to_hours(number: float, unit: str) -> float | None:
    """Convert from `unit`. With "hhmm", 930 and 9.30 are 9.5, and 975 is invalid."""
    if unit != "hhmm":
        return number / UNITS_PER_HOUR[unit]
    hours, minutes = divmod(round(number * 100, 6) if number < 30 else number, 100)
    return hours + minutes / 60 if number >= 0 and minutes < 60 and not minutes % 1 else None


def split_date(text: str) -> tuple[str, str]:
    """Return the leading date of `text`, which may be empty, and the remainder."""
    match = re.match(_DATE, text)
    return (match[0], text[match.end() :].lstrip("t, ")) if match else ("", text)


@lru_cache(maxsize=4096)
def split_windows(cell: str) -> tuple[tuple[str, str], ...] | None:
    """Split `8:00-10:00; 1-3 PM` or a JSON array into the texts of (earliest, latest) pairs."""
    text = normalise_time_text(cell.replace("\n", ";"))
    if text in NO_TIME:
        return ()
    if text[0] in "[(":
        ends = re.findall(r'[^\[\]()," ][^\[\](),"]*', text.replace("null", "-"))
        pairs = zip(map(str.strip, ends[::2]), map(str.strip, ends[1::2]), strict=False)
        return None if len(ends) % 2 else tuple(pairs)

    # The punctuation within dates and UTC offsets is masked, so that it separates nothing.
    dated = rf"{_DATE}(?:,|t\d\d:\d\d:[\d.]+-\d\d:?\d\d(?![\d:]))?"
    text = re.sub(dated, lambda match: match[0].translate(_MASK), text)
    text = text.replace("/", ";" if re.search(_RANGE_SEPARATOR, text) else "-")
    windows = []
    for part in filter(None, map(str.strip, re.split(_LIST_SEPARATOR, text))):
        part = re.sub(r"^(?:before|by) ", "-", part)
        part = re.sub(r"^(?:after|from) ([^-]*)$", r"\1-", part)
        ends = [end.strip().translate(_UNMASK) for end in re.split(_RANGE_SEPARATOR, part)]
        if len(ends) != 2:
            return None
        windows.append(_complete_range(*ends))
    return tuple(windows)


def _complete_range(start: str, end: str) -> tuple[str, str]:
    """Propagate a date from `start` to `end`, and AM or PM from `end` to `start`."""
    start_date, start_time = split_date(start)
    end_date, end_time = split_date(end)
    if (end_hours := parse_clock(end_time)) is not None and re.search(r"m\.?$|noon", end_time):
        meridiems = ("pm", "am") if end_hours >= 12 else ("am", "pm")
        if (start_hours := parse_clock(f"{start_time} {meridiems[0]}")) is not None:
            start = f"{start_date} {start_time} {meridiems[start_hours > end_hours]}".strip()
    return start, f"{start_date} {end}" if start_date and end and not end_date else end


def reject_ambiguous_times(texts: set[str], in_hours: bool) -> None:
    """Raise if a table's times look like clock times that lack a colon, or AM or PM."""

    def find_all(pattern: str) -> set[str]:
        return {text for text in texts if re.fullmatch(pattern, text)}

    if in_hours:
        if (ambiguous := find_all(r"[1-6]:\d\d")) and find_all(r".*p\.? ?m\.?"):
            raise ValueError(f"{quote_text(min(ambiguous))} could be AM or PM; add one of them")
        return
    ambiguous = find_all(r"0\d{3}|\d+[.,](?!00)\d\d")
    if len(texts) > 1 and find_all(r"(?:[5-9]|1\d|2[0-4])(?:00|15|30|45)") == texts:
        ambiguous = texts
    if ambiguous and find_all(r"(?:[01]?\d|2[0-4])[.,]?[0-5][05]") == texts:
        raise ValueError(
            f"{quote_text(min(ambiguous))} could be a time of day or a number; {UNIT_HINT}"
        )


class Calendar:
    """Converts the dates and times of one problem to hours since its first date's midnight.

    Attributes:
        origin: that midnight. None without dates, or if the only date is ambiguous (03/02/2027).
    """

    def __init__(self, texts: Iterable[str]) -> None:
        dates = {text: date for text in texts if (date := split_date(text)[0])}
        is_day_first = _detect_day_first(set(dates.values()))
        parsed = {text: _parse_datetime(text, bool(is_day_first)) for text in dates}
        self._datetimes = {text: value for text, value in parsed.items() if value}
        examples = {value.tzinfo is None: text for text, value in self._datetimes.items()}
        if len(examples) > 1:
            raise ValueError(
                f"{quote_text(examples[False])} has a UTC offset but {quote_text(examples[True])} "
                "has none; write all times with an offset, or all without"
            )
        self._day_count = len({value.date() for value in self._datetimes.values()})
        self._midnight = min(self._datetimes.values(), default=datetime.min).replace(
            hour=0, minute=0, second=0, microsecond=0
        )
        self.origin = self._midnight if self._day_count and is_day_first is not None else None

    def parse_hours(self, text: str, is_latest: bool) -> float | None:
        """Parse one of the constructor's `texts`. A date alone that `is_latest` means its end."""
        if value := self._datetimes.get(text):
            day_end = 24 * (is_latest and not split_date(text)[1])
            return (value - self._midnight) / timedelta(hours=1) + day_end
        hours = parse_clock(text)
        if hours is not None and self._day_count > 1:
            raise ValueError(
                f"{quote_text(text)} needs a date, because other times span {self._day_count} days"
            )
        return hours


def _detect_day_first(dates: set[str]) -> bool | None:
    """Return whether numeric dates start with the day, or None if one date has both readings."""
    orders: dict[bool | None, str] = {}
    for date in sorted(dates):
        if (match := re.fullmatch(_NUMERIC_DATE, date)) and int(match[1]) != int(match[3]):
            is_day_first = match["mark"] == "." or int(match[1]) > 12
            orders[True if is_day_first else False if int(match[3]) > 12 else None] = date
    known_orders = orders.keys() - {None}
    if len(known_orders) > 1 or (orders and not known_orders and len(dates) > 1):
        raise ValueError(
            f"cannot tell whether the day or the month comes first in {format_list(sorted(dates))}"
            "; write dates as YYYY-MM-DD"
        )
    return known_orders.pop() if known_orders else None if orders else False


def _parse_datetime(text: str, is_day_first: bool) -> datetime | None:
    date, time = split_date(text)
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d([t ]\d\d:\d\d[\d:.]*(z|[+-]\d\d:?\d\d)?)?", text):
            return datetime.fromisoformat(text.upper())
    except ValueError:
        pass  # an hour such as 24:00, which parse_clock accepts
    if (hours := parse_clock(time or "0:00")) is None:
        return None
    try:
        midnight = _parse_date(date, is_day_first and not date[:4].isdecimal())
        return midnight + timedelta(hours=hours)
    except (ValueError, OverflowError):
        return None


@lru_cache(maxsize=1024)
def _parse_date(text: str, is_day_first: bool) -> datetime:
    from dateutil import parser  # slow to import

    return parser.parse(text, dayfirst=is_day_first)


def parse_time(text: str, source: Source, parameter: str = "now") -> float:
    """Parse one time in the unit of the instance that has this `source`."""
    normalised = normalise_time_text(text)
    number = parse_number(normalised, ".")
    if not source.in_hours:
        if number is None:
            raise ValueError(
                f"{parameter} must be a number, as the instance's times are, got {quote_text(text)}"
            )
        return number
    if split_date(normalised)[0]:
        origin, value = source.time_origin, _parse_datetime(normalised, False)
        if origin and value and normalised[:4].isdecimal() and (origin.tzinfo or not value.tzinfo):
            value = value.replace(tzinfo=value.tzinfo or origin.tzinfo)
            return (value - origin) / timedelta(hours=1)
    elif (hours := parse_clock(normalised)) is not None:
        return hours
    elif number is not None and re.fullmatch(r"\d\d?(\.\d)?", normalised):  # not 1100 or 11.30
        return number
    dated = f" or {source.time_origin:%Y-%m-%d} 11:00" if source.time_origin else ""
    raise ValueError(f"{parameter} must be a time such as 11:00{dated}, got {quote_text(text)}")


def format_time(hours: float, origin: datetime | None = None) -> str:
    """Format `hours` to the second, as `08:30`, `26:00:15` or with an `origin` as a date-time."""
    total_seconds = round(hours * 3600)
    if origin is not None:
        value = origin + timedelta(seconds=total_seconds)
        return value.isoformat(" ", "seconds" if value.second else "minutes")
    minutes, seconds = divmod(abs(total_seconds), 60)
    text = f"{'-' if hours < 0 else ''}{minutes // 60:02}:{minutes % 60:02}"
    return f"{text}:{seconds:02}" if seconds else text
