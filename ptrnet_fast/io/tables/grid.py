"""Rows of uninterpreted cells, from delimited text or from a file that stores cells."""

import csv
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import repeat
from operator import itemgetter

from ptrnet_fast.io.numbers import is_number
from ptrnet_fast.io.source import quote_text

Row = tuple[int, list[str]]  # a line number and that line's cells
SPACES = " "  # the separator that matches any run of spaces and tabs
COMMENT_PREFIXES = ("#", "%", "//")
SAMPLE_WIDTH = 40  # cells that are examined to classify a row
SAMPLE_ROWS = 100  # rows that are searched for the header or the first stop

_SAMPLE_CELLS = 20_000  # shortens the sample of a wide matrix, down to _MIN_SAMPLE_ROWS
_MIN_SAMPLE_ROWS = 12
_MAX_LISTED_COUNT = 10
_RULE = re.compile(r"EOF|```\w*|[-=+|:_* ]*[-=_*]{3}[-=+|:_* ]*")
_SUMMARY = r"(?:grand |sub-?)?(?:totals?|sums?|summe|gesamt)|(averages?|avg|mean)"
_UNIT = (
    r"(?i)[(\[]?(?:in )?(?:-+|\N{EN DASH}|[a-z]?m|mi|ft|in|inch|px|meters?|metres?|miles?|units?|"
    r"s|sec|min|minutes|h|hours|(?:decimal )?deg(?:rees)?|dd|wgs ?84|°)?[ _]?[ne]?[)\]]?"
)


class Grid:
    """Rows that are already split into cells, as in a worksheet."""

    separators: tuple[str, ...] = ("",)

    def __init__(self, rows: list[Row], row_noun: str = "row") -> None:
        self.merged_cells: set[tuple[int, int]] = set()  # (line, column) filled by a merged range
        self.skipped_lines: dict[int, str] = {}  # the reason for each
        self._rows = rows
        self._row_noun = row_noun
        self._samples: dict[str, list[Row]] = {}

    def iter_rows(self, separator: str, strict: bool = True) -> Iterator[Row]:
        """Yield every row with its cells verbatim. The caller may modify the lists."""
        return ((line, list(cells)) for line, cells in self._rows)

    def split_regular_rows(self, separator: str, skip: int, width: int, limit: int) -> list[str]:
        """Fast path: return the cells below line `skip` if they are up to `limit` plain rows."""
        return []

    def has_comment_prefix(self, cell: str) -> bool:
        return False

    def sample_rows(self, separator: str) -> list[Row]:
        """Return the first non-empty rows, trimmed."""
        if separator not in self._samples:
            rows = self._samples[separator] = []
            cell_count = 0
            for line, raw_cells in self.iter_rows(separator, strict=False):
                if cells := trim_cells(raw_cells):
                    rows.append((line, cells))
                    cell_count += len(cells)
                if len(rows) >= (_MIN_SAMPLE_ROWS if cell_count > _SAMPLE_CELLS else SAMPLE_ROWS):
                    break
        return self._samples[separator]

    def format_line(self, line: int) -> str:
        return f"{self._row_noun} {line}"

    def describe_skipped_lines(self) -> tuple[str, ...]:
        listed = sorted(self.skipped_lines.items())[:_MAX_LISTED_COUNT]
        parts = [f"{self.format_line(line)} ({reason})" for line, reason in listed]
        if omitted_count := len(self.skipped_lines) - len(parts):
            parts.append(f"{omitted_count:,} more")
        return (f"skipped {', '.join(parts)}",) if parts else ()


class TextGrid(Grid):
    """Text, which each of the `separators` splits differently."""

    # In order of preference: the last two also occur within numbers and names.
    separators: tuple[str, ...] = ("\t", ";", "|", ",", SPACES)

    def __init__(self, text: str) -> None:
        super().__init__([], "line")
        self._text = text
        # Separators that do not occur all leave the lines whole, so the first stands for them all.
        absent = [each for each in self.separators if each != SPACES and each not in text]
        self.separators = tuple(each for each in self.separators if each not in absent[1:])

    def iter_rows(self, separator: str, strict: bool = True) -> Iterator[Row]:
        lines: Iterator[str] = map(itemgetter(0), re.finditer(r".*\n|.+", self._text))
        if separator == SPACES:
            lines = (line.strip().replace("\t", " ") for line in lines)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            if strict:
                raise ValueError(f"line {line}: {error}; check for an unclosed quote") from error

    def split_regular_rows(self, separator: str, skip: int, width: int, limit: int) -> list[str]:
        if separator == SPACES or not skip <= self._text.count("\n") <= skip + limit:
            return []
        text = self._text.split("\n", skip)[-1].rstrip("\n")
        markers = ('"', f"{separator} ", "\n ", *(f"\n{prefix}" for prefix in COMMENT_PREFIXES))
        if text.startswith((" ", *COMMENT_PREFIXES)) or any(each in text for each in markers):
            return []
        if set(map(str.count, text.split("\n"), repeat(separator))) != {width - 1}:
            return []
        return text.replace("\n", separator).split(separator)

    def has_comment_prefix(self, cell: str) -> bool:
        return cell.startswith(COMMENT_PREFIXES) and cell not in self._quoted_first_cells

    @cached_property
    def _quoted_first_cells(self) -> set[str]:
        quoted = re.findall(r'^[ \t]*"([#%/](?:[^"\n]|"")*)"', self._text, re.MULTILINE)
        return {cell.replace('""', '"').strip() for cell in quoted}


def trim_cells(raw_cells: list[str]) -> list[str]:
    """Strip each cell and drop trailing empty cells."""
    cells = [cell.strip() for cell in raw_cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def get_cell(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def count_numbers(cells: list[str], max_cells: int = SAMPLE_WIDTH) -> int:
    """Count the numbers among the first `max_cells` non-empty cells."""
    return sum(map(is_number, list(filter(None, cells))[:max_cells]))


def is_rule(cells: list[str]) -> bool:
    """Return whether a row is a horizontal rule, a code fence or an end marker."""
    return _RULE.fullmatch(" ".join(cells).strip()[:200]) is not None


def are_units(cells: list[str]) -> bool:
    return all(re.fullmatch(_UNIT, cell) for cell in cells)


def get_summary_type(label: str, is_exact: bool = False) -> str | None:
    """Return "total" or "mean" if `label` contains such a word or, if `is_exact`, is one."""
    pattern = rf"^(?:{_SUMMARY}) ?:?$" if is_exact else rf"\b(?:{_SUMMARY})\b"
    match = re.search(pattern, label, re.IGNORECASE)
    return None if match is None else "mean" if match[1] else "total"


def format_columns(cells: list[str]) -> str:
    text = ", ".join(f"{number} {quote_text(cell)}" for number, cell in enumerate(cells[:12], 1))
    return f"its columns are {text}" + f" and {len(cells) - 12:,} more" * (len(cells) > 12)
