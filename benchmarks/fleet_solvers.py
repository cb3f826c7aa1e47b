"""The solvers of the fleet benchmarks. Each gets the same matrices and one thread.

A peer's time excludes building its model. A peer yields nothing for a case that it cannot model.
"""

import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta

import numpy as np
from fleet_cases import Case, Routes

import ptrnet_fast as pf

VROOM_LEVELS = range(6)
_VROOM_LEVEL_GROWTH = 1.6  # a lower bound on the ratio of a level's time to the previous one's
_FORBIDDEN_DISTANCE = 10**10

Results = Iterator[tuple[float, Routes | None]]
"""For each budget in order, the seconds taken and the routes, if any were found."""

Solver = Callable[[Case, Sequence[float], int], Results]


def run_solve_vrp(case: Case, budgets: Sequence[float], seed: int) -> Results:
    """Make one call per budget, timed with its validation and set-up."""
    arguments = case.make_arguments()
    for budget in budgets:
        start = time.perf_counter()
        plan = pf.solve_vrp(**arguments, time_limit=budget, seed=seed)
        yield time.perf_counter() - start, [route.tolist() for route in plan.routes]


def _sample_trace(budgets: Sequence[float], trace: list[tuple[float, Routes]]) -> Results:
    """Yield the last of the improving solutions in `trace` that was found within each budget."""
    for budget in budgets:
        yield budget, next((routes for seconds, routes in trace[::-1] if seconds <= budget), None)


def _is_homogeneous(case: Case) -> bool:
    return set(case.vehicles) == {pf.Vehicle(capacity=case.vehicles[0].capacity[:1])} and (
        not case.shipments
    )


def _group_vehicles(case: Case) -> dict[pf.Vehicle, list[int]]:
    groups = defaultdict(list)
    for index, vehicle in enumerate(case.vehicles):
        groups[vehicle].append(index)
    return groups


def run_pyvrp(case: Case, budgets: Sequence[float], seed: int, is_tuned: bool = True) -> Results:
    """Run once for the longest budget, since its search does not depend on the time limit."""
    if any(vehicle.breaks for vehicle in case.vehicles):
        return iter(())
    from pyvrp.stop import MaxRuntime

    return _sample_trace(budgets, trace_pyvrp(case, MaxRuntime(max(budgets)), seed, is_tuned))


def trace_pyvrp(
    case: Case, stop: Callable[[int], bool], seed: int, is_tuned: bool = True
) -> list[tuple[float, Routes]]:
    """Return each improving solution with its time. `is_tuned` selects settings for short runs."""
    import pyvrp

    data, client_nodes = _make_pyvrp_data(case)
    groups = list(_group_vehicles(case).values())
    solutions = []

    class Recorder(pyvrp.IteratedLocalSearchCallbacks):
        def on_start(self, search: pyvrp.IteratedLocalSearch) -> None:
            self.on_best(search.initial_solution)

        def on_best(self, best: pyvrp.Solution) -> None:
            solutions.append((time.perf_counter() - start, best))

    def get_node(visit: pyvrp.Activity) -> int:
        if visit.is_client():
            return client_nodes[visit.idx]
        return case.shipments[visit.idx][visit.is_delivery()]

    def get_routes(solution: pyvrp.Solution) -> Routes:
        routes: Routes = [[] for _ in case.vehicles]
        free_indices = [iter(group) for group in groups]
        for route in solution.routes():
            index = next(free_indices[route.vehicle_type()])
            routes[index] = [get_node(visit) for visit in route if not visit.is_depot()]
        return routes

    search_settings = {"history_length": 10} if is_tuned else {}
    penalty_settings = {"solutions_between_updates": 5, "penalty_decrease": 0.5} if is_tuned else {}
    params = pyvrp.SolveParams(
        ils=pyvrp.IteratedLocalSearchParams(callbacks=Recorder(), **search_settings),
        penalty=pyvrp.PenaltyParams(**penalty_settings),
    )
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):  # that feasible plans are hard to find
        pyvrp.solve(data, stop, seed, collect_stats=False, params=params)
    return [(seconds, get_routes(solution)) for seconds, solution in solutions]


