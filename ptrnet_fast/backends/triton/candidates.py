"""Neighbour lists and candidate features: the Triton port of `nearest.py` and `features.py`.

Kernels that use this must be built without fused multiply-adds, which would change distance ties.
"""

import triton
import triton.language as tl

from ptrnet_fast.model import features, nearest

NEIGHBOUR_COUNT = tl.constexpr(nearest.NEIGHBOUR_COUNT)
MIN_SCALE = tl.constexpr(features.MIN_SCALE)
TYPICAL_EDGE_LENGTH = tl.constexpr(features.TYPICAL_EDGE_LENGTH)
BORDER_NORMALS = tl.constexpr(nearest.BORDER_NORMALS)
FIRST_SECTOR = tl.constexpr(nearest.SECTORS.start)
SECTOR_END = tl.constexpr(nearest.SECTORS.stop)
# A packed key has a squared distance's bits in its high word and a city index in its low word.
EMPTY_KEY = tl.constexpr(2**63 - 1)
TILE_CITIES = tl.constexpr(256)
TILE_ORIGINS = 16

# A row of the feature table has the candidate features, the sector features, then the context.
CONTEXT_OFFSET = tl.constexpr(features.CANDIDATE_FEATURE_COUNT + features.SECTOR_FEATURE_COUNT)
TABLE_COLUMNS = tl.constexpr(32)


@triton.jit
def _compute_sector(
    x: tl.tensor, y: tl.tensor, origin_x: tl.tensor, origin_y: tl.tensor
) -> tl.tensor:
    sector = tl.zeros((origin_x.shape[0], x.shape[1]), tl.int32)
    for border in tl.static_range(3):
        projection = x * BORDER_NORMALS[border][0] + y * BORDER_NORMALS[border][1]
        origin_projection = (
            origin_x * BORDER_NORMALS[border][0] + origin_y * BORDER_NORMALS[border][1]
        )
        sector |= (projection > origin_projection).to(tl.int32) << border
    return sector


@triton.jit
def _insert_sector_minima(nearest_keys: tl.tensor, sector_minima: tl.tensor) -> tl.tensor:
    """Insert each sector's nearest city into the packed keys `nearest_keys` [T, NEIGHBOUR_COUNT].

    A is_missing one replaces the farthest entry that is not the nearest city of any sector.
    """
    is_replaceable = (
        tl.sum((nearest_keys[:, :, None] == sector_minima[:, None, :]).to(tl.int32), 2) == 0
    )
    is_missing = (sector_minima != EMPTY_KEY) & (sector_minima > tl.max(nearest_keys, 1)[:, None])
    replacement_order = tl.sum(
        (is_replaceable[:, None, :] & (nearest_keys[:, None, :] > nearest_keys[:, :, None])).to(
            tl.int32
        ),
        2,
    )
    ordinals = tl.cumsum(is_missing.to(tl.int32), 1) - 1
    is_replaced_by = (
        is_replaceable[:, :, None]
        & is_missing[:, None, :]
        & (ordinals[:, None, :] == replacement_order[:, :, None])
    )
    return tl.maximum(
        nearest_keys, tl.max(tl.where(is_replaced_by, sector_minima[:, None, :], 0), 2)
    )


@triton.jit
def find_nearest(
    points: tl.tensor,
    excluded: tl.tensor,
    city_count: tl.tensor,
    x: tl.tensor,
    y: tl.tensor,
    origin_city: tl.tensor,
    SECTORS: tl.constexpr,
) -> tl.tensor:
    """Return [T, NEIGHBOUR_COUNT] cities or -1 for origins (x, y) [T], excluding `origin_city`."""
    slots = tl.arange(0, NEIGHBOUR_COUNT)[None, :]
    nearest_keys = tl.full((x.shape[0], NEIGHBOUR_COUNT), EMPTY_KEY, tl.int64)
    sector_minima = nearest_keys  # indexed by sector
    tile_start = tl.full((), 0, tl.int32)
    while tile_start < city_count:
        city = (tile_start + tl.arange(0, TILE_CITIES))[None, :]
        city_x = tl.load(points + 2 * city, city < city_count, 0.0)
        city_y = tl.load(points + 2 * city + 1, city < city_count, 0.0)
        dx, dy = city_x - x[:, None], city_y - y[:, None]
        packed_keys = (dx * dx + dy * dy).to(tl.int32, bitcast=True).to(tl.int64) << 32 | city
        is_unvisited = tl.load(excluded + city, city < city_count, 1) == 0
        packed_keys = tl.where(
            is_unvisited & (city != origin_city[:, None]), packed_keys, EMPTY_KEY
        )
        if SECTORS:
            sectors = _compute_sector(city_x, city_y, x[:, None], y[:, None])
            for sector in range(FIRST_SECTOR, SECTOR_END):
                sector_minimum = tl.min(tl.where(sectors == sector, packed_keys, EMPTY_KEY), 1)[
                    :, None
                ]
                sector_minima = tl.where(
                    slots == sector, tl.minimum(sector_minima, sector_minimum), sector_minima
                )
        for _ in range(NEIGHBOUR_COUNT):
            # The tile's nearest city replaces the list's farthest if it is nearer.
            best = tl.min(packed_keys, 1)[:, None]
            worst = tl.max(nearest_keys, 1)[:, None]
            slot = tl.min(tl.where(nearest_keys == worst, slots, NEIGHBOUR_COUNT), 1)[:, None]
            nearest_keys = tl.where(slots == slot, tl.minimum(best, worst), nearest_keys)
            packed_keys = tl.where(packed_keys == best, EMPTY_KEY, packed_keys)
        tile_start += TILE_CITIES

    if SECTORS:
        nearest_keys = _insert_sector_minima(nearest_keys, sector_minima)
    order = tl.sum((nearest_keys[:, None, :] < nearest_keys[:, :, None]).to(tl.int32), 2)
    sources = order[:, None, :] == tl.arange(0, NEIGHBOUR_COUNT)[None, :, None]
    nearest_keys = tl.min(tl.where(sources, nearest_keys[:, None, :], EMPTY_KEY), 2)
    return nearest_keys.to(tl.int32)  # the low word, which for EMPTY_KEY is -1


