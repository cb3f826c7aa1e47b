"""Fixtures for the tests of problem files."""

import csv
import shlex

import pytest

import ptrnet_fast as pf
from ptrnet_fast.cli import main

NORDIC = [
    ("Oslo", 59.91, 10.75),
    ("Bergen", 60.39, 5.32),
    ("Tromso", 69.65, 18.96),
    ("Oulu", 65.01, 25.47),
]
DEGREES = [[lat, lon] for _, lat, lon in NORDIC]
TOWNS = tuple(name for name, *_ in NORDIC)


def make_town_table(header, row):
    return "\n".join([header, *(row.format(name=n, lat=lat, lon=lon) for n, lat, lon in NORDIC)])


@pytest.fixture
def save_file(tmp_path, monkeypatch):
    def save_file(contents, name="cities.csv"):
        (tmp_path / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return name

    monkeypatch.chdir(tmp_path)
    return save_file


@pytest.fixture
def read_contents(save_file):
    return lambda contents, name="cities.csv", **options: pf.read_instance(
        save_file(contents, name), **options
    )


@pytest.fixture
def run_command(save_file, capsys):
    def run(line):
        try:
            status = main(shlex.split(line))
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def read_csv_rows(path):
    with open(path, encoding="utf-8-sig", newline="") as file:  # noqa: PTH123
        return list(csv.DictReader(file))
