"""Detection of unused JSON keys and array names that may hold a constraint."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from ptrnet_fast.io.source import format_list

_CONSTRAINT_NAME = re.compile(
    r"capacit|demand|window|depot|vehicle|fleet|truck|driver|shift|skill|priorit|prize|penalt|"
    r"pick.?up|deliver|shipment|backhaul|deadline|earliest|latest|service|duration|speed|"
    r"max|limit|weight|volume|quantit|preced|break|warehouse|"
    r"(?<![a-z])(?:tw|due|ready|loads?|origin|start|end|home|lat|latitude|x)(?![a-z])"
)
_MAX_DEPTH = 3


def reject_constraint_keys(
    unused: Mapping[str, Any], ignore: Collection[str], hint: str = ""
) -> None:
    """Raise if a key of `unused`, or a key nested in its value, is named like a constraint.

    Keys in `ignore` are accepted. `hint` is appended to the error message.
    """
    keys = [key for key in unused if key not in ignore and _has_constraint({key: unused[key]}, 0)]
    if keys:
        raise ValueError(
            f"{format_list(keys)} may hold constraints that are not supported in this format; "
            f"list them in ignore= to solve without them{hint}"
        )


def _has_constraint(value: Any, depth: int) -> bool:
    if depth <= _MAX_DEPTH and isinstance(value, dict):
        names = re.sub("(?<=[a-z])(?=[A-Z])", " ", " ".join(value)).lower()
        return bool(_CONSTRAINT_NAME.search(names)) or _has_constraint([*value.values()], depth)
    if depth <= _MAX_DEPTH and isinstance(value, list):
        return any(_has_constraint(item, depth + 1) for item in value if isinstance(item, dict))
    return False
