"""A corrupt file is either read, or raises a `ValueError` that names it."""

import io
import json
import os
import random
import re
from functools import partial

import file_samples as samples
import numpy as np
import openpyxl
import pytest
from file_helpers import make_town_table

import ptrnet_fast as pf
from ptrnet_fast.io.route_columns import make_table
from ptrnet_fast.io.routes import Routes

TRIAL_COUNT = int(os.environ.get("FUZZ_TRIALS", 80))

TOKENS = [*',;|\t \n"#-.:=0xe[]{}', "", "", "nan", "1e999", "9" * 40, "null", "²", "٣", "\0", "\r"]
TOKENS += ["Total", "lat", "x", "z", "index", "1,234", "EOF", "-1", "[]", "{}", "true", "\\ud800"]

PLAN_CSV = "vehicle,stop,index,name,x,y,demand,arrival,load,capacity,leg,running_distance,metric\n"
PLAN_CSV += (
    "1,0,0,a,0,0,0,0,3,5,5,0,att\n1,1,2,b,3,4,1,5,2,5,4,5,att\n1,2,1,c,3,0,2,9,0,5,3,9,att\n"
)
SAMPLES = {
    "stops": make_town_table("May\nname,lat,lon", "{name},{lat},{lon}") + "\nTotal,254.96,60.5",
    "spaces": "3\n1 1.5 2\n2 30 4\n# a note\n3 5 60\n",
    "pairs": make_town_table("name;location", "{name};{lat}, {lon}"),
    "fleet": samples.FLEET_CSV,
    "plan": PLAN_CSV,
    "route": "stop,index,x,y,leg,running_distance,fixed\n"
    "1,0,0,0,5,0,yes\n2,2,3,4,4,5,\n3,1,3,0,3,9,\n",
    "matrix": samples.MATRIX_CSV,
    "labelled": ",A,B,C\nA,0,12,30\nB,12,0,17\nC,30,17,0\n",
    "triangle": "A B C D\nA 0 12 30 21\nB 0 17 26\nC 0 14\nD 0\n",
    "bare triangle": "4\n12\n30 17\n21 26 14\n",
    "angles": "lat;lon\n59°54'36\"N;10,5 E\n60°23'S;W 5.3\n",
    "xy pairs": 'xy\n"(0, 0)"\n"(3, 4)"\n',
    "bare edges": "a,b,1\nb,c,2\nc,a,3\n",
    "numbered": ",A,B,C\n0,0,1,2\n1,1,0,5\n2,2,5,0\n",
    "wrapped": "3\n0 1 2 1 0\n5 2 5 0\n",
    "edges": "from,to,km,oneway\na,b,1,no\nb,c,2,yes\nc,a,3,no\n",
    **{name: json.dumps(response) for name, response in samples.make_matrix_responses().items()},
    "geojson": json.dumps(samples.make_geojson([[1, 2], [3, 4]])),
    "gpx": '<gpx version="1.1"><wpt lat="1" lon="2"><name>a</name><ele>3</ele></wpt></gpx>',
    "lines": "0 0 3 0 3 4 output 1 3 2 1\n0 0 2 2 output 1 2 1\n",
    "tsplib": samples.TSPLIB_HEADER
    + samples.TSPLIB_NODES
    + "FIXED_EDGES_SECTION\n1 2\n-1\nTOUR_SECTION\n1 2 3\n-1\n",
    "explicit": samples.make_explicit_tsplib("UPPER_ROW", "1 2 3 4 5 6"),
    "vrplib": samples.VRPLIB.replace("DEPOT_SECTION", samples.VRPLIB_WINDOWS),
    "li and lim": samples.LI_LIM,
    "cordeau": samples.CORDEAU,
    "vroom": json.dumps(samples.make_vroom_problem()),
    "solomon": samples.SOLOMON,
}


def mutate_text(text, seed):
    """Replace, extend or delete up to three tokens or lines."""
    generator = random.Random(seed)
    for _ in range(generator.randint(1, 3)):
        parts = re.findall(generator.choice([r"(?s)\w+|.", r"(?s)\w+|.", r".*\n|.+"]), text) or [""]
        index = generator.randrange(len(parts))
        other = generator.choice(parts)
        parts[index] = generator.choice(
            [generator.choice(TOKENS), parts[index] + generator.choice(TOKENS), other, ""]
        )
        text = "".join(parts)
    return text


def count_errors(save_file, mutations, call):
    count = 0
    for contents in mutations:
        try:
            call(save_file(contents, "corrupt"))
        except ValueError as error:
            assert "corrupt" in str(error) or "matrix.csv" in str(error), contents
            count += 1
    return count


def read_and_write(path, **options):
    result = pf.read_instance(path, **options)
    for instance in result if isinstance(result, list) else [result]:
        tour = np.arange(len(instance))
        legs = np.zeros(len(tour))
        make_table(Routes(instance, pf.Solution(tour, 0, instance.metric, True, "given", 0, legs)))


@pytest.mark.parametrize("sample_name", SAMPLES)
def test_read_instance_corrupt_text(save_file, sample_name):
    read_and_write(save_file(SAMPLES[sample_name]))
    mutations = [mutate_text(SAMPLES[sample_name], seed) for seed in range(TRIAL_COUNT)]
    assert count_errors(save_file, mutations, read_and_write)
    matrix = save_file(samples.MATRIX_CSV, "matrix.csv")
    for options in (
        {"columns": [2, 3]},
        {"metric": "explicit"},
        {"matrix": matrix},
        {"columns": [2]},
    ):
        count_errors(save_file, mutations[: TRIAL_COUNT // 8], partial(read_and_write, **options))


def test_read_corrupt_drill_tour_and_sol_files(save_file):
    instance = pf.Instance(points=np.eye(3))
    steps = (
        "T1\nX9.0Y0.0\nY2.0\nX5.0Y0.0G85X6.0\nX10Y20\nR2X1.0\nG00X1.0Y2.0\nM15\nG01X3.0\nM16\nM30\n"
    )
    for text, call in [
        (samples.DRILL_HEADER + steps, partial(pf.reorder_holes, effort=0)),
        (
            "DIMENSION: 3\nTOUR_SECTION\n1\n3\n2\n-1\nEOF\n",
            partial(pf.read_tour, instance=instance),
        ),
        ("Route #1: 2\nRoute #2: 1\nCost 5\n", partial(pf.read_routes, instance=instance)),
    ]:
        assert count_errors(
            save_file, [mutate_text(text, seed) for seed in range(TRIAL_COUNT)], call
        )


@pytest.mark.filterwarnings("ignore")
def test_read_instance_corrupt_workbook_and_archive(save_file):
    book = io.BytesIO()
    workbook = openpyxl.Workbook()
    for row in ["x", "y"], [1, 2], [3, 4]:
        workbook.active.append(row)
    workbook.save(book)
    archive = io.BytesIO()
    np.savez_compressed(archive, points=np.eye(4)[:, :2], tour=np.arange(4))
    generator = random.Random(0)
    for data in book.getvalue(), archive.getvalue():
        indices = [generator.randrange(len(data)) for _ in range(TRIAL_COUNT // 2)]
        mutations = [data[:index] + generator.randbytes(1) + data[index + 1 :] for index in indices]
        assert count_errors(save_file, mutations, read_and_write)
