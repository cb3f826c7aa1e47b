"""The `ptrnet-fast` command."""

import json
from pathlib import Path

import numpy as np
import pytest
from file_helpers import make_town_table

from ptrnet_fast.cli.flags import translate_parameters


@pytest.fixture
def run(run_command):
    Path("c.csv").write_text("name,x,y\na,0,0\nb,3,4\nc,3,0\nd,0,4\n")
    np.save("batch.npy", np.random.default_rng(0).random((3, 12, 2)))
    return run_command


def test_cli_info_lists_build_and_backends(run):
    status, out, _ = run("info")
    lines = {label: text.strip() for label, text in (x.split(": ", 1) for x in out.splitlines())}
    assert status == 0 and "in use" in lines["CPU kernels"] and lines["auto on cpu"] == "cpu"
    assert "ptrnet-fast train" in lines["model classic"]


def test_cli_solve_prints_json_and_writes_files(run):
    status, out, err = run(
        "solve c.csv --json --open --start 2 --end 3 --output o.csv --plot o.svg"
    )
    result = json.loads(out)
    assert status == 0 and err.startswith("ptrnet-fast: read 4 stops from c.csv")
    assert (result["tour"], result["length"], result["names"]) == ([2, 0, 1, 3], 11, list("cabd"))
    assert Path("o.csv").read_text().splitlines()[1] == "1,2,c,3,0,3,0"
    assert "<svg" in Path("o.svg").read_text()
    assert run("solve c.csv")[1].startswith("length: 14 (euclidean)\ntour: 0 ")


def test_cli_solve_passes_metric_effort_and_initial(run):
    Path("c.tour").write_text("TOUR_SECTION\n1 2 3 4\n-1\n")
    result = json.loads(run("solve c.csv --json --metric manhattan --initial c.tour --effort 0")[1])
    assert (result["tour"], result["legs"]) == ([0, 1, 2, 3], [7, 4, 7, 4])


def test_cli_solve_batch_prints_list(run):
    results = json.loads(run("solve batch.npy --json --time-limit 0.001 --output o.csv")[1])
    assert [sorted(result["tour"]) for result in results] == [list(range(12))] * 3
    assert len(Path("o.csv").read_text().splitlines()) == 1 + 3 * 12


def test_cli_generate_output_trains(run):
    assert run("generate --out d.npy --size 6 --count 40") == (0, "d.npy\n", "")
    status, out, err = run("train --out r --data d.npy --epochs 1 --steps-per-epoch 2")
    assert (status, out) == (0, "r/model.safetensors\n") and "2/2" in err


def test_cli_generate_existing_file_needs_force(run):
    np.save("d.npy", [1, 2])
    assert run("generate --out d.npy --size 6 --count 4")[0] == 1
    assert np.load("d.npy").shape == (2,)
    assert run("generate --out d.npy --size 6 --count 4 --force")[0] == 0
    assert np.load("d.npy").shape == (4, 6, 2)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "COMMAND"),
        ("solve absent.tsp", "absent.tsp"),
        ("solve .", "directory"),
        ("solve c.csv --output c.csv", "is the input file"),
        ("solve c.csv --output o.txt", ".tour or .csv"),
        ("solve c.csv --time-limit 3600 --plot nowhere/o.png", "does not exist"),
        ("solve c.csv --end 1", "end"),
        ("solve c.csv --output o.gpx", "a map needs latitudes"),
        ("solve c.csv --encoding klingon", "--encoding must name a text encoding"),
        ("solve c.csv --sheet 2", "--sheet applies only to a workbook"),
        ("solve c.csv --initial best", "--initial takes auto"),
        ("solve c.csv --capacity 3", "no demand column"),
        ("solve c.csv --vehicles 2 --end 1", "--end does not apply to a fleet"),
        ("solve c.csv --vehicles 2 --output o.tour", ".sol or .csv"),
        ("solve c.csv --model c.csv", "not a safetensors file"),
        ("solve batch.npy --plot o.png", "is a batch"),
        ("train", "--out"),
        ("train --out r --epochs many", "invalid int"),
        ("train --out r --learning-rate nan", "learning_rate"),
        ("train --out r --data absent.npy", "absent.npy"),
        ("train --out r --device tpu", "device must be cpu"),
        ("train --out r --sizes 20000 --validation-instances 1", "lower batch_size"),
        ("train --out r --sizes 5 --hidden-size 4 --learning-rate 1e38 --quiet", "diverged"),
        ("generate --out nowhere/d.npy --size 5 --count 5", "does not exist"),
        ("generate --out d.npy --size 100000 --count 100000", "limit"),
    ],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_cli_invalid_input_prints_single_line_error(run, line, cause):
    status, out, err = run(line)
    assert status != 0 and out == ""
    assert cause in err and err.count("\n") == 1


@pytest.mark.parametrize(
    "options",
    [
        *(f"--output o.{suffix}" for suffix in ("csv", "tour", "geojson", "gpx")),
        *(f"--vehicles 1 --output o.{suffix}" for suffix in ("csv", "sol")),
        *(f"--plot o.{suffix}" for suffix in ("png", "svg", "pdf", "jpg")),
    ],
)
def test_cli_solve_replaces_only_its_own_output(save_file, run_command, options):
    save_file(make_town_table("name,lat,lon", "{name},{lat},{lon}"))
    contents = "name,stop,index\nRoute #1: 1 2 ptrnet-fast\n"
    path = Path(save_file(contents, options.split()[-1]))
    status, out, err = run_command(f"solve cities.csv {options}")
    assert (status, out, path.read_text()) == (1, "", contents) and "--force" in err
    assert run_command(f"solve cities.csv {options} --force")[0] == 0
    assert run_command(f"solve cities.csv {options}")[0] == 0


def test_cli_solve_force_keeps_input_file(run):
    assert "is the input file" in run("solve c.csv --output ./c.csv --force")[2]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ('pass time_unit="min" or column_map=', "pass --time-unit min or --map"),
        ("end=3 requires closed=False", "--end 3 requires --open"),
        ("the file's 'cost=3' needs symmetric=False.", "the file's 'cost=3' needs --no-symmetric."),
        ("runs/speed=4/a.csv: speed=0.5", "runs/speed=4/a.csv: --speed 0.5"),
    ],
)
def test_translate_parameters(message, expected):
    assert translate_parameters(message) == expected