def _make_pyvrp_data(case: Case) -> tuple[object, list[int]]:
    """Return PyVRP's `ProblemData`, and the node of each of its clients."""
    import pyvrp

    def get_window(node: int, prefix: str = "") -> dict[str, int]:
        if case.windows is None:
            return {}
        return dict(zip([f"{prefix}tw_early", f"{prefix}tw_late"], case.windows[node], strict=True))

    def describe_visit(node: int, prefix: str = "") -> dict[str, int]:
        return get_window(node, prefix) | {f"{prefix}service_duration": case.service_times[node]}

    node_count = len(case.demands)
    shipment_nodes = {node for shipment in case.shipments for node in shipment[:2]}
    client_nodes = sorted(set(range(case.depot_count, node_count)) - shipment_nodes)
    clients = [
        pyvrp.Client(node, delivery=case.demands[node], **describe_visit(node))
        for node in client_nodes
    ]
    shipments = [
        pyvrp.Shipment(
            pickup,
            delivery,
            amount=[amount],
            **describe_visit(pickup, "pickup_"),
            **describe_visit(delivery, "delivery_"),
        )
        for pickup, delivery, amount in case.shipments
    ]
    # PyVRP expresses skills as one matrix per skill set. Only the distances are made prohibitive.
    skill_sets = list(dict.fromkeys(vehicle.skills for vehicle in case.vehicles))
    matrices = []
    for skills in skill_sets:
        matrix = case.distances.copy()
        matrix[:, [i for i, need in enumerate(case.skills or ()) if need - skills]] = (
            _FORBIDDEN_DISTANCE
        )
        np.fill_diagonal(matrix, 0)
        matrices.append(matrix)
    vehicle_types = [
        pyvrp.VehicleType(
            len(indices),
            list(map(int, vehicle.capacity)),
            vehicle.start,
            vehicle.end,
            fixed_cost=int(vehicle.fixed_cost),
            unit_distance_cost=int(vehicle.distance_cost),
            profile=skill_sets.index(vehicle.skills),
            **get_window(vehicle.start),
            **({"shift_duration": int(vehicle.max_duration)} if vehicle.max_duration else {}),
        )
        for vehicle, indices in _group_vehicles(case).items()
    ]
    data = pyvrp.ProblemData(
        [pyvrp.Location(0, 0)] * node_count,
        clients,
        [pyvrp.Depot(node, **get_window(node)) for node in range(case.depot_count)],
        vehicle_types,
        matrices,
        [case.travel_times] * len(matrices),
        shipments=shipments,
    )
    return data, client_nodes


def run_vroom(case: Case, budgets: Sequence[float], seed: int) -> Results:
    """Yield, for each budget, the best result of the exploration levels that finish within it.

    Where none does, level 0 runs with the budget as its timeout, which it may overrun.
    """
    if any(vehicle.max_duration for vehicle in case.vehicles):  # VROOM has no such limit
        return iter(())
    runs = [run_vroom_level(case, 0, timeout=max(budgets))]
    for level in VROOM_LEVELS[1:]:
        if runs[-1][0] * (_VROOM_LEVEL_GROWTH + 1 / level) > max(budgets):
            break
        runs.append(run_vroom_level(case, level))
    results = []
    fallback = runs[0]
    for budget in sorted(budgets, reverse=True):
        finished = [routes for seconds, routes in runs if seconds <= budget]
        if finished:
            results.append((budget, min(finished, key=case.compute_cost)))
            continue
        if budget < max(budgets) and fallback[0] <= 1.25 * results[-1][0]:
            fallback = run_vroom_level(case, 0, timeout=budget)
        results.append((budget, fallback[1] if fallback[0] <= 1.25 * budget else None))
    return reversed(results)


