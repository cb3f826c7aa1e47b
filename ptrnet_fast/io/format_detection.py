"""File format detection by content, text decoding, and errors for unsupported formats."""

import io
import re
from pathlib import Path
from typing import BinaryIO, Literal

Container = Literal["npy", "npz", "xlsx", "text"]

MAX_FILE_BYTES = 2**29

_EXPORT_HINT = "save it as CSV, .xlsx or GeoJSON"
_EXTRACT_HINT = "extract it first"

# Each table maps a signature to (format name, hint).
_UNSUPPORTED_MAGIC_BYTES = {
    b"\xd0\xcf\x11\xe0": (
        "an old Excel workbook (.xls), or one with a password",
        "save it as .xlsx",
    ),
    b"%PDF-": ("a PDF document", _EXPORT_HINT),
    b"\x89PNG": ("a PNG image", _EXPORT_HINT),
    b"\xff\xd8\xff": ("a JPEG image", _EXPORT_HINT),
    b"\x1f\x8b": ("a gzip archive", _EXTRACT_HINT),
    b"BZh91AY": ("a bzip2 archive", _EXTRACT_HINT),
    b"\xfd7zXZ": ("an xz archive", _EXTRACT_HINT),
    b"\x28\xb5\x2f\xfd": ("a Zstandard archive", _EXTRACT_HINT),
    b"7z\xbc\xaf": ("a 7z archive", _EXTRACT_HINT),
    b"Rar!\x1a": ("a RAR archive", _EXTRACT_HINT),
    b"PAR1\x15": ("a Parquet file", _EXPORT_HINT),
    b"ARROW1\0": ("an Arrow or Feather file", _EXPORT_HINT),
    b"SQLite format": ("an SQLite database or a GeoPackage", _EXPORT_HINT),
    b"\0\0\x27\x0a": ("a shapefile", _EXPORT_HINT),
    b"\x89HDF": ("an HDF5 file", "save the array as .npy"),
    b"MATLAB 5.0 MAT": ("a MATLAB file", "save the array as .npy or CSV"),
    b"{\\rtf": ("an RTF document", _EXPORT_HINT),
} | {
    bytes([0x80, protocol]): ("a pickle, which could run code", "save the array as .npy")
    for protocol in range(2, 6)
}
_UNSUPPORTED_ZIP_MEMBERS = {
    "content.xml": ("an OpenDocument file", "save it as .xlsx or CSV"),
    "workbook.bin": ("a binary Excel workbook (.xlsb)", "save it as .xlsx"),
    "word/document.xml": ("a Word document", _EXPORT_HINT),
    ".iwa": ("a Numbers document", _EXPORT_HINT),
    ".kml": ("a KMZ file", "convert it to GeoJSON or GPX"),
    "data.pkl": ("a torch file, which could run code", "save the array as .npy"),
}
_UNSUPPORTED_TEXT_PATTERNS = {
    r"\A\s*<(?s:.{0,1000}?)(?<=<)kml\b": ("a KML file", "convert it to GeoJSON or GPX"),
    r"\A\s*<(?s:.{0,1000}?)(?<=<)(?i:html|table)\b": ("an HTML page", _EXPORT_HINT),
    r"\A\s*<(?s:.{0,1000}?)(?<=<)svg\b": ("an SVG drawing", _EXPORT_HINT),
    r"\A\s*<(\?xml|\w+(>\s*<|\s+\w+=))": ("an XML file", _EXPORT_HINT),
    r'\A\s*(```|//|/\*).*\n\s*[\[{]\s*["{\[]': (
        "JSON after a comment or a Markdown fence",
        "remove that line",
    ),
    r"^%FS[LT][AI]X": ("a Gerber file", "pass the board's Excellon drill file"),
    r"^ *0\nSECTION$": ("a DXF drawing", _EXPORT_HINT),
    r"^(N\d+ )?G0?[01] ?[XYZ]-?[\d.]": ("G-code", _EXPORT_HINT),
}


