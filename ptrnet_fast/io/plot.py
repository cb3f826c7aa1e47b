"""Plots of routes."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ptrnet_fast.base import arrays, checks
from ptrnet_fast.base.atomic import StrPath, check_target, open_atomic
from ptrnet_fast.decoding.calls import greedy_decode
from ptrnet_fast.io.source import GENERATOR, get_degrees, get_source
from ptrnet_fast.solving.fleet_instance import Plan
from ptrnet_fast.solving.instance import SPHERICAL, Floats, Instance, Solution, unwrap_longitudes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from ptrnet_fast.io.drill import Drilling

# The `savefig` arguments that record the generator in each format's metadata.
_METADATA_ARGUMENTS: dict[str, dict[str, Any]] = {
    ".png": {"metadata": {"Software": GENERATOR}},
    ".svg": {"metadata": {"Creator": GENERATOR}},
    ".pdf": {"metadata": {"Creator": GENERATOR}},
    ".jpg": {"pil_kwargs": {"comment": GENERATOR}},
    ".jpeg": {"pil_kwargs": {"comment": GENERATOR}},
}
_MAX_LABELS = 40
_MAX_ARROWS = 30  # per panel
_MAX_LEGEND_ROUTES = 12


def check_drawable(instance: Instance, path: StrPath | None, greedy: bool) -> None:
    """Raise unless `plot_tour` can draw `instance` with these arguments."""
    if instance.points is None or (greedy and instance.distances is not None):
        raise ValueError("cannot plot the instance: a distance matrix has no coordinates")
    if greedy:
        checks.check_city_count(len(instance))
    if path is not None:
        check_plot_path(path)


def check_plot_path(path: StrPath) -> None:
    check_target(path, list(_METADATA_ARGUMENTS))


def plot_tour(
    points: Any, tour: Any, path: StrPath | None = None, *, greedy: bool = False
) -> "Figure":
    """Plot a tour, or a plan with one colour for each route, and return the figure.

    A square marks the start and arrows show the direction. Up to 40 stops are labelled.

    Args:
        points: [N, 2] coordinates or an `Instance`. 3-D points are projected onto the x-y plane.
        tour: a `Solution`, a `Plan`, or the [N] indices of a closed tour.
        path: an optional path to save the figure to.
        greedy: whether to add a panel with the default network's greedy tour.
    """
    instance = points if isinstance(points, Instance) else Instance(points=points)
    if isinstance(tour, Solution | Plan) and tour.metric not in (instance.metric, "explicit"):
        instance = replace(instance, metric=tour.metric)
    check_drawable(instance, path, greedy)

    figure = _make_figure(instance.title, panel_count=1 + greedy)
    if greedy:
        greedy_tour = greedy_decode(instance.project_points())
        _draw_tour_panel(figure.axes[0], instance, greedy_tour, "the network's greedy tour, ")
    if isinstance(tour, Plan):
        _draw_plan_panel(figure.axes[-1], instance, tour)
    else:
        _draw_tour_panel(figure.axes[-1], instance, tour)
    if path is not None:
        save_figure(figure, path)
    return figure


def plot_drilling(drilling: "Drilling", title: str, path: StrPath) -> None:
    """Plot a drill file with one colour for each tool."""
    figure = _make_figure(title, panel_count=1)
    (axes,) = figure.axes
    tools = list(dict.fromkeys(tool for tool, _ in drilling.paths))
    for tool, colour in zip(tools, _make_colours(len(tools)), strict=True):
        vertices = np.vstack([points for each, points in drilling.paths if each == tool])
        _draw_polyline(axes, vertices, drilling.holes, colour, _MAX_ARROWS // len(tools), tool)
    _draw_markers(axes, drilling.paths[0][1][:1], "s", "start")
    axes.set_title(f"travel {drilling.travel_after:,.6g} {drilling.unit}", fontsize=10)
    axes.set_aspect(1, adjustable="datalim")
    _draw_legend(axes, len(tools))
    save_figure(figure, path)


def save_figure(figure: "Figure", path: StrPath) -> None:
    suffix = Path(path).suffix.lower()
    with open_atomic(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # emitted for each character
        figure.savefig(
            file, format=suffix[1:], dpi=150, bbox_inches="tight", **_METADATA_ARGUMENTS[suffix]
        )


def draw_route(axes: "Axes", instance: Instance, tour: NDArray[np.int64], closed: bool) -> None:
    positions = _configure_axes(axes, instance)
    vertices = positions[np.append(tour, tour[:1]) if closed else tour]
    _draw_polyline(axes, vertices, len(instance), "tab:blue", _MAX_ARROWS)
    _draw_markers(axes, vertices[:1], "s", "start", "tab:red")


def _make_figure(title: str, panel_count: int) -> "Figure":
    from matplotlib.figure import Figure  # slow to import

    figure = Figure(figsize=(6 * panel_count, 6), layout="constrained")
    figure.suptitle(_to_printable(title), parse_math=False)
    figure.subplots(1, panel_count)
    return figure


def _to_printable(text: str) -> str:
    """Replace control characters, which would make an SVG file invalid."""
    return "".join(character if character.isprintable() else " " for character in text)


def _format_length(instance: Instance, length: float) -> str:
    unit = "km" if instance.metric in SPHERICAL else get_source(instance).cost_unit
    return f"length {length:,.6g} {unit}".rstrip()


def _draw_tour_panel(axes: "Axes", instance: Instance, tour: Any, title_prefix: str = "") -> None:
    order = tour.tour if isinstance(tour, Solution) else tour
    closed = tour.closed if isinstance(tour, Solution) else True
    length = instance.length_of(order, closed)  # also validates the tour
    length = tour.length if isinstance(tour, Solution) else length
    order = arrays.as_array(order, "tour").astype(int)
    axes.set_title(title_prefix + _format_length(instance, length), fontsize=10)
    draw_route(axes, instance, order, closed)
    _draw_labels(axes, instance, [np.append(order, order[:1]) if closed else order], first_number=1)


def _draw_plan_panel(axes: "Axes", instance: Instance, plan: Plan) -> None:
    from ptrnet_fast.io.routes import Routes

    all_routes = Routes(instance, plan)
    routes = all_routes.routes
    positions = _configure_axes(axes, instance)
    for route, colour in zip(routes, _make_colours(len(routes)), strict=True):
        arrow_count = _MAX_ARROWS // len(routes)
        label = _to_printable(route.label[:30])
        _draw_polyline(axes, positions[route.nodes], len(instance), colour, arrow_count, label)
    _draw_markers(axes, positions[all_routes.depots], "s", "depot")
    if plan.unserved:
        _draw_markers(axes, positions[list(plan.unserved)], "x", "unserved")
    paths = [route.nodes for route in routes]
    _draw_labels(axes, instance, paths, first_number=0, unnumbered=all_routes.depots.tolist())
    route_count = f"{len(routes)} route{'s' * (len(routes) != 1)}"
    axes.set_title(f"{route_count}, {_format_length(instance, plan.length)}", fontsize=10)
    _draw_legend(axes, len(routes))


def _get_plot_positions(instance: Instance) -> Floats:
    """Return the stops' [N, 2] data coordinates: (x, y) or (longitude, latitude)."""
    degrees = get_degrees(instance)
    if degrees is None or not len(instance):
        return np.asarray(instance.points[:, :2])
    return np.column_stack([unwrap_longitudes(degrees[:, 1]), degrees[:, 0]])


