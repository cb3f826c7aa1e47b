"""VRPLIB solution files (`.sol`), which identify stops by their zero-based index."""

import re

import numpy as np
from numpy.typing import NDArray

from ptrnet_fast.io.source import GENERATOR, quote_text
from ptrnet_fast.solving.fleet_instance import Plan
from ptrnet_fast.solving.instance import Instance

_ROUTE_LINE = re.compile(r"^Route[ \t]*#?[ \t]*\d+[ \t]*:(.*)", re.MULTILINE)


def matches_format(text: str) -> bool:
    return _ROUTE_LINE.search(text[:4096]) is not None


def parse_routes(text: str, instance: Instance) -> list[NDArray[np.int64]]:
    routes = []
    for number, line in enumerate(_ROUTE_LINE.findall(text), 1):
        for token in line.split():
            if not (token.isdecimal() and len(token) < 16 and int(token) < len(instance)):
                raise ValueError(
                    f"route {number} must list stops from 0 to {len(instance) - 1}, "
                    f"got {quote_text(token)}"
                )
        routes.append(np.array([int(token) for token in line.split()], np.int64))
    return routes


def format_plan(plan: Plan) -> str:
    """Format a plan. Empty routes before the last used one are kept, to preserve vehicle order."""
    used_vehicles = (vehicle for vehicle, stops in enumerate(plan.routes, 1) if len(stops))
    lines = [
        " ".join([f"Route #{vehicle}:", *map(str, stops.tolist())])
        for vehicle, stops in enumerate(plan.routes[: max(used_vehicles, default=0)], 1)
    ]
    lines.append(f"Cost {plan.cost:.15g}")
    if plan.unserved:
        lines.append(" ".join(["Unserved:", *map(str, plan.unserved)]))
    return "\n".join([*lines, f"# {GENERATOR}\n"])
