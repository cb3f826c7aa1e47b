"""NumPy `.npz` archives: coordinates or matrices with tours, and neural benchmarks' fleets."""

import math
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptrnet_fast.base import arrays, checks
from ptrnet_fast.io import npy
from ptrnet_fast.io.constraint_keys import reject_constraint_keys
from ptrnet_fast.io.source import FileFleetInstance, Options, Source, format_list, quote_text
from ptrnet_fast.solving.instance import Instance

Shapes = dict[str, tuple[int, ...]]

_ARCHIVE_ERRORS = (
    *npy.HEADER_ERRORS,
    *(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError),
)
_TOUR_WORDS = ("tour", "solution", "route", "perm")

# The lower-case array names of each `FleetInstance` field.
_FLEET_ARRAY_NAMES = {
    "demands": ("demand", "demands", "node_demand", "demand_linehaul"),
    "depot": ("depot", "depots", "depot_xy", "depot_loc"),
    "capacity": ("capacity", "capacities", "vehicle_capacity"),
    "time_windows": ("time_windows", "time_window", "tw"),
    "service_times": ("service_time", "service_times"),
    "speed": ("speed",),
}


def read_problems(path: Path, options: Options) -> Instance | list[Instance]:
    """Read the one array of coordinates or distances, and the arrays that belong to it."""
    try:
        with zipfile.ZipFile(path) as archive:
            shapes = {
                member.removesuffix(".npy"): _read_shape(archive, member)
                for member in archive.namelist()
            }
    except _ARCHIVE_ERRORS as error:
        raise ValueError(f"the file is truncated or not a .npz file ({error})") from error
    shapes = {name: shape for name, shape in shapes.items() if name not in options.ignore}
    fleet_names = _find_fleet_arrays(shapes)
    tour_names = [name for name in shapes if any(word in name.lower() for word in _TOUR_WORDS)]
    reserved = [*tour_names, *fleet_names.values()]
    name = _select_array({key: shapes[key] for key in shapes if key not in reserved}, options)
    npy.check_shape(shapes[name])
    *batch_shape, node_count, _ = shapes[name]
    tour_shapes = (*batch_shape, node_count), (*batch_shape, node_count + 1)
    tour_names = [key for key in tour_names if shapes[key] in tour_shapes and not fleet_names][:1]

    used = [name, *tour_names, *fleet_names.values()]
    unused = [key for key in shapes if key not in used]
    if options.metric != "explicit":  # the archive of a matrix= may hold several cost arrays
        reject_constraint_keys(dict.fromkeys(unused), ())
    if "open_route" in unused:
        raise ValueError('pass ignore="open_route", and closed=False if the routes are open')
    for key in used:
        if math.prod(shapes[key]) > 2 * math.prod(shapes[name]) + 4:
            raise ValueError(f"{quote_text(key)} {list(shapes[key])} is too large for {name!r}")
    loaded = _load_arrays(path, used)
    notes = [f"array {quote_text(name)}" + f"; unused: {format_list(unused)}" * bool(unused)]
    if fleet_names:
        fields = {field: loaded[key] for field, key in fleet_names.items()}
        notes += [f"{field} from {key!r}" for field, key in fleet_names.items()]
        return _make_fleets(
            loaded[name], fields, Source(notes=tuple(notes), is_fleet=True), options
        )
    tours = loaded[tour_names[0]] if tour_names else None
    return npy.make_instances(loaded[name], tours, tuple(notes), options)


def _read_shape(archive: zipfile.ZipFile, member: str) -> tuple[int, ...]:
    with archive.open(member) as file:
        if np.lib.format.read_magic(file) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    byte_count = math.prod(shape) * dtype.itemsize
    if not dtype.hasobject and byte_count > archive.getinfo(member).file_size:
        raise ValueError(f"{quote_text(member)} is shorter than its shape {list(shape)}")
    return shape


