"""Runs the suite in parallel if pytest-xdist is installed. `-n 0` disables this."""

import os
from pathlib import Path


def pytest_load_initial_conftests(early_config, args):
    selects_files = not all(Path(p).is_dir() for p in early_config.known_args_namespace.file_or_dir)
    if early_config.pluginmanager.has_plugin("xdist") and not selects_files:
        args[:0] = "--numprocesses=auto", "--maxprocesses=4", "--dist=loadgroup"
        # Otherwise one worker's idle threads spin on the cores of the others.
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
