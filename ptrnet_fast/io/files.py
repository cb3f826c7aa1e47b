"""The public functions that read problems and write routes. See `docs/files.md`.

Readers and writers are imported on first use, which keeps `import ptrnet_fast` fast.
"""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ptrnet_fast.base import checks
from ptrnet_fast.base.atomic import StrPath, check_target, open_atomic
from ptrnet_fast.io.source import Options, attach_source, find_stop, get_source
from ptrnet_fast.solving import validation
from ptrnet_fast.solving.fleet_instance import FleetInstance, Plan
from ptrnet_fast.solving.instance import METRICS, Instance, Solution
from ptrnet_fast.solving.vrp import make_fleet_instance

if TYPE_CHECKING:
    from ptrnet_fast.io.routes import Routes

Result = Solution | Plan

MAX_WORKBOOK_STOPS = 60_000  # a worksheet holds at most 65,530 hyperlinks

TIME_UNITS = ("h", "min", "s", "hhmm")
HIDDEN_ROW_MODES = ("include", "skip")
DECIMAL_MARKS = (".", ",")


def read_instance(
    path: StrPath,
    metric: str | None = None,
    *,
    columns: Sequence[str | int] | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    matrix: StrPath | None = None,
    cost: str | None = None,
    depot: int | str | None = None,
    depot_at: Sequence[float] | None = None,
    column_map: Mapping[str, str | int | Sequence[str | int]] | None = None,
    ignore: str | Sequence[str] | None = None,
    time_unit: str | None = None,
    hidden_rows: str | None = None,
    decimal: str | None = None,
    vehicles: StrPath | None = None,
    symmetric: bool | None = None,
    speed: float | None = None,
) -> Instance | list[Instance]:
    """Read an instance, or a list of instances from a batch. The format is detected by content.

    A file with demands or times gives a `FleetInstance`. `instance.source.notes` records how the
    file was interpreted. Ambiguous input raises a `ValueError`.

    Args:
        path: a table (CSV, text, `.xlsx`) of stops, a matrix or an edge list; a benchmark file;
            GeoJSON or GPX; a VROOM problem or a routing service's response; `.npy` or `.npz`.
        metric: replaces the file's metric. "explicit" reads the numbers as a matrix.
        columns: the coordinate columns, by name or by number from 1: x, y and optionally z, or
            latitude and longitude for a spherical metric.
        encoding: of a text file; UTF-8 by default.
        sheet: a worksheet, by name or by number from 1, or an array of a `.npz`.
        matrix: a file with the costs between the stops in `path`.
        cost: selects among several costs: an edge list's column, a response's "durations" or
            "distances", or the worksheet or array of `matrix`.
        depot: the index or the name of the depot, which replaces the file's.
        depot_at: the coordinates of a depot, which is added as stop 0.
        column_map: for each role, such as "demand" or "earliest", its column or list of columns.
        ignore: columns, worksheets, JSON keys, TSPLIB keywords or `.npz` arrays to leave unused.
        time_unit: of times that have none: "h", "min", "s" or "hhmm".
        hidden_rows: "include" or "skip", for a worksheet with hidden rows.
        decimal: the decimal mark, "." or ",", for numbers such as 1.200.
        vehicles: the worksheet or the file that holds a vehicle table.
        symmetric: as for `Instance`: True mirrors a matrix's filled triangle, and False reads
            every entry as it is.
        speed: as for `solve_vrp`. A VROOM problem with coordinates may need it here, in km/h.
    """
    column_names = _to_strings(columns)
    if len(column_names) > 3 or not all(column_names):
        raise ValueError(
            "columns= must name two or three coordinates, or one column of pairs, "
            f"got {columns!r:.80}"
        )
    options = Options(
        metric=metric and validation.validate_choice(metric.lower(), "metric", METRICS),
        columns=column_names,
        encoding=encoding,
        sheet=None if sheet is None else str(sheet),
        cost=cost,
        depot=depot
        if isinstance(depot, str | None)
        else validation.validate_integer(depot, "depot"),
        depot_at=None if depot_at is None else _validate_point(depot_at, "depot_at"),
        column_map=tuple(
            (role, column)
            for role, value in (column_map or {}).items()
            for column in _to_strings(value)
        ),
        ignore=_to_strings(ignore),
        time_unit=time_unit and validation.validate_choice(time_unit, "time_unit", TIME_UNITS),
        hidden_rows=hidden_rows
        and validation.validate_choice(hidden_rows, "hidden_rows", HIDDEN_ROW_MODES),
        decimal=decimal and validation.validate_choice(decimal, "decimal", DECIMAL_MARKS),
        vehicles=None if vehicles is None else os.fspath(vehicles),
        symmetric=symmetric,
        speed=None if speed is None else validation.validate_number(speed, "speed"),
    )
    if matrix is None:
        result = _read_file(Path(path), options)
    else:
        result = _read_with_matrix(Path(path), Path(matrix), options)
    with checks.prefix_errors(path):
        if isinstance(result, list):
            return [_apply_fleet_fields(instance, options) for instance in result]
        return _apply_fleet_fields(result, options)


