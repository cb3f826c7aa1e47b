"""Reordering or renaming a table's columns gives the same plan or an error, never another plan."""

import random

import numpy as np
from table_helpers import format_csv

import ptrnet_fast as pf

USUAL_NAMES = {
    "name": "name|customer|order|stop name",
    "lat": "lat|latitude|customer lat",
    "lon": "lon|lng|longitude",
    "demand": "demand|weight|qty|load kg|parcels|units|size|order size|amount|cartons|Menge",
    "earliest": "earliest|opens|ready time|tw start|from|window from|not before|job start time|"
    "delivery after|time min|Beginn|ETA low",
    "latest": "latest|closes|due|tw end|to|window until|deadline|job end time|deliver by|time max|"
    "Ende|cut off",
    "service": "service|service time|dwell|stop duration|unloading|time on site|handling minutes|"
    "visit duration|dwell time|Standzeit",
    "depot": "is depot|depot|depot flag|is warehouse|start",
    "phone": "phone|tel",
    "price": "price|order value",
}
SPELLINGS = [
    str,
    str.upper,
    str.title,
    lambda name: name.replace(" ", "_"),
    lambda name: name.replace(" ", "-").upper(),
    lambda name: name.title().replace(" ", ""),
    lambda name: name.replace(" ", ""),
    " {} ".format,
]


def make_columns(rng):
    """Return six orders whose capacity, windows and service times all bind, and a depot."""
    depot = rng.randrange(7)
    rows = []
    for row in range(7):
        hour = rng.randrange(8, 16)
        point = [f"{50 + rng.random() / 5:.4f}", f"{8 + rng.random() / 5:.4f}"]
        limits = [rng.randint(2, 6), f"{hour:02}:00", f"{hour:02}:45", rng.choice([10, 20, 30])]
        limits = [0, "07:00", "18:00", 0] if row == depot else limits
        extras = [f"555-01{row}", rng.randint(10, 99)]
        rows.append([f"N{row}", *point, *limits, int(row == depot), *extras])
    return dict(zip(USUAL_NAMES, zip(*rows, strict=True), strict=True))


def solve_columns(read_contents, columns):
    rows = [[name for name, _ in columns], *zip(*(cells for _, cells in columns), strict=True)]
    plan = pf.solve_vrp(read_contents(format_csv(rows)), capacity=10, speed=30, effort=0)
    times = np.concatenate([*plan.arrivals, plan.finishes]).round(9).tolist()
    return plan.depot, [route.tolist() for route in plan.routes], times


def test_solve_vrp_plan_is_invariant_under_column_order_and_names(read_contents):
    same_plan_count = 0
    for seed in range(10):
        rng = random.Random(seed)
        columns = make_columns(rng)
        expected = solve_columns(read_contents, list(columns.items()))
        assert (
            solve_columns(read_contents, rng.sample(list(columns.items()), len(columns)))
            == expected
        )
        for _ in range(16):
            names = {role: role for role in columns}
            for role in rng.sample(list(columns), rng.randint(1, 3)):
                names[role] = rng.choice(SPELLINGS)(rng.choice(USUAL_NAMES[role].split("|")))
            variant = [(names[role], columns[role]) for role in rng.sample(list(names), len(names))]
            try:
                actual = solve_columns(read_contents, variant)
            except ValueError:
                continue
            assert actual == expected, (seed, names)
            same_plan_count += 1
    assert same_plan_count > 80
