"""`solve_batch` on the CPU, and in the CUDA kernels on a GPU or else in their emulation."""

import numpy as np
import pytest
import torch
from emulation.batch_search import use_cuda_search_on_cpu
from tsp_helpers import ROUTE_OPTIONS, compute_optimal_length, compute_tour_lengths

import ptrnet_fast as pf
from ptrnet_fast.backends import batch_search, ops

HAS_GPU = torch.cuda.is_available()
emulated = pytest.mark.xdist_group("cuda search")  # one worker compiles the emulation
requires_gpu = [pytest.mark.gpu, pytest.mark.skipif(not HAS_GPU, reason="no GPU")]
METRICS = "euclidean", "manhattan", "chebyshev", "haversine"


@pytest.fixture(
    params=[
        "cpu",
        pytest.param("cuda", marks=pytest.mark.gpu)
        if HAS_GPU
        else pytest.param("cuda-on-cpu", marks=emulated),
    ]
)
def solve(request, monkeypatch):
    """`solve_batch` on one device, from and to NumPy arrays."""
    if request.param == "cuda-on-cpu":
        use_cuda_search_on_cpu(monkeypatch, "H100", reverse=False)
    if request.param != "cuda":
        return pf.solve_batch

    def solve_on_gpu(points=None, distances=None, **options):
        name, values = ("points", points) if distances is None else ("distances", distances)
        tours, costs = pf.solve_batch(**{name: torch.tensor(values).cuda()}, **options)
        assert tours.is_cuda and costs.is_cuda
        return pf.BatchSolution(tours.cpu().numpy(), costs.cpu().numpy())

    return solve_on_gpu


def generate_uniform(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).random(shape)


def compute_matrix(points, metric="euclidean"):
    if metric == "haversine":
        latitude, longitude = np.radians(points).T
        half_chord = np.sin((latitude[:, None] - latitude) / 2) ** 2 + np.outer(
            np.cos(latitude), np.cos(latitude)
        ) * (np.sin((longitude[:, None] - longitude) / 2) ** 2)
        return 2 * 6371.0088 * np.arcsin(np.sqrt(half_chord))
    order = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}[metric]
    return np.linalg.norm(points[:, None] - points, order, axis=2)


def assert_valid_route(row, cost, matrix, closed=True, start=None, end=None):
    tour = row[: len(matrix)]
    assert sorted(tour) == list(range(len(matrix))) and (row[len(matrix) :] == -1).all()
    assert cost == pytest.approx(compute_tour_lengths(matrix, tour, closed), rel=1e-9)
    if closed or start is not None:
        assert tour[0] == (start or 0)
    assert end is None or tour[-1] == end


@pytest.mark.parametrize("options", ROUTE_OPTIONS, ids=str)
@pytest.mark.parametrize("kind", [*METRICS, "symmetric", "asymmetric", "forbidden edges"])
def test_solve_batch_small_instances_match_brute_force(solve, kind, options):
    lengths = [3, 5, 8, 9, 10]
    if kind in METRICS:
        data = (generate_uniform(5, 10, 2) - 0.5) * (170, 350)
        matrices = [compute_matrix(points, kind) for points in data]
        arguments = {"points": data, "metric": kind}
    else:
        data = generate_uniform(5, 10, 10)
        if kind == "symmetric":
            data += data.transpose(0, 2, 1)
        if kind == "forbidden edges":
            data[2:][data[2:] < 0.25] = np.inf
        matrices = data * 1
        data[np.isinf(data) & (generate_uniform(5, 10, 10, seed=1) < 0.5)] = np.nan
        data[:, range(10), range(10)] = -7  # the diagonal is not used
        arguments = {"distances": data}
    for row, length in zip(data, lengths, strict=True):
        row[length:] = np.nan  # nor is the padding

    tours, costs = solve(**arguments, **options, lengths=lengths, check=False)
    for tour, cost, matrix, length in zip(tours, costs, matrices, lengths, strict=True):
        matrix = matrix[:length, :length]
        assert_valid_route(tour, cost, matrix, **options)
        assert cost == pytest.approx(compute_optimal_length(matrix, **options), rel=1e-6)