def run_vroom_level(case: Case, level: int, timeout: float | None = None) -> tuple[float, Routes]:
    """Return the seconds and the routes of one run at an exploration level from 0 to 5."""
    import vroom

    def make_window(bounds: Sequence[float] | None) -> vroom.TimeWindow:
        return vroom.TimeWindow() if bounds is None else vroom.TimeWindow(*map(int, bounds))

    def describe_visit(node: int) -> dict[str, object]:
        window = make_window(None if case.windows is None else case.windows[node])
        return {"default_service": case.service_times[node], "time_windows": [window]}

    problem = vroom.Input()
    for distance_cost in {int(vehicle.distance_cost) for vehicle in case.vehicles}:
        problem.set_costs_matrix(str(distance_cost), distance_cost * case.distances)
        problem.set_durations_matrix(str(distance_cost), case.travel_times)
    for index, vehicle in enumerate(case.vehicles):
        depot_window = None if case.windows is None else case.windows[vehicle.start]
        breaks = [
            vroom.Break(number, [make_window(window)], int(duration))
            for number, (*window, duration) in enumerate(vehicle.breaks)
        ]
        problem.add_vehicle(
            vroom.Vehicle(
                index,
                vehicle.start,
                vehicle.end,
                profile=str(int(vehicle.distance_cost)),
                capacity=list(map(int, vehicle.capacity)),
                skills=set(vehicle.skills),
                time_window=make_window(vehicle.time_window or depot_window),
                breaks=breaks,
                costs=vroom.VehicleCosts(fixed=int(vehicle.fixed_cost)),
            )
        )
    nodes = set(range(case.depot_count, len(case.demands)))
    for *pair, amount in case.shipments:
        steps = [vroom.ShipmentStep(node, node, **describe_visit(node)) for node in pair]
        problem.add_shipment(*steps, amount=vroom.Amount([amount]))
        nodes -= set(pair)
    for node in sorted(nodes):
        skills = set(case.skills[node]) if case.skills else None
        delivery = case.demands[node].tolist()
        problem.add_job(
            vroom.Job(node, node, delivery=delivery, skills=skills, **describe_visit(node))
        )
    start = time.perf_counter()
    solution = problem.solve(level, nb_threads=1, timeout=timeout and timedelta(seconds=timeout))
    seconds = time.perf_counter() - start
    routes: Routes = [[] for _ in case.vehicles]
    visits = solution.routes.query("type in ('job', 'pickup', 'delivery')")
    for index, stops in visits.groupby("vehicle_id").location_index:
        routes[index] = stops.tolist()
    return seconds, routes


def run_ortools(case: Case, budgets: Sequence[float], seed: int) -> Results:
    """Run guided local search once. Only a homogeneous fleet without shipments is modelled."""
    if not _is_homogeneous(case):
        return iter(())
    from ortools.constraint_solver import pywrapcp, routing_enums_pb2

    size = len(case.demands)
    vehicle_count = len(case.vehicles)
    capacity = int(case.vehicles[0].capacity[0])
    manager = pywrapcp.RoutingIndexManager(size, vehicle_count, 0)
    model = pywrapcp.RoutingModel(manager)
    model.SetArcCostEvaluatorOfAllVehicles(model.RegisterTransitMatrix(case.distances.tolist()))
    model.AddVectorDimension(case.demands[:, 0].tolist(), capacity, True, "load")
    if case.windows is not None:
        times = model.RegisterTransitMatrix(
            (case.travel_times + case.service_times[:, None]).tolist()
        )
        horizon = int(case.windows[0, 1])
        model.AddDimension(times, horizon, horizon, False, "time")
        for stop, window in enumerate(case.windows[1:].tolist(), 1):
            model.GetDimensionOrDie("time").CumulVar(manager.NodeToIndex(stop)).SetRange(*window)

    def get_route(vehicle: int) -> list[int]:
        stops = []
        index = model.Start(vehicle)
        while not model.IsEnd(index := model.NextVar(index).Value()):
            stops.append(manager.IndexToNode(index))
        return stops

    def record_solution() -> None:
        nonlocal best_cost
        if (cost := model.CostVar().Value()) < best_cost:
            best_cost = cost
            trace.append((time.perf_counter() - start, list(map(get_route, range(vehicle_count)))))

    trace = []
    best_cost = np.inf
    model.AddAtSolutionCallback(record_solution)
    settings = pywrapcp.DefaultRoutingSearchParameters()
    first = routing_enums_pb2.FirstSolutionStrategy
    settings.first_solution_strategy = (
        first.SAVINGS if case.windows is None else first.PARALLEL_CHEAPEST_INSERTION
    )
    settings.local_search_metaheuristic = (
        routing_enums_pb2.LocalSearchMetaheuristic.GUIDED_LOCAL_SEARCH
    )
    settings.time_limit.FromMicroseconds(round(max(budgets) * 1e6))
    start = time.perf_counter()
    model.SolveWithParameters(settings)
    return _sample_trace(budgets, trace)