def _configure_axes(axes: "Axes", instance: Instance) -> Floats:
    """Set the aspect ratio and the axis labels, and return the stops' data coordinates."""
    positions = _get_plot_positions(instance)
    aspect = 1.0
    if get_degrees(instance) is not None and len(instance):
        aspect = 1 / max(np.cos(np.radians(positions[:, 1].mean())), 0.1)
        axes.set(xlabel="longitude", ylabel="latitude")
        axes.xaxis.set_major_formatter(lambda value, _: f"{(value + 180) % 360 - 180:.8g}")
    axes.set_aspect(aspect, adjustable="datalim")
    return positions


def _make_colours(count: int) -> list[Any]:
    from matplotlib import colormaps

    if count <= 10:
        return [f"C{index}" for index in range(count)]
    # Golden-ratio steps give consecutive routes distant hues.
    return list(colormaps["turbo"](np.arange(count) * 0.381966 % 1))


def _draw_polyline(
    axes: "Axes",
    vertices: Floats,
    stop_count: int,
    colour: Any,
    arrow_count: int,
    label: str | None = None,
) -> None:
    scale = min(1.0, 20 / max(stop_count, 1) ** 0.5)
    line_style = {"linewidth": 1.2 * scale**0.5, "markersize": 3.5 * scale}
    axes.plot(*vertices.T, "o-", color=colour, label=label, **line_style)

    # Split the legs into `arrow_count` groups, and put an arrowhead on the longest leg of each.
    vectors = np.diff(vertices, axis=0)
    lengths = np.hypot(*vectors.T)
    style = {"arrowstyle": "-|>", "color": colour, "linewidth": 0, "shrinkA": 0, "shrinkB": 0}
    for legs in np.array_split(np.arange(len(vectors)), max(1, min(arrow_count, len(vectors)))):
        if lengths[legs].any():
            leg = legs[lengths[legs].argmax()]
            tail = vertices[leg] + 0.5 * vectors[leg]
            tip = vertices[leg] + 0.55 * vectors[leg]
            axes.annotate("", tuple(tip), tuple(tail), arrowprops=style, size=13 * max(scale, 0.7))