def _load_arrays(path: Path, names: Iterable[str]) -> dict[str, NDArray[Any]]:
    try:
        with np.load(path, allow_pickle=False) as archive:
            return {name: archive[name] for name in names}
    except _ARCHIVE_ERRORS as error:
        raise ValueError(f"the file is truncated or an array is not numeric ({error})") from error


def _select_array(shapes: Shapes, options: Options) -> str:
    candidates = [name for name, shape in shapes.items() if npy.is_instance_shape(shape)]
    hint = "select one with sheet=" if candidates else "none is [N, 2]"
    if requested := options.sheet or (options.matrix is None and options.cost):
        candidates = [name for name in shapes if name == requested]
    if len(candidates) != 1:
        listing = [f"{quote_text(name)} {list(shape)}" for name, shape in shapes.items()]
        raise ValueError(
            f"cannot determine which array holds the stops: {', '.join(listing[:12])}; {hint}"
        )
    return candidates[0]


def _find_fleet_arrays(shapes: Shapes) -> dict[str, str]:
    """Return the array name for each fleet field. An archive without demands has none."""
    names = {
        field: name
        for name in shapes
        for field, aliases in _FLEET_ARRAY_NAMES.items()
        if name.lower() in aliases
    }
    return names if "demands" in names else {}


def _make_fleets(
    points: NDArray[Any], fields: dict[str, NDArray[Any]], source: Source, options: Options
) -> Instance | list[Instance]:
    fields = {field: arrays.as_array(values, field) for field, values in fields.items()}
    if points.ndim == 2:
        return _make_fleet(points, fields, source, options)
    for field, values in fields.items():
        if values.ndim == 0:
            fields[field] = np.broadcast_to(values, len(points))
        elif len(values) != len(points):
            raise ValueError(
                f"{field} must have an entry for each of the {len(points)} instances, "
                f"got shape {list(values.shape)}"
            )
    return checks.map_instances(
        lambda index: _make_fleet(
            points[index], {field: fields[field][index] for field in fields}, source, options
        ),
        range(len(points)),
    )


def _make_fleet(
    points: NDArray[Any], values: dict[str, NDArray[Any]], source: Source, options: Options
) -> Instance:
    """Build one instance with the depot at index 0. Arrays may omit the depot's entry."""
    fields: dict[str, Any] = {}
    if "depot" in values:
        if values["depot"].size != points.shape[1]:
            raise ValueError(f"depot must be one point, got shape {list(values['depot'].shape)}")
        points = np.vstack([values["depot"].reshape(1, -1), points])
    for field in values.keys() & {"capacity", "speed"}:
        if values[field].size != 1:
            raise ValueError(f"{field} must be one number, got shape {list(values[field].shape)}")
        fields[field] = values[field].item()
    depot_entries: dict[str, Any] = {
        "demands": [0],
        "service_times": [0],
        "time_windows": [[0, math.inf]],
    }
    for field in values.keys() & depot_entries.keys():
        fields[field] = values[field]
        if values[field].shape == (len(points) - 1, *np.shape(depot_entries[field])[1:]):
            fields[field] = np.concatenate([depot_entries[field], values[field]])
    if values["demands"].dtype == np.float32 and "capacity" in fields:
        # Demands that were normalised by the capacity carry float32 rounding errors.
        fields["capacity"] *= 1 + 1e-6 * bool((values["demands"] % 1).any())
    if np.ndim(fields["demands"]) == 1 and np.any(fields["demands"][:1]):
        raise ValueError(
            f"demands[0] must be 0 for the depot, got {fields['demands'][0]:g}; "
            "store the depot's coordinates in an array named 'depot'"
        )
    if options.speed is not None:
        fields["speed"] = options.speed
    if points.shape[1] <= 3:
        fields["points"] = points
    else:
        fields |= {"distances": points, "symmetric": options.symmetric}
    return FileFleetInstance(**fields, metric=options.metric or "", source=source)
