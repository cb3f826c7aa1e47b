"""Instance distributions. Each generator returns [N, 2] points in or near the unit square."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Points = NDArray[Any]


def _sample_log_uniform(rng: Generator, low: float, high: float, count: int | None = None) -> Any:
    return np.exp(rng.uniform(np.log(low), np.log(high), count))


def _stretch_randomly(rng: Generator, points: Points) -> Points:
    factors: Points = rng.permutation([1, _sample_log_uniform(rng, 0.35, 1)])
    return points * factors


def generate_uniform(rng: Generator, city_count: int) -> Points:
    return rng.random((city_count, 2), np.float32)


def generate_rectangles(rng: Generator, city_count: int) -> Points:
    """Uniform in a rectangle up to three times as long as it is wide."""
    return _stretch_randomly(rng, generate_uniform(rng, city_count))


def generate_clustered(rng: Generator, city_count: int) -> Points:
    """Normal clusters of unequal weights and spreads, over a sparse uniform background."""
    cluster_count = int(_sample_log_uniform(rng, 1, 3 + city_count / 8))
    labels = rng.choice(cluster_count, city_count, p=rng.dirichlet(np.full(cluster_count, 2)))
    spreads = _sample_log_uniform(rng, 0.03, 0.3) / np.sqrt(cluster_count)
    spreads = spreads * _sample_log_uniform(rng, 0.5, 2, cluster_count)
    centres = generate_rectangles(rng, cluster_count)
    points = centres[labels] + spreads[labels, None] * rng.normal(size=(city_count, 2))
    is_background = rng.random((city_count, 1)) < rng.choice([0, 0.05, 0.3])
    return np.where(is_background, generate_uniform(rng, city_count), points)


def generate_grids(rng: Generator, city_count: int) -> Points:
    """A quarter to all of a lattice's nodes, with the missing nodes scattered or in patches."""
    node_count = city_count * _sample_log_uniform(rng, 1, 4)
    column_count = int(np.ceil(np.sqrt(node_count * _sample_log_uniform(rng, 0.5, 2))))
    row_count = int(node_count / column_count) + 1
    lattice = np.indices((column_count, row_count)).reshape(2, -1).T / column_count
    field = np.sin(lattice @ rng.normal(0, 10, (2, 4)) + rng.uniform(0, 7, 4)).sum(1)
    order = np.argsort(field + _sample_log_uniform(rng, 0.1, 10) * rng.normal(size=len(lattice)))
    points = rng.permutation(lattice[order[:city_count]])
    return _stretch_randomly(rng, points) if rng.random() < 0.5 else points


def generate_lines(rng: Generator, city_count: int) -> Points:
    """Rows of points, such as drilled holes or stops along roads."""
    count = int(_sample_log_uniform(rng, 2, 3 + city_count / 5))
    labels = np.sort(rng.integers(count, size=city_count))
    angles: Points = rng.uniform(0, np.pi, count)
    if rng.random() < 0.5:  # along the axes, evenly spaced
        angles = np.pi / 2 * (angles > rng.uniform(0, np.pi))
        rank = np.arange(city_count) - np.searchsorted(labels, labels)
        fractions = rank / np.bincount(labels)[labels]
    else:
        fractions = rng.random(city_count)
    spans = np.column_stack([np.cos(angles), np.sin(angles)])
    spans *= (_sample_log_uniform(rng, 0.5, 2, count) / np.sqrt(count))[:, None]
    points = generate_rectangles(rng, count)[labels] + (fractions[:, None] - 0.5) * spans[labels]
    return rng.permutation(points + rng.normal(0, rng.choice([0, 0.003]), (city_count, 2)))


def _rotate_randomly(rng: Generator, points: Points) -> Points:
    angle = rng.uniform(0, np.pi)
    rotated: Points = (points - 0.5) @ [
        [np.cos(angle), np.sin(angle)],
        [-np.sin(angle), np.cos(angle)],
    ]
    return rotated + 0.5


def _generate_footprint(rng: Generator, max_length: int) -> Points:
    """Return one component's pins in units of the pitch: rows, a block or a square ring."""
    length = int(_sample_log_uniform(rng, 2, max(3, min(40, max_length))))
    shape = rng.choice(["rows", "block", "ring"], p=[0.7, 0.15, 0.15])
    if shape == "rows":
        pins = np.indices((length, int(rng.integers(1, 3)))).reshape(2, -1).T
        pins = pins * [1, rng.choice([1, 2, 3, 3, 4, 6])]
    else:
        side = 2 + length // 4
        pins = np.indices((side, side)).reshape(2, -1).T
        if shape == "ring":
            pins = pins[((pins == 0) | (pins == side - 1)).any(1)]
    footprint: Points = pins[:, rng.permutation(2)]
    return footprint