@pytest.mark.parametrize("closed", [True, False])
def test_solve_batch_fewer_than_three_cities(solve, closed):
    points = np.array([[[0.0, 0], [3, 4]]] * 3)
    tours, costs = solve(points, lengths=[0, 1, 2], start=[0, 0, 1], closed=closed)
    assert tours.tolist() == [[-1, -1], [0, -1], [1, 0]]
    assert costs.tolist() == [0, 0, 10 if closed else 5]


@pytest.mark.parametrize("shape", [(0, 5, 2), (3, 0, 2)])
def test_solve_batch_empty_input(solve, shape):
    tours, costs = solve(np.empty(shape))
    assert tours.shape == shape[:2] and costs.tolist() == [0] * shape[0]


def test_solve_batch_endpoints_per_instance(solve):
    points = generate_uniform(4, 20, 2).astype(np.float32)
    starts, ends = [3, None, 19, None], [0, 7, None, None]
    tours, costs = solve(points, start=starts, end=ends, closed=False, effort=0.3)
    for index in range(4):
        matrix = compute_matrix(points[index].astype(float))
        assert_valid_route(tours[index], costs[index], matrix, False, starts[index], ends[index])


def test_solve_batch_effort_shortens_tours_to_near_optimal(solve):
    points = generate_uniform(16, 50, 2)
    reference = sum(solution.length for solution in pf.solve(points))
    assert solve(points).costs.sum() < 1.002 * reference < solve(points, effort=0).costs.sum()


def test_solve_batch_leaves_tight_clusters(solve):
    points = (generate_uniform(8, 12, 1, 2) + 1e-3 * generate_uniform(8, 12, 12, 2)).reshape(
        8, -1, 2
    )
    reference = sum(solution.length for solution in pf.solve(points))
    assert solve(points).costs.sum() < 1.003 * reference


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e9)])
def test_solve_batch_any_scale_and_offset(solve, scale, offset):
    points = generate_uniform(1, 14, 2)
    cost = solve(points * scale + offset).costs[0]
    assert cost / scale == pytest.approx(pf.solve(points[0]).length, rel=1e-5)


def test_solve_batch_huge_costs_do_not_hide_small_ones(solve):
    matrix = compute_matrix(generate_uniform(16, 2))
    expected = pf.solve(distances=matrix).length
    matrix[matrix > 0.8] = 1e30
    assert solve(distances=matrix[None].astype(np.float32)).costs[0] == pytest.approx(expected)


@pytest.mark.parametrize("closed", [True, False])
def test_solve_batch_is_never_longer_than_initial(solve, closed):
    matrices = generate_uniform(3, 25, 25)  # one descent from scratch is far from optimal here
    solutions = pf.solve(distances=matrices, closed=closed)
    initial = np.stack([solution.tour for solution in solutions])
    costs = solve(distances=matrices, closed=closed, initial=initial, effort=0).costs
    assert (costs <= [solution.length * (1 + 1e-12) for solution in solutions]).all()


@pytest.mark.parametrize("options", ROUTE_OPTIONS, ids=str)
def test_solve_batch_network_start_respects_endpoints(solve, options):
    points = generate_uniform(2, 30, 2)
    tours, costs = solve(points, lengths=[30, 6], initial="network", effort=0, **options)
    for index, length in enumerate([30, 6]):
        matrix = compute_matrix(points[index, :length])
        assert_valid_route(tours[index], costs[index], matrix, **options)
    if options.get("closed", True):
        assert costs[0] <= pf.tour_length(points[0], pf.greedy_decode(points[0])) + 1e-12


def test_solve_batch_result_depends_on_seed_and_not_on_other_instances(solve):
    points = generate_uniform(8, 80, 2)
    tours = solve(points, lengths=[80] * 7 + [70], effort=0.5).tours
    assert solve(points[7:, :70], effort=0.5).tours[0].tolist() == tours[7, :70].tolist()
    assert solve(points[:7], effort=0.5, seed=1).tours.tolist() != tours[:7].tolist()


