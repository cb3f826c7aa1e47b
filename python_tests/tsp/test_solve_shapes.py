"""`solve` against a reference tour, on layouts that are hard for local search."""

import numpy as np
import pytest
import shapes

import ptrnet_fast as pf


def sample_line_case(rng):
    return shapes.make_line_case(rng, rng.integers(30, 1500), rng.choice([0, 1e-4, 2e-3]))


def sample_line_matrix_case(rng):
    return shapes.make_line_case(
        rng, rng.integers(30, 700), rng.choice([0, 1e-4, 2e-3]), matrix=True
    )


def sample_cluster_case(rng):
    sigma = 10 ** rng.uniform(-8, -3)
    return shapes.make_cluster_case(
        rng, rng.integers(15, 60), rng.integers(5, 40), sigma, rng.choice([2, 3])
    )


def sample_shared_address_case(rng):
    asymmetry, service = rng.choice([0, 0.3], 2)
    return shapes.make_shared_address_case(
        rng, rng.integers(15, 40), rng.integers(2, 20), asymmetry, service
    )


def sample_service_time_case(rng):
    return shapes.make_service_time_case(
        rng, rng.integers(30, 400), 10 ** rng.uniform(-1, 2), rng.choice([0, 0.3])
    )


def sample_outlier_case(rng):
    return shapes.make_outlier_case(
        rng, rng.integers(14, 400), 10 ** rng.uniform(3, 30), rng.choice([0, 0.3])
    )


def sample_sparse_case(rng):
    return shapes.make_sparse_case(
        rng, rng.integers(30, 400), rng.integers(3, 8), 0, rng.choice([np.inf, 1e9])
    )


CASE_SAMPLERS = [
    sample_line_case,
    sample_line_matrix_case,
    sample_cluster_case,
    sample_shared_address_case,
    sample_service_time_case,
    sample_outlier_case,
    sample_sparse_case,
]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("sample_case", CASE_SAMPLERS)
def test_solve_is_within_one_percent_of_reference_tour(sample_case, seed):
    assert (
        sample_case(np.random.default_rng([seed, CASE_SAMPLERS.index(sample_case)])).compute_gap()
        < 1
    )


@pytest.mark.parametrize("seed", range(4))
def test_solve_keeps_precision_with_several_outlier_points(seed):
    rng = np.random.default_rng(seed)
    near, far = rng.random((300, 2)), 1e18 * (1 + rng.random((5, 2)))
    legs = pf.solve(np.vstack([near, far])).legs
    assert legs[legs < 1e9].sum() < 1.01 * pf.solve(near, closed=False).length