def generate_boards(rng: Generator, city_count: int) -> Points:
    """Drilled holes: copies of a few component footprints on a grid, and scattered vias."""
    side = np.sqrt(city_count * _sample_log_uniform(rng, 3, 40))
    size = side * _stretch_randomly(rng, np.ones(2)) + 2
    footprints = [_generate_footprint(rng, city_count // 3) for _ in range(rng.integers(1, 7))]
    vias = rng.random((int(city_count * rng.choice([0, 0.05, 0.2, 0.5])), 2)) * size
    holes = dict.fromkeys(map(tuple, np.round(vias * 2) / 2))
    while len(holes) < city_count:
        component = footprints[rng.integers(len(footprints))] + np.round(rng.random(2) * size)
        spacing = (np.ptp(component, axis=0) + rng.integers(1, 5)) * rng.permutation(2)
        for copy in range(rng.choice([1, 1, 2, 4])):
            holes |= dict.fromkeys(map(tuple, component + copy * spacing))
    points = np.array(list(holes)[:city_count])
    return rng.permutation(points / max(1, points.max()))


def generate_panels(rng: Generator, city_count: int) -> Points:
    """Dense blocks and long rows of holes, far apart relative to their pitch."""
    count = int(_sample_log_uniform(rng, 2, 4 + city_count / 25))
    pitch = _sample_log_uniform(rng, 0.03, 0.4) / np.sqrt(city_count)
    blocks = []
    for holes in rng.multinomial(city_count, rng.dirichlet(np.full(count, 0.7))):
        rows = int(_sample_log_uniform(rng, 1, 2 + np.sqrt(holes)))
        block = np.column_stack(np.divmod(np.arange(holes), rows))
        block = block * [1, rng.choice([1, 1, 2, 5])]
        blocks.append(pitch * block[:, rng.permutation(2)] + rng.random(2))
    points = np.concatenate(blocks)
    return rng.permutation(points / max(1, points.max()))


def generate_streets(rng: Generator, city_count: int) -> Points:
    """Addresses along a grid of roads with uneven blocks, denser in some districts."""
    generate_base = generate_clustered if rng.random() < 0.4 else generate_rectangles
    points = generate_base(rng, city_count).astype(float)
    blocks = np.sqrt(city_count) * _sample_log_uniform(rng, 0.25, 1)
    axes = rng.integers(2, size=city_count)
    rows = np.arange(city_count)
    roads = np.round(points[rows, axes] * blocks)
    shifts = rng.choice([0, 0.3]) * np.sin(roads * rng.uniform(1, 3) + axes)
    side_offsets = rng.choice([0, 0.04]) * rng.choice([-1, 1], city_count)
    points[rows, axes] = (roads + shifts + side_offsets) / blocks
    return _rotate_randomly(rng, points) if rng.random() < 0.5 else points


def generate_towns(rng: Generator, city_count: int) -> Points:
    """Tight clusters, far apart relative to their size, with optional background points."""
    count = int(_sample_log_uniform(rng, 2, 3 + city_count / 4))
    labels = rng.choice(count, city_count, p=rng.dirichlet(np.full(count, rng.choice([1, 10]))))
    spreads = _sample_log_uniform(rng, 0.003, 0.12) / np.sqrt(count)
    spreads = spreads * _sample_log_uniform(rng, 0.6, 1.6, count)
    centres = generate_rectangles(rng, count)
    points = centres[labels] + spreads[labels, None] * rng.normal(size=(city_count, 2))
    is_background = rng.random((city_count, 1)) < rng.choice([0, 0, 0.03, 0.1])
    return np.where(is_background, generate_uniform(rng, city_count), points)


def generate_outliers(rng: Generator, city_count: int) -> Points:
    """Points of another distribution, and a few outliers up to four times their extent away."""
    generators = generate_uniform, generate_uniform, generate_clustered, generate_boards
    points = generators[rng.integers(4)](rng, city_count).astype(float)
    count = min(city_count, int(_sample_log_uniform(rng, 1, 2 + city_count / 20)))
    angles = rng.uniform(0, 2 * np.pi, count)
    radii = _sample_log_uniform(rng, 0.6, _sample_log_uniform(rng, 0.8, 4), count)
    points[:count] = 0.5 + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return rng.permutation(points)


DISTRIBUTIONS: dict[str, Callable[[Generator, int], Points]] = {
    "uniform": generate_uniform,
    "rectangles": generate_rectangles,
    "clustered": generate_clustered,
    "grids": generate_grids,
    "lines": generate_lines,
    "boards": generate_boards,
    "panels": generate_panels,
    "streets": generate_streets,
    "towns": generate_towns,
    "outliers": generate_outliers,
}