def replace_entry(array, index, value):
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"points": replace_entry(generate_uniform(2, 12, 2), (1, 3, 0), np.nan)},
            "instance 1: .*nan",
        ),
        (
            {"points": replace_entry(generate_uniform(2, 12, 2), (1, 3, 0), 1e300)},
            "instance 1: .*e\\+300",
        ),
        (
            {
                "points": replace_entry(generate_uniform(2, 12, 2), (1, 3, 0), 91),
                "metric": "haversine",
            },
            "instance 1: .*latitude",
        ),
        (
            {"distances": replace_entry(generate_uniform(2, 12, 12), (1, 3, 0), -1)},
            "instance 1: .*-1",
        ),
        ({"lengths": [12, 13]}, "lengths .*13"),
        ({"lengths": [12, -1]}, "lengths .*-1"),
        ({"lengths": [12, 4], "start": 4}, "instance 1: start .*4"),
        ({"end": [1, -1], "closed": False}, "instance 1: end .*-1"),
        ({"start": [0, 2], "end": [1, 2], "closed": False}, "instance 1: .*start"),
        ({"end": [0, 3]}, "instance 1: end"),
        ({"initial": [range(12), [0] * 12]}, "instance 1: initial must be a permutation"),
        ({"initial": [range(12), range(1, 13)]}, "instance 1: initial must be a permutation"),
    ],
)
def test_solve_batch_invalid_instance_raises_or_gets_nan(solve, arguments, message):
    if "distances" not in arguments:
        arguments = {"points": generate_uniform(2, 12, 2)} | arguments
    with pytest.raises(ValueError, match=message):
        solve(**arguments, effort=0)
    tours, costs = solve(**arguments, effort=0, check=False)
    assert np.isnan(costs).tolist() == [False, True] and (tours[1] == -1).all()


def test_solve_batch_without_route_raises_or_costs_inf(solve):
    matrices = replace_entry(generate_uniform(2, 12, 12), (1, slice(None), 5), np.inf)
    with pytest.raises(pf.NoRouteError, match="instance 1") as error:
        solve(distances=matrices, effort=0.1)
    assert error.value.stops == [5]
    assert np.isinf(solve(distances=matrices, effort=0.1, check=False).costs).tolist() == [0, 1]


def test_solve_batch_check_finds_routes_that_the_search_missed(solve):
    matrices = np.where(generate_uniform(4, 30, 30) < 0.08, 1.0, np.inf)
    matrices[:, range(30), np.roll(range(30), 1)] = 2
    tours, costs = solve(distances=matrices, effort=0)
    for tour, cost, matrix in zip(tours, costs, matrices, strict=True):
        assert_valid_route(tour, cost, matrix)
    assert np.isfinite(costs).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either points or distances"),
        ({"points": generate_uniform(5, 2)}, r"points must have shape \[B, N, 2\], got \[5, 2\]"),
        ({"distances": generate_uniform(1, 4, 5)}, r"distances must have shape \[B, N, N\]"),
        ({"distances": generate_uniform(1, 4, 4), "metric": "manhattan"}, "metric must be None"),
        ({"distances": generate_uniform(1, 4, 4), "initial": "network"}, "requires points"),
        ({"points": generate_uniform(1, 4, 2), "metric": "att"}, "metric must be one of"),
        (
            {"points": generate_uniform(1, 4, 2), "effort": -1},
            "effort must be finite and >= 0, got -1",
        ),
        (
            {"points": generate_uniform(1, 4, 2), "start": 4},
            "start must be a node index from 0 to 3",
        ),
        (
            {"points": generate_uniform(1, 4, 2), "start": [0, 1]},
            r"start must be int64 with shape \[1\]",
        ),
        (
            {"points": generate_uniform(1, 4, 2), "initial": [0, 1, 2, 3]},
            r"initial .* shape \[1, 4\]",
        ),
        ({"points": generate_uniform(1, 4, 2), "initial": "best"}, "initial must be one of"),
        ({"points": torch.empty(1, 1025, 2, device="meta")}, "1,024 cities, got 1,025.*CPU"),
    ],
)
def test_solve_batch_invalid_argument_raises(arguments, message):
    with pytest.raises(ValueError, match=message):
        pf.solve_batch(**arguments)


def test_solve_batch_check_replaces_an_infinite_cost(monkeypatch):
    matrices = generate_uniform(1, 6, 6)
    failure = np.arange(6)[None], np.array([np.inf])
    monkeypatch.setattr(batch_search, "search_batch", lambda *arguments: failure)
    tours, costs = pf.solve_batch(distances=matrices)
    assert_valid_route(tours[0], costs[0], matrices[0])
    assert costs[0] == pytest.approx(compute_optimal_length(matrices[0]))


