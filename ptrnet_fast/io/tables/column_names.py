"""The vocabulary of column names, and lookup of columns by name."""

import itertools
import re
from collections.abc import Collection, Sequence
from functools import lru_cache

COORDINATE_WORDS = {
    axis: {
        word for part in ("", "coord", "coordinate", "pos") for word in (axis + part, part + axis)
    }
    for axis in "xyz"
}
COORDINATE_WORDS["x"].add("easting")
COORDINATE_WORDS["y"].add("northing")
COORDINATE_WORDS["lat"] = {"lat", "latitude", "latitud", "latitudine", "breitengrad"}
COORDINATE_WORDS["lat"].add("breedtegraad")
COORDINATE_WORDS["lon"] = {"lon", "long", "lng", "longitude", "longitud", "longitudine"}
COORDINATE_WORDS["lon"] |= {"lengtegraad", "längengrad", "laengengrad"}
GEOGRAPHIC_PAIR_WORDS = {"coordinates", "coordinate", "coords", "coord", "location", "gps"}
GEOGRAPHIC_PAIR_WORDS |= {"geometry", "geom", "wkt", "geolocation"}
COST_WORDS = {"cost", "distance", "dist", "length", "weight", "km", "miles", "meters", "metres"}
COST_WORDS |= {"duration", "time", "minutes", "seconds"}
NAME_WORDS: tuple[str, ...] = ("name", "label", "customer", "city", "id", "stop", "place", "node")
NAME_WORDS += ("address", "town", "site", "client")  # in order of preference

_SOURCE_WORDS = {"from", "source", "origin", "src", "start", "tail", "i", "u", "von"}
_TARGET_WORDS = {"to", "target", "destination", "dest", "dst", "end", "head", "j", "v", "nach"}
_NODE_WORDS = {"node", "city", "id", "stop", "point", "place", "location", "vertex", "town", "site"}

# The patterns below match a name's words, joined by spaces.
_UNITS = {"weight": "kgs?|t|tonnes?|tons?|lbs?|g", "volume": "m3|cbm|l|lit(?:re|er)s?|ft3|cuft"}
_QUANTITIES = {
    "weight": f"weight|wt|mass|payload|gewicht|poids|peso|{_UNITS['weight']}",
    "volume": f"volume|vol|volumen|cube|cubic|{_UNITS['volume']}",
    **{noun: f"{noun}(?:e?s)?" for noun in ("pallet", "parcel", "package", "box", "crate", "seat")},
}
_LOAD = (
    r"(?:(?:total|order|gross|delivery|number of) )?(?:load|quantity|qty|weight|volume|kg|cbm|"
    rf"parcels|packages|pallets|boxes|crates)(?: (?:m|{'|'.join(_UNITS.values())}))?|m3"
)
_WINDOW = r"(?:delivery |time )?(?:windows?|tw|timewindow|slot|timeslot|time)"
_VISIT = r"(?:deliver|delivery|arrive|arrival|visit|service|pickup)"
STOP_PATTERNS = {
    "window": r"(?:delivery |time )?windows?|(?:delivery|time) ?slot|tw|timewindows?|"
    r"(?:opening|delivery) hours",
    "earliest": rf"(?:.* )?earliest(?: .*)?|{_WINDOW} ?(?:start|from|begin|opens?|early)|"
    r"(?:ready|opens?|opening)(?: ?time| at)?|not before",
    "latest": rf"(?:.* )?latest(?: .*)?|{_WINDOW} ?(?:end|to|until|closes?|late)|"
    r"(?:due|closes?|closing|deadline)(?: ?time| at| by)?|not after",
    "service": r"(?:service|dwell|unload(?:ing)?|handling) ?(?:times?|duration)|"
    r"stop (?:time|duration)",
    "skills": r"(?:required )?skills?(?: required)?",
    "priority": r"priority|priorities|prio",
    "shipment": r"shipment(?: id| no| number)?",
    "depot": r"(?:is ?)?depot(?: flag)?",
}
NUMERIC_STOP_PATTERNS = {
    "window": r"slot",
    "earliest": rf"(?:start|from|begin|early|after)(?: ?time)?|"
    rf"{_VISIT} (?:start|from|after)(?: time)?",
    "latest": r"(?:end|to|until|late|before)(?: ?time)?|due ?date|"
    rf"{_VISIT} (?:end|until|before|by)(?: time)?",
    "service": r"service|dwell|unload(?:ing)?|handling|duration",
    "pickup": rf"(?:pick ?ups?|collect(?:ion)?|returns?)(?: (?:{_LOAD}|demand|amount))?",
    "demand": rf"(?:.* )?demands?(?: .*)?|{_LOAD}",
}
"""Names that have other meanings too. They apply only to columns of numbers or times."""