def _read_with_matrix(path: Path, matrix: Path, options: Options) -> Instance:
    from ptrnet_fast.io.matrix_join import join_matrix

    shared = "encoding", "cost", "ignore", "hidden_rows", "decimal", "symmetric"
    matrix_options = Options("explicit", **{name: getattr(options, name) for name in shared})
    costs = _read_file(matrix, matrix_options)
    if isinstance(costs, list):
        raise ValueError(f"matrix= must hold one matrix, but {matrix} is a batch of {len(costs)}")
    metric = None if options.metric == "explicit" else options.metric
    stops = _read_file(path, replace(options, metric=metric, matrix=costs))
    with checks.prefix_errors(path):
        if isinstance(stops, list) or stops.distances is not None:
            contents = f"a batch of {len(stops)}" if isinstance(stops, list) else "a matrix"
            raise ValueError(f"matrix= requires the file to hold one list of stops, got {contents}")
        return join_matrix(stops, costs, str(matrix))


def _to_strings(values: str | int | Sequence[str | int] | None) -> tuple[str, ...]:
    return (str(values),) if isinstance(values, str | int) else tuple(map(str, values or ()))


def _validate_point(values: Sequence[float], name: str) -> tuple[float, float]:
    if np.shape(values) != (2,):
        raise ValueError(f"{name}= must be two coordinates, got {values!r:.40}")
    return validation.validate_number(values[0], name), validation.validate_number(values[1], name)


def _read_file(path: Path, options: Options) -> Instance | list[Instance]:
    with checks.prefix_errors(path):
        result = _parse_file(path, options)
        title = path.stem.encode(errors="replace").decode()
        for instance in result if isinstance(result, list) else [result]:
            if options.metric == "explicit" and instance.distances is None:
                raise ValueError("expected a matrix, but the file holds coordinates")
            if options.metric not in (None, instance.metric):
                raise ValueError(f'metric="{options.metric}" needs points, not a distance matrix')
            vars(instance)["title"] = instance.title or title  # the instance is not yet shared
        return result


def _apply_fleet_fields(instance: Instance, options: Options) -> Instance:
    """Set the depot, the speed and a response's travel times, where the reader has not."""
    source = get_source(instance)
    fields: dict[str, Any] = {}
    if (depot := options.depot) is not None and not source.columns:
        fields["depot"] = find_stop(instance, depot, "depot") if isinstance(depot, str) else depot
    if options.speed is not None and getattr(instance, "speed", None) is None:
        fields["speed"] = options.speed
    is_plain = not isinstance(instance, FleetInstance)
    if is_plain and source.seconds is not None and source.cost_unit != "s":
        fields["durations"] = source.seconds
    return attach_source(make_fleet_instance(instance, fields), source) if fields else instance


