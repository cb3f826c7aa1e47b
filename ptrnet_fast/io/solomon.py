"""Solomon's text format for instances with time windows, also used by Gehring and Homberger."""

import re

from ptrnet_fast.io import tsplib
from ptrnet_fast.io.source import FileFleetInstance, Options, Source, quote_text

_HEADER_LINE_COUNT = 6
_HEADER = re.compile(
    r".*\nVEHICLE\nNUMBER CAPACITY\n(\d{1,9}) (\d{1,15}(?:\.\d+)?)\nCUSTOMER\n"
    r"CUST.* XCOORD.* YCOORD.* DEMAND.* READY.* DUE.* SERVICE.*"
)


def matches_format(text: str) -> bool:
    return re.search(r"^[ \t]*NUMBER[ \t]+CAPACITY[ \t]*$", text[:4096], re.I | re.M) is not None


def split_rows(text: str) -> list[tuple[int, str]]:
    """Return (line number, text) for each line that is not blank, a comment or a final EOF."""
    lines = enumerate(map(str.strip, text.split("\n")), 1)
    rows = [(number, line) for number, line in lines if line and not line.startswith(("#", "```"))]
    return rows[:-1] if rows and rows[-1][1].upper() == "EOF" else rows


def read_problem(text: str, options: Options) -> FileFleetInstance:
    rows = split_rows(text)
    header = "\n".join(" ".join(line[:200].split()) for _, line in rows[:_HEADER_LINE_COUNT])
    if not (match := _HEADER.fullmatch(header.upper())):
        raise ValueError(f"expected the six header lines of Solomon's format: {quote_text(header)}")
    section = tsplib.Entry(0, "", rows[_HEADER_LINE_COUNT:])
    table = tsplib.parse_node_rows(section, 6, "x, y, demand, ready, due and service")
    if len(table) < 2:
        raise ValueError(f"expected a depot and at least one customer, got {len(table)} rows")
    return FileFleetInstance(
        points=table[:, 1:3],
        metric=options.metric or "euclidean",
        names=tuple(str(int(node)) for node in table[:, 0]),
        title=rows[0][1].encode(errors="replace").decode(),
        vehicles=int(match[1]),
        capacity=float(match[2]),
        demands=table[:, 3],
        time_windows=table[:, 4:6],
        service_times=table[:, 6],
        source=Source(is_fleet=True),
    )
