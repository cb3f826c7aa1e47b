# See csrc/vrp/bindings.cpp. The caller validates values; only shapes and indices are checked here.
# N is the node count, D the number of load dimensions, and V the vehicle count.

import enum
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float64]
_Indices: TypeAlias = NDArray[np.int64]

MAX_DIMENSIONS: int
MAX_BREAKS: int

class Objective(enum.Enum):
    """Minimised after the served priority and count. Ties are broken by the total cost."""

    DISTANCE = ...  # the total cost
    MAKESPAN = ...  # the latest finish of a used vehicle
    BALANCE = ...  # the greatest distance of a used vehicle, with its `initial_distance`

class UnservedReason(enum.Enum):
    """The first check that a job fails on an otherwise idle vehicle; the last over all vehicles."""

    SKILLS = ...
    DEPARTED = ...  # it has demands, and every vehicle with its skills `is_started`
    CAPACITY = ...
    NO_PATH = ...
    TIME_WINDOW = ...
    VEHICLE_WINDOW = ...  # `latest_finish`
    MAX_DURATION = ...
    MAX_DISTANCE = ...
    BREAKS = ...
    FLEET_FULL = ...  # it fails no check, but the search found no plan with it

class VehicleType:
    """`count` identical vehicles with consecutive indices.

    A route departs between `earliest_start` and `latest_start`, spends `start_service`, visits its
    clients, and finishes at node `end`, or after its last service if `end` is None. `max_duration`
    limits finish minus departure. An idle vehicle does not move, and costs nothing.

    `breaks` are (earliest start, latest start, duration). A used vehicle takes all of them in this
    order, none before `earliest_start`. A break may interrupt travel or waiting, but not a service.
    It may also lie wholly before the departure or after the finish, outside the route's duration.

    A vehicle that `is_started` is under way at `start`. It is used even if it has no clients, and
    cannot serve a node with demands unless that node is locked to it. `initial_load` stays on board
    to the end. `initial_distance` counts for `max_distance` and `Objective.BALANCE`.
    """

    def __init__(
        self,
        *,
        count: int = 1,
        start: int = 0,
        end: int | None = 0,
        capacity: Sequence[float] = (),  # [D], or empty for no limit; may hold inf
        earliest_start: float = 0,  # finite
        latest_start: float = ...,  # inf by default, as are the next three
        latest_finish: float = ...,
        max_duration: float = ...,
        max_distance: float = ...,
        start_service: float = 0,
        fixed_cost: float = 0,
        distance_cost: float = 1,
        skills: Sequence[int] = (),  # indices from 0
        breaks: Sequence[tuple[float, float, float]] = (),
        is_started: bool = False,
        initial_load: Sequence[float] = (),  # [D], or empty for none
        initial_distance: float = 0,
    ) -> None: ...

class ProblemData:
    """One instance. The rows of nodes that are not in `clients` are ignored."""

    def __init__(
        self,
        *,
        instance: Any,  # an `Instance`, for its metric
        vehicles: Sequence[VehicleType],  # equal types are merged; may be empty
        clients: _Indices,  # the nodes to serve, each once; no vehicle's start or end
        durations: _Floats | None = None,  # [N, N]; without it, time is distance over `speed`
        speed: float = 1,
        demands: _Floats | None = None,  # [N, D], loaded at the start
        pickups: _Floats | None = None,  # [N, D], carried to the end; a node unloads first
        shipments: _Indices | None = None,  # [S, 2] clients (pickup, delivery), each at most once
        shipment_amounts: _Floats | None = None,  # [S, D]
        windows: _Floats | None = None,  # [W, 2] bounds on the start of service, maybe infinite
        window_offsets: _Indices | None = None,  # [N + 1]; None if W == N. Sorted, 1 or more each
        service_times: _Floats | None = None,  # [N]
        skills: _Indices | None = None,  # [K, 2] rows of (node, index of a skill that it needs)
        priorities: _Floats | None = None,  # [N], finite and >= 0
        locked_vehicles: _Indices | None = None,  # [N]; see below
        objective: Objective = ...,
        objective_floor: float = ...,  # a makespan or distance that is reached already; -inf
        initial_routes: Sequence[Sequence[int]] = (),  # see below
        lists_idle_vehicles: bool = True,  # if False, one type: omit idle ones after the initial
    ) -> None:
        """Copy the arrays, except for the two matrices.

        `locked_vehicles[node]` is -1, or the started vehicle that has the node's demands on board,
        whether or not it serves the node. No other vehicle serves the node or its shipment, and
        serving it outranks every priority.

        `initial_routes` has distinct clients for each of the first vehicles, and may violate any
        constraint. A shipment that is split or out of order is inserted anew.
        """

class Result:
    """Verified routes. An idle vehicle departs and finishes at its `earliest_start`."""

    routes: list[_Indices]
    arrivals: list[_Floats]  # the start of each service
    breaks: list[_Floats]  # the start of each break; empty for an idle vehicle
    lengths: _Floats  # [V], without `initial_distance`
    costs: _Floats  # [V]: `fixed_cost` plus `distance_cost` times the length, or 0 if idle
    loads: _Floats  # [V, D], the peak of each dimension; D is at least 1
    departures: _Floats  # [V]
    finishes: _Floats  # [V]
    unserved: list[tuple[int, UnservedReason]]  # by node; both nodes of a shipment

def solve(
    problems: Sequence[ProblemData],
    *,
    seconds: float,
    effort: float,
    seed: int,
    threads: int,
    poll: Callable[[float], None],
    clock: Callable[[], float] | None = None,
) -> list[Result]:
    """Solve each problem. Raise ValueError if a started vehicle cannot finish within its limits."""

def verify_routes(problem: ProblemData, routes: Sequence[Sequence[int]]) -> Result:
    """Schedule and verify routes as `solve` does. Raise RuntimeError if one is infeasible."""