def _parse_file(path: Path, options: Options) -> Instance | list[Instance]:
    from ptrnet_fast.io import format_detection

    container, data = format_detection.load_file(path)
    if options.sheet is not None and container not in ("xlsx", "npz"):
        raise ValueError(f"sheet= applies only to a workbook or a .npz, got {options.sheet!r}")
    if container == "text":
        encoding = options.encoding or format_detection.get_xml_encoding(data)
        text = format_detection.decode_text(data, encoding)
        return _parse_text(text, replace(options, encoding=encoding))
    if container == "xlsx":
        from ptrnet_fast.io import table_files

        return table_files.read_workbook(data, options)
    options.reject_table_options(f"a .{container} file")
    if container == "npz":
        from ptrnet_fast.io import npz

        return npz.read_problems(path, options)
    from ptrnet_fast.io import npy

    return npy.read_problems(path, options)


def _parse_text(text: str, options: Options) -> Instance | list[Instance]:
    from ptrnet_fast.io import excellon, format_detection, neural_datasets, sol, tsplib

    if tsplib.matches_format(text):
        from ptrnet_fast.io import vrp

        options.reject_table_options("a TSPLIB or VRPLIB file")
        entries = tsplib.parse_entries(text, options.ignore)
        if vrp.is_fleet_problem(entries):
            return vrp.read_problem(entries, options)
        return tsplib.read_problem(entries, options)
    from ptrnet_fast.io import cordeau, li_lim, solomon

    for matches_format, read_problem in (
        (solomon.matches_format, solomon.read_problem),
        (li_lim.matches_format, li_lim.read_problem),
        (cordeau.matches_format, cordeau.read_problem),
    ):
        if matches_format(text):
            options.reject_table_options("a benchmark file")
            return read_problem(text, options)
    if sol.matches_format(text):
        raise ValueError("the file is a plan, not a problem; use it for initial=")
    if excellon.matches_format(text):
        raise ValueError("the file is a drill file; use reorder_holes")

    format_detection.reject_invalid_bytes(text, options.encoding)
    if re.match(r'\s*(\{\s*["}]|\[\s*[\[{])', text):
        from ptrnet_fast.io import json_files

        return json_files.read_problem(text, options)
    if re.match(r"\s*<", text) and re.search(r"<gpx\b", text[:4096]):
        from ptrnet_fast.io import gpx

        return gpx.read_problem(text, options)
    format_detection.reject_unsupported_text(text)
    if neural_datasets.matches_format(text):
        options.reject_table_options("a neural test set")
        return neural_datasets.read_problems(text, options)
    from ptrnet_fast.io import table_files

    return table_files.read_text(text, options)


def read_examples(path: StrPath) -> list[tuple[Instance, NDArray[np.int64] | None]]:
    """Return (instance, reference tour or None) for every instance in a file."""
    result = read_instance(path)
    instances = result if isinstance(result, list) else [result]
    return [(instance, get_source(instance).tour) for instance in instances]


def read_tour(path: StrPath, instance: Instance, *, whole: bool = True) -> NDArray[np.int64]:
    """Read a TSPLIB `.tour` or `.opt.tour` file as zero-based indices into `instance`.

    With `whole=False`, the tour may omit some of the instance's cities.
    """
    from ptrnet_fast.io import tsplib

    with checks.prefix_errors(path):
        tour = tsplib.parse_tour(tsplib.parse_entries(_read_text(path)), instance)
        if whole and len(tour) != len(instance):
            raise ValueError(
                f"the tour has {len(tour):,} nodes, but the instance has {len(instance):,}"
            )
        return tour