def test_solve_batch_network_start_uses_the_haversine_projection(monkeypatch):
    points = generate_uniform(1, 40, 2) * (5, 20) + (70, 0)
    calls = []
    monkeypatch.setattr(
        batch_search, "search_batch", lambda *arguments: calls.append(arguments) or (None, None)
    )
    pf.solve_batch(points, metric="haversine", initial="network", check=False)
    initial = calls[0][6]
    assert initial.tolist() == pf.greedy_decode(points, metric="haversine").tolist()
    assert initial.tolist() != pf.greedy_decode(points).tolist()


def test_solve_batch_masked_entries_are_forbidden():
    matrices = np.ma.masked_less(generate_uniform(1, 8, 8), 0.2)
    expected = compute_optimal_length(matrices.filled(np.inf)[0])
    assert pf.solve_batch(distances=matrices).costs[0] == pytest.approx(expected)


def test_solve_batch_tensors_match_arrays():
    points = torch.rand(2, 3, 15).permute(1, 2, 0).requires_grad_()
    tours, costs = pf.solve_batch(points, start=torch.tensor(2), lengths=np.array([15, 9, 4]))
    expected = pf.solve_batch(points.detach().numpy(), start=2, lengths=torch.tensor([15, 9, 4]))
    assert (tours.dtype, costs.dtype) == (torch.int64, torch.float64)
    assert tours.tolist() == expected.tours.tolist() and costs.tolist() == expected.costs.tolist()


def test_solve_batch_operator_passes_opcheck():
    arguments = torch.rand(2, 12, 2), "manhattan", torch.tensor([12, 5])
    assert set(torch.library.opcheck(ops.solve_batch, arguments).values()) == {"SUCCESS"}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=requires_gpu)])
def test_solve_batch_compiles_to_one_graph(device):
    def solve_paths(points):
        return pf.solve_batch(points, start=1, closed=False, effort=0, check=False)

    points = torch.rand(3, 20, 2, device=device)
    tours, costs = torch.compile(solve_paths, fullgraph=True, backend="aot_eager")(points)
    assert all(map(torch.equal, (tours, costs), solve_paths(points)))


@emulated
def test_cuda_search_is_independent_of_thread_order_and_launch_shape(monkeypatch):
    matrices = generate_uniform(17, 20, 20)
    lengths = [20, 14, 5] + [0] * 14
    results, block_counts = [], []
    for device, reverse in ("H100", False), ("H100", True), ("one multiprocessor", True):
        counts = use_cuda_search_on_cpu(monkeypatch, device, reverse)
        results.append(pf.solve_batch(distances=matrices, lengths=lengths, effort=1.05).tours)
        block_counts += counts
    assert block_counts == [34, 34, 17]
    assert (results[0] == results[1]).all() and (results[0] == results[2]).all()


@emulated
@pytest.mark.parametrize("metric", ["euclidean", "haversine"])
def test_cuda_search_largest_path_is_the_same_with_less_shared_memory(monkeypatch, metric):
    points = generate_uniform(1, 1024, 2)
    results = []
    for device, reverse in ("H100", False), ("T4", True):
        use_cuda_search_on_cpu(monkeypatch, device, reverse)
        results.append(pf.solve_batch(points, closed=False, end=9, metric=metric, effort=0.003))
    tours, costs = results[0]
    assert_valid_route(tours[0], costs[0], compute_matrix(points[0], metric), False, None, 9)
    assert (tours == results[1].tours).all()


@emulated
def test_cuda_search_ignores_initial_below_min_length(monkeypatch):
    use_cuda_search_on_cpu(monkeypatch, "H100", reverse=True)
    invalid_tours = np.zeros((2, 12), np.int64)
    _, costs = batch_search.search_batch(
        generate_uniform(2, 12, 2),
        lengths=np.array([11, 12]),
        initial=invalid_tours,
        min_initial_length=12,
    )
    assert np.isnan(costs).tolist() == [False, True]


@pytest.mark.gpu
@pytest.mark.skipif(not HAS_GPU, reason="no GPU")
@pytest.mark.parametrize("effort", [0, 3])
def test_solve_batch_replays_in_a_cuda_graph(effort):
    points = torch.rand(4, 50, 2, device="cuda")
    options = {"start": 3, "effort": effort, "check": False}
    pf.solve_batch(points, **options)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        tours, _ = pf.solve_batch(points, **options)
    points.uniform_()
    graph.replay()
    assert torch.equal(tours, pf.solve_batch(points, **options).tours)