def _make_unsupported_error(format_name: str, hint: str) -> ValueError:
    return ValueError(f"the file is {format_name}, which is not supported; {hint}")


def load_file(path: Path) -> tuple[Container, bytes]:
    """Return the file's container format and, for "xlsx" and "text", its contents."""
    with path.open("rb") as file:
        header = file.read(16)
        if header.startswith(b"\x93NUMPY") or path.suffix.lower() == ".npy":
            return "npy", b""
        for magic_bytes, (format_name, hint) in _UNSUPPORTED_MAGIC_BYTES.items():
            if header.startswith(magic_bytes):
                raise _make_unsupported_error(format_name, hint)
        is_zip = header.startswith((b"PK\x03\x04", b"PK\x05\x06"))
        if is_zip and _detect_zip_format(path) == "npz":
            return "npz", b""
        return "xlsx" if is_zip else "text", header + _read_remainder(file, path)


def _read_remainder(file: BinaryIO, path: Path) -> bytes:
    """Read in chunks, since the size of a pipe is not known in advance."""
    byte_count = path.stat().st_size
    _check_file_size(byte_count)
    buffer = io.BytesIO()
    while chunk := file.read(2**24 if byte_count > 2**16 else 2**16):
        buffer.write(chunk)
        _check_file_size(buffer.tell())
    return buffer.getvalue()


def _check_file_size(byte_count: int) -> None:
    if byte_count > MAX_FILE_BYTES:
        raise ValueError(
            f"the file's {byte_count:,} bytes exceed the limit of {MAX_FILE_BYTES >> 20} MiB"
        )


def _detect_zip_format(path: Path) -> Container:
    import zipfile  # slow to import

    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, OSError) as error:
        raise ValueError(
            f"the file is a truncated or corrupt workbook or archive ({error})"
        ) from error
    names = [member.filename for member in members]
    if names and all(name.endswith(".npy") for name in names):
        return "npz"
    if any(name.endswith("workbook.xml") for name in names):
        _check_file_size(sum(member.file_size for member in members))
        return "xlsx"
    for suffix, (format_name, hint) in _UNSUPPORTED_ZIP_MEMBERS.items():
        if any(name.endswith(suffix) for name in names):
            raise _make_unsupported_error(format_name, hint)
    raise _make_unsupported_error("a zip archive", _EXTRACT_HINT)


def decode_bytes(data: bytes, encoding: str | None) -> str:
    """Decode `data`. Invalid bytes become surrogates, so that an error can name their line."""
    try:
        return data.decode(encoding or "utf-8", "surrogateescape")
    except LookupError as error:
        raise ValueError(f"encoding= must name a text encoding, got {encoding!r}") from error


def decode_text(data: bytes, encoding: str | None) -> str:
    """Decode `data`, strip the byte-order mark and normalise line endings to LF."""
    text = decode_bytes(data, encoding).removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def get_xml_encoding(data: bytes) -> str | None:
    """Return the encoding in the XML declaration that `data` starts with, if any."""
    match = re.match(rb"""\s*<\?xml[^>]{0,100}encoding\s*=\s*["']([\w.-]+)""", data[:256])
    # A declaration that is legible as ASCII is not in UTF-16, whatever it states.
    return match[1].decode() if match and b"-16" not in match[1] else None


def reject_invalid_bytes(text: str, encoding: str | None) -> None:
    if (not text.isascii() or "\0" in text) and (match := re.search("[\0\ud800-\udfff]", text)):
        line_number = text.count("\n", 0, match.start()) + 1
        raise ValueError(
            f"line {line_number} is not {encoding or 'UTF-8'} text; pass the file's encoding, such "
            'as encoding="cp1252" or encoding="utf-16", or save it as "CSV UTF-8"'
        )


def reject_unsupported_text(text: str) -> None:
    for pattern, (format_name, hint) in _UNSUPPORTED_TEXT_PATTERNS.items():
        if re.search(pattern, text[:4096], re.MULTILINE):
            raise _make_unsupported_error(format_name, hint)
