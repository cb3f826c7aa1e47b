"""Minimisation of a drill head's travel by reordering each tool's holes."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ptrnet_fast.base import checks
from ptrnet_fast.base.atomic import StrPath, check_target, open_atomic
from ptrnet_fast.solving.instance import Floats, Instance
from ptrnet_fast.solving.tsp import solve

if TYPE_CHECKING:
    from ptrnet_fast.io.excellon import Program, Step

MACHINE_METRICS = ("chebyshev", "euclidean", "manhattan")
SUFFIXES = (".drl", ".xln", ".exc", ".drd", ".ncd", ".nc", ".tap", ".txt")


@dataclass(frozen=True, eq=False)
class Drilling:
    """The result of `reorder_holes`.

    Attributes:
        travel_before: the head's total path length from the origin, in the input's order.
        travel_after: the same in the new order.
        unit: "inch" or "mm". It is empty if the file's number format is unknown; lengths then
            count its least significant digit.
        paths: for each block of steps, its tool and its [M, 2] positions in the new order.
    """

    travel_before: float
    travel_after: float
    metric: str
    unit: str
    holes: int
    slots: int
    tools: int
    paths: list[tuple[str, Floats]]


def is_drill_file(path: Path) -> bool:
    from ptrnet_fast.io import excellon

    if not path.is_file():  # a pipe can be read only once
        return False
    with path.open("rb") as file:
        prefix = file.read(8192).decode("utf-8-sig", "replace")
    return excellon.matches_format(prefix.replace("\r", "\n"))


def reorder_holes(
    path: StrPath,
    output: StrPath | None = None,
    *,
    metric: str | None = None,
    time_limit: float | None = None,
    effort: float | None = None,
    seed: int = 0,
) -> Drilling:
    """Reorder each tool's holes in an Excellon file, starting at the previous tool's last hole.

    Args:
        path: the drill file.
        output: an optional path for the reordered file.
        metric: "chebyshev" (the default) for axes that move simultaneously at full speed,
            "manhattan" for axes that move in sequence, or "euclidean" for constant head speed.
        time_limit: seconds for the whole file.
        effort: as for `solve`.
        seed: as for `solve`.
    """
    from ptrnet_fast.io import excellon, format_detection

    metric = (metric or MACHINE_METRICS[0]).lower()
    if metric not in MACHINE_METRICS:
        raise ValueError(
            f"metric= must be one of {', '.join(MACHINE_METRICS)} for a drill file, got {metric!r}"
        )
    if output is not None:
        check_target(output, tuple(dict.fromkeys([*SUFFIXES, Path(path).suffix.lower()])))
    with checks.prefix_errors(path):
        _, data = format_detection.load_file(Path(path))
        program = excellon.parse_program(format_detection.decode_bytes(data, None))

    input_orders = [block.steps for block in program.blocks]
    steps = [step for order in input_orders for step in order]
    orders = []
    head = origin = np.zeros(2)
    for order in input_orders:
        if len(order) > 1:
            tour = solve(
                np.vstack([head, [program.compute_path(step)[0] for step in order]]),
                metric=metric,
                start=0,
                closed=False,
                time_limit=None if time_limit is None else time_limit * len(order) / len(steps),
                effort=effort,
                seed=seed,
            ).tour
            candidate = [order[index - 1] for index in tour[1:].tolist()]
            order = min(
                order, candidate, key=lambda each: _compute_travel(program, each, head, metric)
            )
        orders.append(order)
        head = np.array(program.compute_path(order[-1])[-1])

    reordered_steps = [step for order in orders for step in order]
    travel_before = _compute_travel(program, steps, origin, metric)
    travel_after = _compute_travel(program, reordered_steps, origin, metric)
    if travel_after >= travel_before:  # each block's best order may end far from the next block
        orders = input_orders
        travel_after = travel_before
    if output is not None:
        with open_atomic(output) as file:
            file.write(excellon.format_program(program, orders).encode("utf-8", "surrogateescape"))

    holes = [step for step in steps if step.step_type == "hole"]
    return Drilling(
        travel_before=travel_before,
        travel_after=travel_after,
        metric=metric,
        unit=program.unit,
        holes=len(holes) + sum(count for hole in holes for count, _ in hole.repeats),
        slots=sum(step.step_type == "slot" for step in steps) + program.routed_slot_count,
        tools=len({block.tool for block in program.blocks}),
        paths=[
            (block.tool, _compute_points(program, order))
            for block, order in zip(program.blocks, orders, strict=True)
        ],
    )


def _compute_points(program: "Program", steps: list["Step"]) -> Floats:
    return np.array([point for step in steps for point in program.compute_path(step)])


def _compute_travel(program: "Program", steps: list["Step"], head: Floats, metric: str) -> float:
    path = Instance(points=np.vstack([head, _compute_points(program, steps)]), metric=metric)
    return path.length_of(np.arange(len(path)), closed=False)
