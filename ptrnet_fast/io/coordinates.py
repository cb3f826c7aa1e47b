"""Coordinates that are not plain numbers: pairs in one cell, and sexagesimal angles."""

import re

_NUMBER = r"([-+\N{MINUS SIGN}]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)°?"
PAIR = re.compile(rf"(point\s*\(|[(\[])?\s*{_NUMBER}(?:\s*[,;/]\s*|\s+){_NUMBER}\s*[)\]]?", re.I)
"""Two coordinates in one cell. The groups are the opening bracket and the two numbers."""

_PART = r"(\d{1,3}(?:[.,]\d+)?)"
_ANGLE = re.compile(
    rf"([-NSEW]?) ?{_PART} ?(?:[°º] ?(?:{_PART} ?['\N{{PRIME}}\N{{RIGHT SINGLE QUOTATION MARK}}] ?"
    rf"(?:{_PART} ?(?:''|[\"\N{{DOUBLE PRIME}}\N{{RIGHT DOUBLE QUOTATION MARK}}]))?)?)? ?([NSEW]?)"
)


def parse_angle(cell: str, hemispheres: str = "NSEW") -> float | None:
    """Parse `59.91 N` or `59°54'36"N` as degrees. A letter must be one of `hemispheres`."""
    if not (match := _ANGLE.fullmatch(cell.strip())):
        return None
    sign = match[1] + match[5]
    parts = [float(part.replace(",", ".")) for part in match.group(2, 3, 4) if part]
    is_plain_number = not sign.strip("-") and len(parts) == 1
    if is_plain_number or sign not in ("", "-", *hemispheres):
        return None
    if any(part >= 60 for part in parts[1:]) or any(part % 1 for part in parts[:-1]):
        return None
    degrees = sum(part / 60**index for index, part in enumerate(parts))
    return -degrees if sign in ("-", "S", "W") else degrees


def is_angle(cell: str) -> bool:
    return parse_angle(cell) is not None


def convert_angles(cells: list[str], hemispheres: str, decimal: str) -> list[str]:
    """Return `cells` with each angle rewritten as decimal degrees."""
    text = "".join(cells)
    if not any(marker in text for marker in "NSEW°º"):
        return cells
    angles = [parse_angle(cell, hemispheres) for cell in cells]
    return [
        cell if angle is None else f"{angle:.13f}".replace(".", decimal)
        for cell, angle in zip(cells, angles, strict=True)
    ]
