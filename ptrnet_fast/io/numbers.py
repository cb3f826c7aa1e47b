"""Parsing of numbers with a decimal point or comma and optional digit grouping."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import numpy as np

from ptrnet_fast.io.source import quote_text
from ptrnet_fast.solving.instance import Floats

Block = tuple[Sequence[str], Callable[[int], str]]
"""Cells, and a function that formats the location of a cell index for an error message."""

UNCALCULATED_FORMULA = (
    "is a formula that was never calculated; open and save the workbook in a spreadsheet program"
)

_TO_ASCII = str.maketrans(
    "\N{MINUS SIGN}\N{FULLWIDTH HYPHEN-MINUS}\N{FULLWIDTH FULL STOP}", "--.", "\N{DEGREE SIGN}"
)
_GROUP_MARKS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"


def _compile_number_pattern(decimal: str, group: str) -> re.Pattern[str]:
    integer_part = rf"\d+|[1-9]\d{{0,2}}(?:[{group}{_GROUP_MARKS}]\d{{3}})+"
    return re.compile(
        rf"[+-]?(?:(?:{integer_part})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?"
    )


_PATTERNS = {".": _compile_number_pattern(".", ","), ",": _compile_number_pattern(",", ".")}
_TO_PYTHON = {
    ".": str.maketrans("", "", "," + _GROUP_MARKS),
    ",": str.maketrans(",", ".", "." + _GROUP_MARKS),
}
_ASCII_NUMBERS = {mark: re.compile(rf"[-+0-9eE {mark}]*") for mark in ".,"}

# These patterns search a column whose cells are joined by newlines.
_AMBIGUOUS_NUMBER = r" *[+-]?[1-9]\d{0,2}[.,]\d{3} *$"
_AMBIGUOUS_CELL = re.compile(f"^{_AMBIGUOUS_NUMBER}", re.MULTILINE)
_UNAMBIGUOUS_CELL = re.compile(rf"^(?!{_AMBIGUOUS_NUMBER})[^\n.,]*[.,].*", re.MULTILINE)
_INTEGER_CELL = re.compile(r"^ *[+-]?[1-9]\d* *$", re.MULTILINE)


def parse_number(cell: str, decimal: str) -> float | None:
    """Return the finite number in `cell`, or None if it has none with this `decimal` mark."""
    text = (cell if cell.isascii() else cell.translate(_TO_ASCII)).strip()
    if not _PATTERNS[decimal].fullmatch(text):
        return None
    value = float(text.translate(_TO_PYTHON[decimal]))
    return value if math.isfinite(value) else None


def is_number(cell: str) -> bool:
    return parse_number(cell, ".") is not None or parse_number(cell, ",") is not None


def parse_plain_numbers(cells: Sequence[str], decimal: str = ".") -> Floats | None:
    """Fast path: return None unless every cell is a finite ASCII number without grouping."""
    if _ASCII_NUMBERS[decimal].fullmatch("".join(cells)):
        texts = cells if decimal == "." else [cell.replace(",", ".") for cell in cells]
        with suppress(ValueError):
            values = np.fromiter(map(float, texts), np.float64, len(texts))
            return values if np.isfinite(values).all() else None
    return None


def parse_numbers(
    cells: Sequence[str],
    decimal: str,
    locate: Callable[[int], str],
    blanks: frozenset[str] = frozenset(),
) -> Floats:
    """Parse `cells`. Those in `blanks` become NaN; `locate(index)` prefixes an error message."""
    if (values := parse_plain_numbers(cells, decimal)) is not None:
        return values
    blank = np.array([cell.strip().lower() in blanks for cell in cells], bool)
    filled = ["0" if is_blank else cell for cell, is_blank in zip(cells, blank, strict=True)]
    if (values := parse_plain_numbers(filled, decimal)) is None:
        values = np.empty(len(cells))
        for index, cell in enumerate(filled):
            if (value := parse_number(cell, decimal)) is None:
                raise ValueError(
                    f"{locate(index)}: {_describe_invalid_number(cell.strip(), decimal)}"
                )
            values[index] = value
    values[blank] = np.nan
    return values


def _describe_invalid_number(cell: str, decimal: str) -> str:
    if cell.startswith("="):
        return f"{quote_text(cell)} {UNCALCULATED_FORMULA}"
    if is_number(cell):
        return f"{quote_text(cell)} does not use the decimal mark {decimal!r} as other lines do"
    return (
        f"{quote_text(cell)} is not a number"
        if cell
        else "expected a number, but the cell is empty"
    )


def detect_decimal_mark(
    blocks: Iterable[Block], separator: str, default: str | None, is_degrees: bool = False
) -> str:
    """Return the decimal mark of the first unambiguous cell, else `default`.

    Without a `default`, cells such as 1.234 are resolved by the `separator` or raise an error.
    """
    first_ambiguous = ""
    marks: set[str] = set()
    has_integer = False
    for cells, locate in blocks:
        text = "\n".join(cells)
        if "." in text or "," in text:
            if mark := _find_unambiguous_mark(text):
                return mark
            if ambiguous := _AMBIGUOUS_CELL.search(text):
                marks |= {mark for mark in ".," if mark in text}
                if not first_ambiguous and ambiguous[0] in cells:
                    location = locate(cells.index(ambiguous[0]))
                    first_ambiguous = f"{location}: {quote_text(ambiguous[0].strip())}"
        has_integer = has_integer or _INTEGER_CELL.search(text) is not None
    if default or not first_ambiguous:
        return default or "."

    # Every cell that contains a mark has the form 1.234 or 1,234.
    mark = min(marks)
    is_usual_mark = mark == ("," if separator == ";" else ".")
    if len(marks) == 1 and (is_degrees or is_usual_mark or (mark == "." and not has_integer)):
        return mark
    raise _make_ambiguity_error(first_ambiguous)


def detect_amount_mark(blocks: Sequence[Block], separator: str, default: str | None) -> str:
    """Return the decimal mark of the amounts in `blocks[0]`, consulting the other blocks last.

    A file may mix conventions, so the other columns cannot make 1.200 a fraction beside 900.
    """
    cells, locate = blocks[0]
    text = "\n".join(cells)
    if "." not in text and "," not in text:
        return "."
    if mark := _find_unambiguous_mark(text) or default:
        return mark
    mark = detect_decimal_mark(blocks, separator, None)
    has_hundreds = re.search(r"^ *[1-9]\d\d *$", text, re.MULTILINE)
    if has_hundreds or (separator, mark) == (";", "."):
        for index, cell in enumerate(cells):
            # A numeric cell of a workbook or JSON file never has a trailing zero.
            is_text = separator or cell.endswith("0")
            if is_text and mark in cell and _AMBIGUOUS_CELL.fullmatch(cell):
                raise _make_ambiguity_error(f"{locate(index)}: {quote_text(cell.strip())}")
    return mark


def _find_unambiguous_mark(text: str) -> str | None:
    for match in _UNAMBIGUOUS_CELL.finditer(text):
        with_point, with_comma = (parse_number(match[0], mark) for mark in ".,")
        if (with_point is None) != (with_comma is None):
            return "," if with_point is None else "."
    return None


def _make_ambiguity_error(cell_description: str) -> ValueError:
    return ValueError(
        f"{cell_description} could have a decimal mark or a thousands separator; "
        'set the decimal mark with decimal="." or decimal=","'
    )
