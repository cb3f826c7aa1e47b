"""Instances and helpers that the fleet tests share."""

import numpy as np
from plan_checker import PlanChecker

import ptrnet_fast as pf

LINE = [[0, 0], [1, 0], [2, 0], [3, 0]]
CROSS = [[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]]


def solve_and_verify(**arguments):
    plan = pf.solve_vrp(**arguments)
    PlanChecker(**arguments).check(plan)
    return plan


def get_routes(plan):
    return [route.tolist() for route in plan.routes]


def make_deliveries(stops, seed=0, **options):
    rng = np.random.default_rng(seed)
    points, demands = rng.random((stops + 1, 2)) * 100, rng.integers(1, 10, stops + 1)
    return {"points": points, "demands": demands, "capacity": 50} | options