VEHICLE_PATTERNS = {
    "name": r"(?:(?:vehicle|van|truck|robot) ?)?(?:name|id|label)|vehicle|van|truck|robot",
    "count": r"count|number of vehicles|available vehicles",
    "start": r"start(?: (?:depot|location|stop|node|at))?|depot|home|base",
    "end": r"end(?: (?:depot|location|stop|node|at))?",
    "start_x": r"(?:(?:start|home) )?x",
    "start_y": r"(?:(?:start|home) )?y",
    "start_lat": r"(?:(?:start|home) )?lat(?:itude)?",
    "start_lon": r"(?:(?:start|home) )?(?:lon|lng|long|longitude)",
    "capacity": rf"(?:.* )?capacit(?:y|ies)(?: .*)?|(?:max(?:imum)? )?(?:{_LOAD}|payload(?: kg)?)",
    "window": r"(?:time )?window|shift|working hours",
    "earliest": r"earliest(?: start)?|(?:shift|window|tw|available) (?:start|from)|start time|from",
    "latest": r"latest(?: end)?|(?:shift|window|tw|available) (?:end|to|until)|end time|until|to",
    "max_duration": r"max(?:imum)? (?:duration|shift|hours|time)|shift length",
    "max_distance": r"(?:max(?:imum)? (?:distance|range)|range)(?: km| mi| miles| m)?|max km",
    "fixed_cost": r"fixed cost",
    "distance_cost": r"distance cost|cost per (?:km|mile|distance)",
    "skills": r"skills?",
    "breaks": r"breaks?|lunch(?: break)?",
    "break_earliest": r"(?:break|lunch) (?:earliest|from)",
    "break_latest": r"(?:break|lunch) latest",
    "break_duration": r"(?:break|lunch) (?:duration|length)",
}

# Words in the name of a column without a role that may nevertheless hold a constraint. The
# distinctive ones also match within a word, as in "jobstarttime".
WINDOW_HINT = (
    r"\w*(?:window|earliest|latest|deadline|start|opening|closing)\w*|tw|slot|opens?|closes?|ready|"
    r"due|early|late|begin|end|from|until|till|after|before|eta|arrival|appointment|von|bis"
)
DURATION_HINT = (
    r"\w*(?:time|hour|minute|duration|service|dwell|unload)\w*|mins?|secs?|seconds|wait(?:ing)?|"
    r"break|shift|stay|\w*(?:zeit|dauer)"
)
LOAD_HINT = "|".join(_QUANTITIES.values()) + (
    r"|\w*(?:weight|volume|demand|qty|quantity|size|units|pallet|parcel|carton|pickup)\w*|loads?|"
    r"amount|items|pieces|pcs|cases|colli|menge|passengers|pick up|deliver(?:y|ies)"
)
FLEET_HINT = r"vehicle|truck|capacity|skills?|requires|requirements?|priority|predecessor"
VEHICLE_HINT = r"max|maximum|limit|cost|range|speed|battery|lunch|available|active|skills?|"
VEHICLE_HINT += f"{WINDOW_HINT}|{DURATION_HINT}|{LOAD_HINT}"
ORDINARY_NAME = (
    r"\b(?:notes?|comments?|remarks?|instructions?|description|created|updated|modified|timestamp|"
    r"ordered at|order (?:date|time)|price|cost|charge|fee|balance|payment|amount due|"
    r"eur|usd|gbp|phone|tel|lifetime|time ?zone)\b|"
    r"\b(?:id|no|nr|number|code|zip|postcode|ref|x|y|z|lat|lon|lng|latitude|longitude)$"
)


@lru_cache(maxsize=1024)
def split_words(name: str, keep_units: bool = False) -> tuple[str, ...]:
    """Split `pickupLat (deg)` into ("pickup", "lat"), plus "deg" with `keep_units`."""
    text = name[:200] if keep_units else re.sub(r"\([^()]*\)|\[[^\[\]]*\]", " ", name[:200])
    text = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", text)
    return tuple(re.findall(r"(?:m|ft)3|[^\W\d_]+", text.lower().replace("³", "3")))


