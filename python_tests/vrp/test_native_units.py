"""Builds and runs the native unit tests in unit_tests.cpp."""

import os
import re
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).with_name("unit_tests.cpp")
TEST_NAMES = re.findall(r"^void test_(\w+)\(", SOURCE.read_text(), re.MULTILINE)


@pytest.fixture(scope="module")
def executable(tmp_path_factory):
    path = tmp_path_factory.mktemp("native") / "unit_tests"
    include_directory = SOURCE.parents[2] / "csrc"
    compiler = os.environ.get("CXX", "c++")
    flags = ["-std=c++17", "-D_GLIBCXX_ASSERTIONS", f"-I{include_directory}"]
    subprocess.run([compiler, *flags, SOURCE, "-o", path], check=True)
    return path


def test_native_units_match_references(executable):
    assert len(TEST_NAMES) == 5
    for name in TEST_NAMES:
        result = subprocess.run([executable, name], capture_output=True, text=True, check=False)
        assert result.returncode == 0, f"{name}: {result.stdout}{result.stderr}"
