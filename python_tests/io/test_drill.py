"""Reordering a drill file preserves every hole, slot, tool and line."""

import json
from pathlib import Path

import numpy as np
import pytest
from file_samples import DRILL_HEADER

import ptrnet_fast as pf


def reorder_text(save_file, text, **options):
    drilling = pf.reorder_holes(save_file(text, "a.drl"), "b.drl", **options)
    return drilling, Path("b.drl").read_bytes().decode()


def test_cli_drill_tool_starts_at_previous_tools_last_hole(save_file, run_command):
    save_file(f"{DRILL_HEADER}T1\nX9.0Y0.0\nX1.0Y0.0\nT2\nX2.0Y1.0\nX8.0Y1.0\nT0\nM30\n", "a.drl")
    status, out, err = run_command("solve a.drl --output b.drl --json --plot b.png")
    assert status == 0 and "4 holes and 0 slots for 2 tools" in err
    assert [json.loads(out)[key] for key in ("travel_before", "travel_after", "unit")] == [
        24,
        16,
        "mm",
    ]
    assert (
        Path("b.drl").read_text()
        == f"{DRILL_HEADER}T1\nX1.0Y0.0\nX9.0Y0.0\nT2\nX8.0Y1.0\nX2.0Y1.0\nT0\nM30\n"
    )
    assert run_command("solve a.drl --metric manhattan")[1].startswith(
        "travel before: 25 mm (manhattan)"
    )


def test_reorder_holes_preserves_slots_repeats_routs_and_line_endings(save_file):
    holes = "X9.0Y0.0\nX5.0Y0.0G85X6.0\nG05\nX1.0Y0.0\nR2X1.0\n"
    rout = "X7.0Y0.0\nG00Y2.0\nM15\nG01X3.0\nM16\nG05\nM30"
    drilling, text = reorder_text(
        save_file, f"{DRILL_HEADER}T1\n{holes}{rout}".replace("\n", "\r\n")
    )
    holes = "X1.0Y0.0\nR2X1.0\nX5.0Y0.0G85X6.0\nG05\nX7.0Y0.0\n"
    rout = "X9.0Y0.0\nG00X7.0Y2.0\nM15\nG01X3.0\nM16\nG05\nM30"
    assert text == f"{DRILL_HEADER}T1\n{holes}{rout}".replace("\n", "\r\n")
    assert (drilling.holes, drilling.slots) == (5, 2)


@pytest.mark.parametrize(
    ("header", "hole", "travel"),
    [
        ("INCH,LZ", "X015Y001", 1.5),
        ("INCH", "X015Y001", 1.5),
        ("INCH,TZ", "X15000Y1000", 1.5),
        ("METRIC,LZ,0000.00", "X0015Y0001", 15),
        (";FILE_FORMAT=4:4\nMETRIC,TZ", "X-15000Y1", 1.5),
    ],
)
def test_reorder_holes_number_format_follows_header(save_file, header, hole, travel):
    assert (
        reorder_text(save_file, f"M48\n{header}\nT01C1.0\n%\nT01\n{hole}\nM30\n")[0].travel_after
        == travel
    )


@pytest.mark.filterwarnings("ignore")
def test_reorder_holes_matches_gerbonara(save_file):
    gerbonara = pytest.importorskip("gerbonara")

    def parse_holes(text):
        objects = gerbonara.ExcellonFile.from_string(text).objects
        return sorted((hole.tool.diameter, hole.x, hole.y) for hole in objects)

    for seed in range(10):
        random = np.random.default_rng(seed)
        text = DRILL_HEADER
        head = None, None
        for tool in "T1", "T2", "T1":
            text += f"{tool}\n"
            for x, y in random.integers(-4, 5, (30, 2)).tolist():  # omit unchanged coordinates
                text += (
                    f"X{x}.5" * (x != head[0]) + f"Y{y}.5" * (y != head[1]) or f"X{x}.5"
                ) + "\n"
                head = x, y
        drilling, written = reorder_text(save_file, text + "M30\n", effort=0.1)
        assert parse_holes(written) == parse_holes(text)
        assert pf.reorder_holes("b.drl", effort=0).travel_before == drilling.travel_after
        assert drilling.travel_after < drilling.travel_before / 2


@pytest.mark.parametrize(
    "line", ["G91", "M25", "M02X1.0Y0.0", "G93X1.0Y1.0", "X1.0Y1.0G84X0.5", "M72"]
)
def test_reorder_holes_unsupported_command_raises(save_file, line):
    with pytest.raises(ValueError, match=rf"a\.drl: line 10: '{line}'"):
        reorder_text(save_file, f"{DRILL_HEADER}T1\nX2.0Y2.0\n{line}\nX1.0Y1.0\nM30\n")
    assert not Path("b.drl").exists()


def test_cli_drill_unknown_number_format_has_no_unit(save_file, run_command):
    save_file("%\nG90\nT01\nX00300000Y00000000\nX00100000Y00000000\nM30\n", "a.drl")
    status, out, err = run_command("solve a.drl")
    assert status == 0 and "unit unknown" in err
    assert out == "travel before: 500000 (chebyshev)\ntravel after: 300000 (chebyshev)\n"


def test_cli_drill_output_replaces_only_a_reordering_of_the_input(save_file, run_command):
    save_file(f"{DRILL_HEADER}T1\nX9.0Y0.0\nX1.0\nM30\n", "a.drl")
    assert [run_command("solve a.drl --output b.drl")[0] for _ in range(2)] == [0, 0]
    other_board = f"{DRILL_HEADER}T1\nX9.0Y0.0\nX2.0\nM30\n"
    assert "--force" in run_command(f"solve a.drl --output {save_file(other_board, 'b.drl')}")[2]
    assert Path("b.drl").read_text() == other_board


def test_reorder_holes_keeps_order_if_total_travel_would_increase(save_file):
    text = f"{DRILL_HEADER}T1\nX10.0Y0.0\nX0.0Y9.0\nT2\nX0.0Y10.0\nM30\n"
    drilling, output = reorder_text(save_file, text)
    assert (drilling.travel_after, output) == (21, text)