def contains_word(name: str, pattern: str) -> bool:
    return bool(re.search(rf"\b(?:{pattern})\b", " ".join(split_words(name, True))))


def get_quantity(name: str) -> tuple[str, str]:
    """Return what a load or capacity column measures and its unit, such as ("weight", "kg")."""
    for quantity, pattern in _QUANTITIES.items():
        if contains_word(name, pattern):
            words = split_words(name, True)
            unit = next((w for w in words if re.fullmatch(_UNITS.get(quantity, ""), w)), "")
            return quantity, "m3" if unit == "cbm" else re.sub(r"s$|on+es?$|it..s?$", "", unit)
    return "".join(re.findall(r"\d+$", name)), ""


def find_columns(names: Sequence[str], words: Collection[str]) -> list[int]:
    """Return the columns whose name is one of `words` or, if there are none, contains one."""
    return (
        [column for column, name in enumerate(names) if name.lower() in words]
        or [column for column, name in enumerate(names) if "".join(split_words(name)) in words]
        or [column for column, name in enumerate(names) if set(split_words(name)) & set(words)]
    )


def find_column_pair(names: Sequence[str], *word_sets: Collection[str]) -> list[list[int]]:
    """Return the columns for each of two word sets, or [] unless both exist and are disjoint."""
    first, second = (find_columns(names, words) for words in word_sets)
    return [first, second] if first and second and not set(first) & set(second) else []


def find_coordinate_candidates(names: Sequence[str]) -> dict[tuple[str, str], list[list[int]]]:
    """Return the candidate columns for ("x", "y") and ("lat", "lon"), where both axes have one."""
    return {
        axes: columns
        for axes in (("x", "y"), ("lat", "lon"))
        if (columns := find_column_pair(names, *map(COORDINATE_WORDS.__getitem__, axes)))
    }


def select_column(names: Sequence[str], selector: str) -> int | None:
    """Return the column that has the name `selector`, or else that number from 1."""
    if selector in names:
        return names.index(selector)
    if selector.casefold() in (folded_names := [name.casefold() for name in names]):
        return folded_names.index(selector.casefold())
    is_number = selector.isdecimal() and len(selector) < 10 and 1 <= int(selector) <= len(names)
    return int(selector) - 1 if is_number else None


def select_columns(names: Sequence[str], selectors: Sequence[str]) -> list[int]:
    """Return the column of each selector, or [] if one is missing."""
    columns = [c for selector in selectors if (c := select_column(names, selector)) is not None]
    return columns if len(columns) == len(selectors) else []


def get_pair_order(name: str) -> str:
    """Return the axis order that a pair column's name states: "lat lon", "lon lat", "x y" or ""."""
    text = " ".join(re.findall(r"[a-z]+", name[:200].lower()))
    if re.search(r"lat(itude)? ?(lon|lng)", text):
        return "lat lon"
    if re.search(r"(lon|lng)(g|gitude)? ?lat", text):
        return "lon lat"
    return "x y" if re.search(r"\bx ?y\b", text) else ""


def is_pair_name(name: str) -> bool:
    words = GEOGRAPHIC_PAIR_WORDS | {"position", "point", "xy"}
    return bool(words.intersection(split_words(name)) or get_pair_order(name))


def find_edge_endpoints(names: Sequence[str]) -> tuple[int, int] | None:
    """Return the source and target columns of an edge list."""
    if len(names) < 3:
        return None
    names = ["" if contains_word(name, "time|tw|window|slot") else name for name in names]
    words = [set(split_words(name)) for name in names]
    if endpoints := find_column_pair(names, _SOURCE_WORDS, _TARGET_WORDS):
        pairs = list(itertools.product(endpoints[0][:10], endpoints[1][:10]))
        matching = (p for p in pairs if words[p[0]] - _SOURCE_WORDS == words[p[1]] - _TARGET_WORDS)
        return next(matching, pairs[0])
    is_pair = words[0] & words[1] & _NODE_WORDS and "name" not in words[0] ^ words[1]
    return (0, 1) if is_pair and words[2] & COST_WORDS else None


def is_route_header(names: Collection[str]) -> bool:
    """Return whether these are the columns of a table that `write_solution` wrote."""
    return "running_distance" in names and all(name in names for name in ("stop", "index", "leg"))
