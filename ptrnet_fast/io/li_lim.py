"""Li and Lim's text format for pickup and delivery problems with time windows."""

import re

from ptrnet_fast.io import solomon, tsplib
from ptrnet_fast.io.source import FileFleetInstance, Options, Source

# "vehicles capacity speed", then the depot: node 0 with no demand, service or partner.
_FIRST_LINES = re.compile(
    r"\s*\d+[ \t]+[\d.]+[ \t]+[\d.]+[ \t]*\n\s*"
    r"0(?:[ \t]+[-\d.]+){2}[ \t]+0(?:[ \t]+[\d.]+){3}[ \t]+0[ \t]+0[ \t]*\n"
)


def matches_format(text: str) -> bool:
    return _FIRST_LINES.match(text[:1024]) is not None


def read_problem(text: str, options: Options) -> FileFleetInstance:
    header, *rows = solomon.split_rows(text)
    vehicle_count, capacity, speed = tsplib.parse_line(*header)
    description = "x, y, demand, earliest, latest, service, pickup and delivery"
    table = tsplib.parse_node_rows(tsplib.Entry(0, "", rows), 8, description)
    links = table[:, [0, 3, 7, 8]].tolist()
    shipments = []
    for index, (node, demand, pickup, delivery) in enumerate(links[1:], 1):
        line_number = rows[index][0]
        if node != index:
            raise ValueError(f"line {line_number}: expected node {index}, got {node:g}")
        partner = delivery or pickup
        expected = [partner, -demand, *((node, 0) if delivery else (0, node))]
        if (pickup and delivery) or not 0 < partner < len(links) or links[int(partner)] != expected:
            raise ValueError(
                f"line {line_number}: node {index} must pair with one node that refers back to it "
                f"and has the opposite demand, got pickup {pickup:g} and delivery {delivery:g}"
            )
        if delivery:
            shipments.append((index, int(delivery), demand))
    return FileFleetInstance(
        points=table[:, 1:3],
        metric=options.metric or "euclidean",
        names=tuple(map(str, range(len(table)))),
        vehicles=int(vehicle_count),
        capacity=capacity,
        speed=options.speed or speed or None,  # some published files have a speed of 0
        shipments=shipments,
        time_windows=table[:, 4:6],
        service_times=table[:, 6],
        source=Source(notes=("Li and Lim's format",), is_fleet=True),
    )
