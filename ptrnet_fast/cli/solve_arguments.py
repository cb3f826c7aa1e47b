"""The arguments of the `solve` command."""

import argparse
import re
from pathlib import Path
from typing import Any

from ptrnet_fast.io.files import DECIMAL_MARKS, HIDDEN_ROW_MODES, TIME_UNITS
from ptrnet_fast.solving.instance import METRICS
from ptrnet_fast.solving.tsp import INITIAL_TOURS
from ptrnet_fast.solving.vrp import OBJECTIVES

READER_OPTIONS = (
    *("columns", "column_map", "ignore", "time_unit", "hidden_rows", "decimal", "encoding"),
    *("sheet", "matrix", "cost", "symmetric", "depot_at", "speed"),
)
TOUR_OPTIONS = ("end", "model", "plot_greedy")
FLEET_OPTIONS = (
    *("vehicles", "capacity", "speed", "max_duration", "objective"),
    *("depot", "depot_at", "now"),
)


class _ColumnMapAction(argparse.Action):
    """Collects `ROLE=COLUMN` arguments into a list of columns for each role."""

    def __call__(
        self, parser: Any, namespace: Any, values: Any, option_string: str | None = None
    ) -> None:
        namespace.column_map = namespace.column_map or {}
        for value in values:
            role, _, column = value.partition("=")
            if not (role and column):
                raise argparse.ArgumentError(self, f"expected ROLE=COLUMN, got {value!r}")
            namespace.column_map.setdefault(role.strip().lower(), []).append(column)


def _parse_capacity(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.split("/")))
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected 1200 or 1200/8, got {text!r}") from None


def _parse_integer_or_name(text: str) -> int | str:
    return int(text) if re.fullmatch(r"-?\d{1,18}", text) else text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="stops, a matrix, a benchmark or a drill file")
    add("--time-limit", type=float, metavar="S", help="seconds per instance (default: fixed work)")
    add("--effort", type=float, metavar="E", help="multiple of the default work; 0 for no search")
    add("--open", action="store_true", help="do not return to the first stop")
    add("--start", type=int, metavar="I", help="index of the first stop in the file, from 0")
    add("--end", type=int, metavar="I", help="index of the last stop, with --open")
    add("--initial", metavar="I", help=f"{', '.join(INITIAL_TOURS)}, or a route file to start from")
    add("--model", help="a bundled name or a model file, for --initial network")
    add("--seed", type=int, default=0, help="random seed of the search (default 0)")

    add = parser.add_argument_group("input").add_argument
    add("--metric", type=str.lower, choices=METRICS, metavar="M", help=", ".join(METRICS))
    add("--columns", nargs="+", metavar="C", help="x y [z], or lat lon: names or numbers from 1")
    add(
        "--map",
        dest="column_map",
        nargs="+",
        action=_ColumnMapAction,
        metavar="ROLE=COLUMN",
        help="assign columns to roles, such as demand=Kilos or latest='Deliver by'",
    )
    add("--ignore", nargs="+", action="extend", metavar="C", help="columns or keys to leave unused")
    add("--time-unit", choices=TIME_UNITS, help="of times that have no unit")
    add("--hidden-rows", choices=HIDDEN_ROW_MODES, help="of a worksheet that has such")
    add(
        "--decimal",
        choices=DECIMAL_MARKS,
        metavar="MARK",
        help="'.' or ',', for numbers like 1.200",
    )
    add("--encoding", metavar="E", help="of text files (default UTF-8)")
    add("--sheet", metavar="S", help="the worksheet, or the array of a .npz")
    add("--matrix", type=Path, metavar="FILE", help="the costs between the stops")
    add("--cost", metavar="C", help="a column, a worksheet, or a response's durations or distances")
    add(
        "--symmetric",
        action=argparse.BooleanOptionalAction,
        help="mirror a matrix's filled triangle, or read every entry as it is",
    )

    add = parser.add_argument_group("fleet (any of these selects the fleet solver)").add_argument
    add(
        "--vehicles",
        type=_parse_integer_or_name,
        metavar="COUNT|FILE|SHEET",
        help="a count (default: unlimited), or a table with a row for each vehicle",
    )
    add(
        "--capacity",
        type=_parse_capacity,
        nargs="+",
        metavar="Q",
        help="of all vehicles, or of each; 1200/8 for two load dimensions",
    )
    add("--speed", type=float, metavar="V", help="distance per hour, or per unit of plain times")
    add("--max-duration", type=float, metavar="T", help="the longest shift, in that unit of time")
    add("--objective", choices=OBJECTIVES, help="(default distance)")
    add("--depot", type=_parse_integer_or_name, metavar="INDEX|NAME", help="(default: the file's)")
    add("--depot-at", type=float, nargs=2, metavar=("A", "B"), help="add a depot as stop 0")
    add("--now", metavar="TIME", help="re-plan at this time, while --initial is being driven")

    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print the result as JSON")
    add(
        "--output",
        type=Path,
        metavar="OUT",
        help=".xlsx, .csv, .json, .tour, .sol, .geojson, .gpx or .drl",
    )
    add("--plot", type=Path, metavar="OUT", help="plot the routes to a .png, .svg or .pdf file")
    add("--plot-greedy", action="store_true", help="add a panel with the network's greedy tour")
    add("--force", action="store_true", help="replace an OUT that this command did not write")
