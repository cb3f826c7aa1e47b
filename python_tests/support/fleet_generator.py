"""Random arguments for `solve_vrp`, over every combination of its features."""

import itertools

import numpy as np

import ptrnet_fast as pf

FEATURES = {
    "costs": ("points", "asymmetric", "forbidden arcs"),
    "fleet": ("unlimited", "limited", "mixed"),
    "capacity": (False, True),
    "windows": (False, True),
    "service": (False, True),
    "shift": (False, True),
    "travel": ("distance", "speed", "durations"),
    "closed": (True, False),
    "objective": ("distance", "makespan"),
}
COMBINATIONS = [
    features
    for values in itertools.product(*FEATURES.values())
    if (features := dict(zip(FEATURES, values, strict=True)))["capacity"]
    or features["fleet"] != "mixed"
]


def make_random_arguments(rng, size, features):
    """Arguments for `solve_vrp` whose constraints bind, and sometimes exclude a stop."""
    points = rng.random((size, 2)) * 10
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    arguments = {"depot": int(rng.integers(size))} | {
        k: features[k] for k in ("closed", "objective")
    }
    if features["costs"] == "points":
        arguments["points"] = points
    else:
        arguments["distances"] = distances * rng.uniform(1, 2, distances.shape)
        np.fill_diagonal(arguments["distances"], rng.choice([0, np.nan, 1e9]))
    if features["costs"] == "forbidden arcs":
        arguments["distances"][rng.random(distances.shape) < 0.3] = np.inf
    vehicles = int(rng.integers(1, 3 + size // 8))
    if features["fleet"] == "limited":
        arguments["vehicles"] = vehicles
    if features["capacity"]:
        arguments["demands"] = rng.integers(0, 10, size) / 10
        mean_capacity = rng.uniform(0.4, 0.7) * size / vehicles
        mixed = (mean_capacity * rng.uniform(0.3, 1.7, vehicles)).round(1)
        arguments["capacity"] = mixed if features["fleet"] == "mixed" else round(mean_capacity, 1)
    horizon = 20 + 5 * size / vehicles
    if features["windows"]:
        opens = 100 + rng.uniform(0, 0.7 * horizon, size)
        arguments["time_windows"] = np.column_stack(
            [opens, opens + rng.uniform(0, 0.6 * horizon, size)]
        )
        arguments["time_windows"][arguments["depot"]] = 100, 100 + horizon
    if features["service"]:
        arguments["service_times"] = rng.uniform(0, 2, size)
    if features["shift"]:
        arguments["max_duration"] = rng.uniform(0.4, 0.9) * horizon
    if features["travel"] == "speed":
        arguments["speed"] = rng.uniform(0.7, 3)
    if features["travel"] == "durations":
        arguments["durations"] = distances * rng.uniform(0.5, 1.5, distances.shape)
    return arguments


FLEET_FEATURES = [
    "dimensions",
    "pickups",
    "shipments",
    "skills",
    "priorities",
    "several_windows",
    "depots",
    "ends",
    "shifts",
    "durations",
    "ranges",
    "costs",
    "breaks",
]


def draw_fleet_features(rng):
    """Return a combination of `FEATURES`, and a random subset of `FLEET_FEATURES`."""
    features = {name: values[rng.integers(len(values))] for name, values in FEATURES.items()}
    features["objective"] = ("distance", "distance", "makespan", "balance")[rng.integers(4)]
    features["closed"] = rng.random() < 0.85
    density = rng.choice([0.15, 0.4, 0.8])
    return features, {name for name in FLEET_FEATURES if rng.random() < density}


def make_fleet_arguments(rng, client_count, features, fleet_features):
    """Return arguments with a list of `Vehicle`. The depots are nodes 0 to 2, or node 0 alone."""
    depot_count = 3 if fleet_features & {"depots", "ends"} else 1
    size = depot_count + client_count
    base_features = features | {"fleet": "limited", "capacity": False, "windows": False}
    arguments = make_random_arguments(rng, size, base_features)
    del arguments["depot"]
    vehicle_count = arguments["vehicles"] + int(rng.integers(2))
    horizon = 25 + 6 * size / vehicle_count
    load_shape = (2,) if "dimensions" in fleet_features else ()

    def draw_loads(count):
        loads = rng.integers(0, 10, (count, *load_shape)) / 10
        loads[rng.random(count) < 0.2] = 0
        return loads

    if features["capacity"]:
        arguments["demands"] = draw_loads(size)
    if "pickups" in fleet_features:
        arguments["pickups"] = draw_loads(size)
    if "shipments" in fleet_features:
        count = int(rng.integers(client_count // 4, client_count // 2 + 1))
        pairs = (depot_count + rng.permutation(client_count)[: 2 * count]).reshape(-1, 2)
        arguments["shipments"] = list(zip(*pairs.T, draw_loads(count).tolist(), strict=True))
    if "skills" in fleet_features:
        arguments["skills"] = [
            {skill for skill in "ab" if rng.random() < 0.25} for _ in range(size)
        ]
    if "priorities" in fleet_features:
        arguments["priorities"] = rng.choice([0, 0, 1, 2.5, 10], size)
    if features["windows"] or "several_windows" in fleet_features:
        max_count = 3 if "several_windows" in fleet_features else 1
        arguments["time_windows"] = [(0, horizon)] * depot_count + [
            _draw_windows(rng, int(rng.integers(max_count + 1)), horizon)
            for _ in range(client_count)
        ]

    def draw_vehicle():
        fields = {"start": 0, "end": 0}
        mean_capacity = 0.5 + 0.4 * client_count / vehicle_count
        fields["capacity"] = (mean_capacity * rng.uniform(0.4, 1.6, load_shape)).round(1).tolist()
        if "depots" in fleet_features:
            fields["start"] = fields["end"] = int(rng.integers(3))
        if "ends" in fleet_features:
            fields["end"] = (0, 1, 2, None)[rng.integers(4)]
        shift_start = 0
        if "shifts" in fleet_features:
            shift_start = rng.uniform(0, 0.3) * horizon
            fields["time_window"] = shift_start, shift_start + rng.uniform(0.65, 0.9) * horizon
        if "durations" in fleet_features:
            fields["max_duration"] = rng.uniform(0.3, 0.9) * horizon
        if "ranges" in fleet_features:
            fields["max_distance"] = rng.uniform(0.3, 0.8) * horizon
        if "costs" in fleet_features:
            fields["fixed_cost"] = rng.choice([0, 3, 30])
            fields["distance_cost"] = rng.choice([0, 0.5, 1, 3], p=[0.05, 0.3, 0.35, 0.3])
        if "skills" in fleet_features:
            fields["skills"] = {skill for skill in "abc" if rng.random() < 0.6}
        if "breaks" in fleet_features:
            fields["breaks"] = [
                (earliest, earliest + rng.uniform(0, 0.12) * horizon, rng.uniform(0, 0.1) * horizon)
                for earliest in shift_start + horizon * np.array([0.12, 0.4])
                if rng.random() < 0.65
            ]
        return pf.Vehicle(**fields)

    vehicles = [draw_vehicle()]
    while len(vehicles) < vehicle_count:
        vehicles.append(vehicles[-1] if rng.random() < 0.3 else draw_vehicle())
    # Nodes 0 to 2 that no vehicle uses would be extra clients, so vehicles with no range use them.
    used = {node for vehicle in vehicles for node in (vehicle.start, vehicle.end)}
    if unused := sorted(set(range(depot_count)) - used):
        vehicles.append(pf.Vehicle(unused[0], unused[-1], max_distance=0))
    return arguments | {"vehicles": vehicles}


def _draw_windows(rng, count, horizon):
    """Return None, one window, or a list of windows that may be unsorted and may overlap."""
    windows = [
        (earliest, earliest + rng.uniform(0, 0.6 / count) * horizon)
        for earliest in rng.uniform(0, 0.7 * horizon, count)
    ]
    return windows[0] if count == 1 else windows or None
