"""Text test sets of the neural routing literature: an instance and its tour on each line."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptrnet_fast.base import checks
from ptrnet_fast.io.numbers import parse_numbers
from ptrnet_fast.io.source import FileInstance, Options, Source
from ptrnet_fast.solving.instance import Instance


def matches_format(text: str) -> bool:
    return re.match(r"\s*+[-+.\deE \t]++output[ \t]+\d", text) is not None


def read_problems(text: str, options: Options) -> list[Instance]:
    """Parse lines of the form `x1 y1 x2 y2 ... output t1 t2 ... t1`."""
    instances = []
    for line_number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            with checks.prefix_errors(f"line {line_number}"):
                instances.append(_parse_instance(line, options))
    return instances


def _parse_instance(line: str, options: Options) -> Instance:
    coordinate_text, _, tour_text = line.partition("output")
    values = parse_numbers(coordinate_text.split(), ".", lambda index: f"number {index + 1}")
    if len(values) % 2 or not len(values):
        raise ValueError(f"expected pairs of coordinates, got {len(values)} numbers")
    nodes = parse_numbers(tour_text.split(), ".", lambda index: f"node {index + 1} of the tour")
    source = Source(tour=validate_tour(nodes, len(values) // 2))
    return FileInstance(points=values.reshape(-1, 2), metric=options.metric or "", source=source)


def validate_tour(nodes: NDArray[Any], node_count: int) -> NDArray[np.int64]:
    """Return the zero-based tour. `nodes` may be one-based and may repeat its first node."""
    if nodes.dtype.kind in "iuf" and len(nodes) in (node_count, node_count + 1):
        tour = nodes[:node_count] - (nodes.min() == 1)
        is_closed = len(nodes) == node_count or nodes[0] == nodes[-1]
        if is_closed and np.array_equal(np.sort(tour), np.arange(node_count)):
            return np.asarray(tour, np.int64)
    raise ValueError(f"the reference tour must visit each of the {node_count} cities once")