def _draw_markers(
    axes: "Axes", positions: Floats, marker: str, label: str, colour: str = "black"
) -> None:
    axes.plot(*positions.T, marker, color=colour, markersize=7, label=label)


def _draw_labels(
    axes: "Axes",
    instance: Instance,
    routes: list[NDArray[np.int64]],
    first_number: int,
    unnumbered: Sequence[int] = (),
) -> None:
    """Label each stop with its number in its route and its name, on the side opposite its legs."""
    if not 0 < len(instance) <= _MAX_LABELS:
        return
    positions = _get_plot_positions(instance)
    numbers = dict.fromkeys(unnumbered, 0)
    directions = np.full(positions.shape, 1e-3)
    for nodes in routes:
        for number, node in enumerate(nodes.tolist(), first_number):
            numbers.setdefault(node, number)
        vectors = np.diff(positions[nodes], axis=0) * (1, float(axes.get_aspect()))
        vectors /= np.maximum(np.hypot(*vectors.T), 1e-300)[:, None]
        np.add.at(directions, nodes[1:], vectors)
        np.subtract.at(directions, nodes[:-1], vectors)
    directions /= np.hypot(*directions.T)[:, None]
    margin = np.ptp(positions, axis=0) * (0.15 if instance.names else 0.03, 0.03)
    axes.update_datalim([positions.min(0) - margin, positions.max(0) + margin])
    axes.autoscale_view()

    for node, (dx, dy) in enumerate(directions.tolist()):
        name = _to_printable(instance.names[node][:30]) if instance.names else ""
        axes.annotate(
            ". ".join(filter(None, [str(numbers.get(node) or ""), name])),
            tuple(positions[node]),
            (6 * dx, 6 * dy),
            textcoords="offset points",
            horizontalalignment=("right", "center", "left")[round(0.7 * dx) + 1],
            verticalalignment=("top", "center", "bottom")[round(dy) + 1],
            fontsize=7,
            parse_math=False,
        )


def _draw_legend(axes: "Axes", route_count: int) -> None:
    """List the routes, which are the first `route_count` lines, only if there are few."""
    lines = axes.lines if route_count <= _MAX_LEGEND_ROUTES else axes.lines[route_count:]
    legend = axes.legend(
        lines, [""] * len(lines), fontsize=8, loc="upper left", bbox_to_anchor=(1, 1), frameon=False
    )
    # Set afterwards, since Matplotlib would drop a name that starts with an underscore.
    for text, line in zip(legend.get_texts(), lines, strict=True):
        text.set(text=line.get_label(), parse_math=False)