@triton.jit(do_not_specialize=["capacity"])
def neighbours_kernel(
    points: tl.tensor,
    padding: tl.tensor,
    neighbours: tl.tensor,
    capacity: tl.int32,
    TILE_ORIGINS: tl.constexpr,
    SECTORS: tl.constexpr,
) -> None:
    offset = tl.program_id(0).to(tl.int64) * capacity
    points += 2 * offset
    city = tl.minimum(tl.program_id(1) * TILE_ORIGINS + tl.arange(0, TILE_ORIGINS), capacity - 1)
    x, y = tl.load(points + 2 * city), tl.load(points + 2 * city + 1)
    nearest_keys = find_nearest(points, padding + offset, capacity, x, y, city, SECTORS)
    lists = (
        neighbours
        + (offset + city[:, None]) * NEIGHBOUR_COUNT
        + tl.arange(0, NEIGHBOUR_COUNT)[None, :]
    )
    tl.store(lists, tl.where(nearest_keys < 0, city[:, None], nearest_keys))


@triton.jit
def _compute_norm(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    return tl.sqrt(x * x + y * y)


@triton.jit
def _set_column(table: tl.tensor, column: tl.constexpr, values: tl.tensor) -> tl.tensor:
    return tl.where(tl.arange(0, table.shape[1])[None, :] == column, values[:, None], table)


@triton.jit
def compute_candidate_features(
    current: tl.tensor,
    start: tl.tensor,
    points: tl.tensor,
    scales: tl.tensor,
    city: tl.tensor,
    unvisited_moments: tl.tensor,
    city_count: tl.tensor,
    context: tl.tensor,
    unvisited_distances: tl.tuple,
    SECTORS: tl.constexpr,
    SCALE_NEIGHBOURS: tl.constexpr,
    SCALE_FACTOR: tl.constexpr,
) -> tl.tensor:
    """Store the step's context features and return the feature table of the candidates `city`.

    `unvisited_moments` is the sum of the unvisited cities' four moments. `unvisited_distances` has
    the distances from each candidate to its two nearest unvisited neighbours. The table is
    [NEIGHBOUR_COUNT, TABLE_COLUMNS], with zeros in its context columns.
    """
    x, y = load_point(points, current)
    start_x, start_y = load_point(points, start)
    city_x, city_y = load_point(points, city)
    dx, dy = city_x - x, city_y - y
    distance = _compute_norm(dx, dy)
    is_counted = (city >= 0) & (tl.arange(0, NEIGHBOUR_COUNT) < SCALE_NEIGHBOURS)
    mean = tl.sum(tl.where(is_counted, distance, 0.0)) / tl.sum(is_counted.to(tl.float32))
    scale = mean * SCALE_FACTOR + MIN_SCALE

    moment_index = tl.arange(0, 4)
    count = tl.sum(tl.where(moment_index == 3, unvisited_moments, 0.0))
    mean_x = tl.sum(tl.where(moment_index == 0, unvisited_moments, 0.0)) / count
    mean_y = tl.sum(tl.where(moment_index == 1, unvisited_moments, 0.0)) / count
    variance = tl.sum(tl.where(moment_index == 2, unvisited_moments, 0.0)) / count - (
        mean_x * mean_x + mean_y * mean_y
    )
    radius = tl.sqrt((variance + 1e-10).to(tl.float32))
    start_distance = _compute_norm(start_x - x, start_y - y)
    inverse = 1 / (start_distance + scale)
    to_start_x, to_start_y = (start_x - x) * inverse, (start_y - y) * inverse
    centre_x, centre_y = _normalise_softly(mean_x - x, mean_y - y, radius + scale)
    centre_to_start_x, centre_to_start_y = _normalise_softly(
        start_x - mean_x, start_y - mean_y, radius + scale
    )
    tl.store(context, to_start_x)
    tl.store(context + 1, to_start_y)
    tl.store(context + 2, centre_x)
    tl.store(context + 3, centre_y)
    tl.store(context + 4, centre_to_start_x)
    tl.store(context + 5, centre_to_start_y)
    tl.store(context + 6, 2 * scale * inverse)
    tl.store(context + 7, 2 * scale / (radius + scale))
    tl.store(context + 8, 2 / tl.sqrt(count.to(tl.float32)))
    tl.store(context + 9, count.to(tl.float32) / city_count)

    current_scale = tl.load(scales + current, current >= 0, 0.0)
    city_scale = tl.load(scales + city, city >= 0, 1.0)
    unit = 4 / (current_scale + city_scale + distance)
    inverse_return = 1 / (_compute_norm(start_x - city_x, start_y - city_y) + scale)
    length = distance / scale
    damping = 1 / (0.8 + 0.2 * length) if SECTORS else 1.0
    step_x, step_y = dx / scale * damping, dy / scale * damping
    table = tl.zeros((NEIGHBOUR_COUNT, TABLE_COLUMNS), tl.float32)
    table = _set_column(table, 0, dx * unit)
    table = _set_column(table, 1, dy * unit)
    table = _set_column(table, 2, distance * unit - TYPICAL_EDGE_LENGTH)
    table = _set_column(table, 3, (city_scale - current_scale) * unit)
    table = _set_column(table, 4, (length - 1) * damping)
    table = _set_column(table, 5, step_x * to_start_x + step_y * to_start_y)
    table = _set_column(table, 6, step_x * to_start_y - step_y * to_start_x)
    table = _set_column(table, 7, step_x * centre_x + step_y * centre_y)
    table = _set_column(table, 8, step_x * centre_y - step_y * centre_x)
    table = _set_column(table, 9, (start_x - city_x) * inverse_return)
    table = _set_column(table, 10, (start_y - city_y) * inverse_return)
    table = _set_column(table, 11, 2 * scale * inverse_return)
    if SECTORS:
        min_distance = tl.sum(tl.where(tl.arange(0, NEIGHBOUR_COUNT) == 0, distance, 0.0))
        spacing = 4 * current_scale / (current_scale + scale) - 1.5
        table = _set_column(table, 12, 3 * distance / (distance + 4 * scale) - 0.5)
        table = _set_column(table, 13, 3 * distance / (distance + start_distance + scale) - 0.5)
        table = _set_column(
            table, 14, 3 * (distance - min_distance) / (distance + min_distance + MIN_SCALE) - 1
        )
        table = _set_column(table, 15, tl.zeros_like(distance) + spacing)
        table = _set_column(table, 16, 6 * scale / (scale + unvisited_distances[0]) - 3.5)
        table = _set_column(table, 17, 6 * scale / (scale + unvisited_distances[1]) - 3)
    return table


@triton.jit
def find_unvisited_neighbours(
    neighbours: tl.tensor,
    distances: tl.tensor,
    edges: tl.tensor,
    visited: tl.tensor,
    start: tl.tensor,
) -> tuple[tl.tensor, tl.tuple]:
    """Return which of the candidates' `edges` lead to an unvisited city or to `start`.

    The second result has the lengths of the first two such edges of each candidate.
    """
    neighbour = tl.load(neighbours + edges)
    lengths = tl.load(distances + edges)
    is_unvisited = (tl.load(visited + neighbour) == 0) | (neighbour == start)
    ordinals = tl.where(is_unvisited, tl.cumsum(is_unvisited.to(tl.int32), 1), 0)
    nearest_length = tl.min(tl.where(ordinals == 1, lengths, float("inf")), 1)
    return is_unvisited, (nearest_length, tl.min(tl.where(ordinals == 2, lengths, float("inf")), 1))


@triton.jit
def _normalise_softly(
    x: tl.tensor, y: tl.tensor, softness: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    x_float32, y_float32 = x.to(tl.float32), y.to(tl.float32)
    factor = 2 / (_compute_norm(x_float32, y_float32) + softness)
    return x_float32 * factor, y_float32 * factor


@triton.jit
def load_point(points: tl.tensor, city: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Load the coordinates of `city`. City -1 is the corner (-1, -1)."""
    x = tl.load(points + 2 * city, city >= 0, -1.0)
    y = tl.load(points + 2 * city + 1, city >= 0, -1.0)
    return x, y