def read_routes(path: StrPath, instance: Instance) -> list[NDArray[np.int64]]:
    """Read a VRPLIB `.sol` file as each vehicle's stops, without the depot."""
    from ptrnet_fast.io import sol

    with checks.prefix_errors(path):
        if not sol.matches_format(text := _read_text(path)):
            raise ValueError("expected lines such as 'Route #1: 5 3 7', found none")
        return sol.parse_routes(text, instance)


def read_plan(path: StrPath, instance: Instance, now: float | None = None) -> Plan:
    """Read a plan's `.csv` or `.xlsx` file for use as `initial`, in the indices of `instance`.

    Stops are matched by name and coordinates, and vehicles by name. The result has routes and
    times; its lengths and loads are zero. With `now`, a stop or vehicle that was used by then must
    still be in `instance`.
    """
    from ptrnet_fast.io import plan_reader

    return plan_reader.read_plan(path, instance, now)


def _read_text(path: StrPath) -> str:
    from ptrnet_fast.io import format_detection

    _, data = format_detection.load_file(Path(path))
    return format_detection.decode_text(data, None)


def check_route_path(
    path: StrPath, instance: Instance | Sequence[Instance], is_fleet: bool
) -> None:
    """Raise unless `write_solution` can write the format of `path` for `instance`."""
    from ptrnet_fast.io.routes import check_mappable

    if not isinstance(instance, Instance):
        check_target(path, [".csv"])
        return
    suffixes = [".json", ".sol"] if is_fleet else [".tour"]
    check_target(path, [".xlsx", ".geojson", ".gpx", *suffixes, ".csv"])
    if Path(path).suffix.lower() == ".xlsx" and len(instance) > MAX_WORKBOOK_STOPS:
        raise ValueError(
            f"cannot write {path}: {len(instance):,} stops exceed the limit of "
            f"{MAX_WORKBOOK_STOPS:,} for a workbook; write a .csv file"
        )
    if Path(path).suffix.lower() in (".geojson", ".gpx"):
        with checks.prefix_errors(f"cannot write {path}"):
            check_mappable(instance)


def write_solution(
    path: StrPath, instance: Instance | Sequence[Instance], solution: Result | Sequence[Result]
) -> None:
    """Write a tour or a plan atomically, in the format of the file extension.

    The extensions are `.csv`, `.xlsx`, `.geojson` and `.gpx`; `.tour` for a tour; and `.sol` and
    `.json` (VROOM's format) for a plan. A batch is written to one `.csv`. An existing file is
    replaced, unless it is read-only.
    """
    from ptrnet_fast.io.routes import Routes

    is_batch = not isinstance(instance, Instance)
    instances = [instance] if isinstance(instance, Instance) else instance
    results = [solution] if isinstance(solution, Solution | Plan) else solution
    if len(instances) != len(results):
        raise ValueError(f"instance has {len(instances)} entries, but solution has {len(results)}")
    batch = [Routes(*pair) for pair in zip(instances, results, strict=True)]
    check_route_path(path, instances if is_batch else batch[0].instance, isinstance(solution, Plan))
    data = _format_routes(batch, Path(path).suffix.lower(), is_batch)
    with open_atomic(path) as file:
        file.write(data if isinstance(data, bytes) else data.encode())


def _format_routes(batch: list["Routes"], suffix: str, is_batch: bool) -> str | bytes:
    from ptrnet_fast.io import geojson, gpx, route_csv, sol, tsplib, vroom_solution

    if suffix == ".csv":
        return route_csv.format_routes(batch, is_batch)
    (routes,) = batch
    if suffix == ".xlsx":
        from ptrnet_fast.io import route_workbook  # imports openpyxl, which is slow

        return route_workbook.format_routes(routes)
    if suffix == ".geojson":
        return geojson.format_routes(routes)
    if suffix == ".gpx":
        return gpx.format_routes(routes)
    if isinstance(routes.result, Solution):
        return tsplib.format_tour(routes.instance, routes.result)
    if suffix == ".json":
        return vroom_solution.format_plan(routes, routes.result)
    return sol.format_plan(routes.result)
