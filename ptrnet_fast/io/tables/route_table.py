"""Recovery of a problem from the route table that `write_solution` wrote for it."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ptrnet_fast.io.numbers import is_number, parse_numbers
from ptrnet_fast.io.source import Options, format_list
from ptrnet_fast.io.tables.rows import Table

FORMULA = re.compile(r"['\s]*[-=+@]")
"""Text that a spreadsheet evaluates, once any leading apostrophes are removed."""

_FLEET_COLUMNS = {"arrival", "finish", "breaks", "load", "capacity", "unserved", "fleet", "map"}
_FLEET_COLUMNS |= {f"{name}_{n}" for name in ("load", "capacity") for n in range(2, 17)}
_TOUR_COLUMNS = {"leg", "running_distance", "fixed", "metric"}
TRAILING_COLUMNS = _FLEET_COLUMNS | _TOUR_COLUMNS  # these follow the input's columns


def get_computed_columns(is_batch: bool, is_fleet: bool) -> set[str]:
    """Return the column names that a route table reserves. Input columns are renamed for them."""
    names = {"stop", "index", *_TOUR_COLUMNS} | ({"instance"} if is_batch else set())
    return names | {"vehicle", "vehicle_name", *_FLEET_COLUMNS} if is_fleet else names


@dataclass(frozen=True)
class RouteTable:
    """One instance's rows, with each stop once, and the fields that its own columns store."""

    table: Table
    options: Options
    is_fleet: bool
    has_plain_times: bool
    fields: dict[str, Any]


def unescape_formulas(table: Table) -> None:
    """Remove the apostrophes that keep CSV text from being evaluated."""
    for cells in [table.names, *table.columns] if table.separator else ():
        if "'" in "".join(cells):
            cells[:] = [c[1:] if c[:1] == "'" and FORMULA.match(c) else c for c in cells]


def split_route_table(table: Table, options: Options, has_vehicles: bool) -> list[RouteTable]:
    unescape_formulas(table)
    if table.names[0] != "instance":
        return [_read_route(table, options, has_vehicles)]
    groups = table.group_rows(0)
    return [_read_route(table.select_rows(rows), options, has_vehicles) for rows in groups.values()]


def _read_route(table: Table, options: Options, has_vehicles: bool) -> RouteTable:
    is_fleet = "vehicle" in table.names[: table.names.index("stop")]
    own_names = get_computed_columns(table.names[0] == "instance", is_fleet)
    own_columns = {name: column for column, name in enumerate(table.names) if name in own_names}
    table.own_columns = set(own_columns.values())
    cells = {name: table.columns[column] for name, column in own_columns.items()}
    metrics = sorted(set(filter(None, cells.get("metric", ()))))
    has_points = bool({"x", "lat"} & set(table.names))
    if len(metrics) > 1 and options.metric is None:
        raise ValueError(
            f"the rows have the metrics {format_list(metrics)}; choose one with metric="
        )
    if metrics == ["explicit"] and not options.matrix and not (options.metric and has_points):
        alternative = ", or measure between the coordinates with metric=" * has_points
        raise ValueError(f"this route's costs came from a matrix; pass it as matrix={alternative}")
    stored_metric = next((metric for metric in metrics if metric != "explicit"), None)
    options = replace(options, metric=options.metric or stored_metric, depot_at=None)

    fields = _read_fleet(table, cells) if is_fleet and not has_vehicles else {}
    rows = list(range(len(table)))
    if is_fleet or "explicit" in metrics:  # the depot recurs, and a matrix is in the input's order
        indices = parse_numbers(cells["index"], ".", table.format_row, frozenset({""}))
        # NaN sorts last, so that rows which were added without an index become new stops.
        distinct, first_rows = np.unique(indices, return_index=True, equal_nan=False)
        has_one_depot = "0" in cells["stop"] and "listed" not in cells.get("fleet", ())
        if is_fleet and has_one_depot and options.depot is None:
            depot = np.searchsorted(distinct, indices[cells["stop"].index("0")])
            options = replace(options, depot=int(depot))
        rows = first_rows.tolist()
        for row in sorted(set(range(len(table))) - set(rows)):
            if cells["stop"][row] not in ("0", "end"):
                raise ValueError(
                    f"{table.format_row(row)} repeats an index; leave it blank for a new stop"
                )
        table = table.select_rows(rows)
    if any(cells.get("fixed", ())):
        starts = np.flatnonzero([cell == "yes" for cell in cells["fixed"]])
        edges = np.column_stack([starts, (starts + 1) % len(cells["fixed"])])
        fields["fixed_edges"] = np.argsort(rows)[edges % len(rows)]
    has_plain_times = any(map(is_number, cells.get("arrival", ())[:1]))
    return RouteTable(table, options, is_fleet, has_plain_times, fields)


def _read_fleet(table: Table, cells: dict[str, list[str]]) -> dict[str, Any]:
    """Return the `vehicles` and `capacity` that the plan was made with."""
    size = next(filter(None, cells.get("fleet", ())), "")
    fields: dict[str, Any] = {"vehicles": int(size)} if re.fullmatch(r"\d{1,9}", size) else {}
    values = parse_numbers(cells.get("capacity", []), ".", table.format_row, frozenset({"", "inf"}))
    by_vehicle = dict(zip(cells["vehicle"], np.nan_to_num(values, nan=np.inf), strict=False))
    by_vehicle.pop("", None)
    capacities = [by_vehicle[key] for key in sorted(by_vehicle, key=lambda key: (len(key), key))]
    is_mixed = len(set(capacities)) > 1
    if (size and not fields) or (
        is_mixed and fields.get("vehicles") not in (None, len(capacities))
    ):
        raise ValueError("this plan does not store its vehicles; pass their table as vehicles=")
    return fields | ({"capacity": capacities if is_mixed else capacities[0]} if capacities else {})
