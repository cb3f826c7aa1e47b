"""Recognition of this package's output files, which the command may replace without `--force`."""

import re
import zipfile
import zlib
from collections import Counter
from pathlib import Path
from typing import Any

from ptrnet_fast.io import excellon, format_detection
from ptrnet_fast.io.source import GENERATOR

_SCAN_BYTES = 2**16  # at each end of the file

# The marker that each writer puts near the start or the end of its output.
_MARKERS = {
    ".csv": r"\A(\W{3})?(instance,)?(vehicle,)?stop,index,.*,leg,running_distance\b",
    ".tour": r"\ANAME : .*\nCOMMENT : (Closed tour|Open path), length ",
    ".sol": rf"\n# {GENERATOR}\n\Z",
    ".geojson": rf'\A\{{"type": "FeatureCollection", "generator": "{GENERATOR}"',
    ".json": rf'\A\{{"code": 0, "generator": "{GENERATOR}"',
    ".gpx": rf'<gpx [^>]*creator="{GENERATOR}"',
    ".png": rf"tEXtSoftware\0{GENERATOR}",
    ".svg": rf"<cc:Agent>\s*<dc:title>{GENERATOR}<",
    ".pdf": rf"/Creator \({GENERATOR}\)",
    ".jpg": rf"\xff\xfe(?s:..){GENERATOR}",
    ".jpeg": rf"\xff\xfe(?s:..){GENERATOR}",
}


def is_replaceable(path: Path) -> bool:
    """Return whether `path` is absent, empty, or a route file or plot that this package wrote."""
    if not path.is_file() or not (size := path.stat().st_size):
        return True
    if path.suffix.lower() == ".xlsx":
        return _is_unedited_workbook(path)
    if (marker := _MARKERS.get(path.suffix.lower())) is None:
        return False
    with path.open("rb") as file:
        data = file.read(_SCAN_BYTES)
        file.seek(max(size - _SCAN_BYTES, len(data)))
        data += file.read()
    return re.search(marker.encode(), data) is not None


def _is_unedited_workbook(path: Path) -> bool:
    """A program that saves a workbook replaces its last author, or openpyxl's version."""
    markers = {"core": f"lastModifiedBy>{GENERATOR}<", "app": "<AppVersion>3."}
    try:
        with zipfile.ZipFile(path) as archive:
            for part, marker in markers.items():
                with archive.open(f"docProps/{part}.xml") as file:
                    if marker.encode() not in file.read(_SCAN_BYTES):
                        return False
    except (zipfile.BadZipFile, zlib.error, KeyError, RuntimeError, EOFError):
        return False
    return True


def is_drill_file_replaceable(path: Path, input_path: Path) -> bool:
    """Return whether `path` is absent, empty, or a reordering of the drill file `input_path`.

    A reordered drill file has no marker, since it holds only the input's lines.
    """
    if not path.is_file() or not path.stat().st_size:
        return True
    try:
        return _count_drill_lines(path) == _count_drill_lines(input_path)
    except ValueError:
        return False


def _count_drill_lines(path: Path) -> Counter[Any]:
    """Count a drill file's lines, with each move replaced by its tool and resolved positions."""
    _, data = format_detection.load_file(path)
    program = excellon.parse_program(format_detection.decode_bytes(data, None))
    lines: list[Any] = [line.rstrip() for line in program.lines]
    for block in program.blocks:
        for step in block.steps:
            lines[step.line_indices[0]] = block.tool, *step.positions
    return Counter(lines)
