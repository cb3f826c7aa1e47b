"""Small problem files that several test modules share."""

TSPLIB_HEADER = """NAME: three
TYPE : TSP
DIMENSION: 3
EDGE_WEIGHT_TYPE : EUC_2D
NODE_COORD_SECTION
"""
TSPLIB_NODES = "1 1.5 -2.25\n3 3.0e+01 4\n2 5.125 60\n"

DRILL_HEADER = "M48\nMETRIC\nT1C0.8\nT2C1.2\n%\nG90\nG05\n"

MATRIX_CSV = "0,12,30,21\n12,0,17,26\n30,17,0,14\n21,26,14,0\n"

VRPLIB = """NAME : small
COMMENT : EOF is a word
TYPE : CVRP
DIMENSION : 4
CAPACITY : 10
EDGE_WEIGHT_TYPE : EUC_2D
NODE_COORD_SECTION
1 0 0
2 3 4.2
3 -3 4
4 0 -5
DEMAND_SECTION
1 0
3 7
2 6
4 8
DEPOT_SECTION
1
-1
EOF
"""
VRPLIB_WINDOWS = "TIME_WINDOW_SECTION\n1 0 90\n2 5 20\n3 0 30\n4 9 40\nDEPOT_SECTION"

SOLOMON = """T1

VEHICLE
NUMBER     CAPACITY
  2         10

CUSTOMER
CUST NO.  XCOORD.   YCOORD.    DEMAND   READY TIME  DUE DATE   SERVICE   TIME

    0      0         0          0          0       90          0
    1      3         4          6          5       20          2
"""

LI_LIM = """2\t10\t1
0\t0\t0\t0\t0\t99\t0\t0\t0
1\t3\t0\t-6\t0\t99\t1\t2\t0
2\t3\t4\t6\t7\t50\t1\t0\t1
"""

CORDEAU = """6 1 2 2
30 9
0 9
1 1 0 2 5 1 2 1 2 4 20
2 9 0 2 5 1 2 1 2 0 20
3 0 0 0 0 0 0 0 99
4 11 0 0 0 0 0 0 99
"""

FLEET_CSV = """name,x,y,demand,earliest,latest,service
Bakery,30,0,4,9:00 AM,10:00,15
Depot,0,0,,08:00,6 pm,
Florist,60,0,3,,,30
Garage,0,-30,7,13:00,14:00,0
"""

# Three locations with asymmetric costs. No route leads from the first to the third.
SECONDS = [[0, 100, None], [110, 0, 200], [300, 210, 0]]
METRES = [[0, 1500, None], [1600, 0, 2500], [3250, 2600, 0]]
LOCATIONS = [[52.5, 13.4], [52.51, 13.41], [52.52, 13.45]]


def make_explicit_tsplib(layout, numbers):
    header = f"DIMENSION: 4\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: {layout}\n"
    return f"{header}EDGE_WEIGHT_SECTION\n{numbers[:5]}\n{numbers[5:]}\n"


def make_geojson(positions, **members):
    features = [
        {"type": "Feature", "geometry": {"type": "Point", "coordinates": position}, "id": index}
        for index, position in enumerate(positions)
    ]
    return {"type": "FeatureCollection", "features": features, **members}


def make_matrix_responses():
    """Return SECONDS and METRES in the response format of each routing service."""
    arcs = [[(i, j, SECONDS[i][j], METRES[i][j]) for j in range(3)] for i in range(3)]
    waypoints = [{"location": [lon, lat]} for lat, lon in LOCATIONS]
    locations = [{"lat": lat, "lon": lon} for lat, lon in LOCATIONS]
    addresses = ["1 Mill Lane", "2 Quay Street", "3 Hill Road"]

    def make_valhalla_element(i, j, seconds, metres):
        return {
            "from_index": i,
            "to_index": j,
            "time": seconds,
            "distance": metres and metres / 1e3,
        }

    def make_google_element(i, j, seconds, metres):
        if seconds is None:
            return {"status": "ZERO_RESULTS"}
        return {"status": "OK", "duration": {"value": seconds}, "distance": {"value": metres}}

    def make_google_routes_element(i, j, seconds, metres):
        element = {"originIndex": i, "destinationIndex": j, "distanceMeters": metres}
        element = {key: value for key, value in element.items() if value}  # as proto3 omits zeros
        if seconds is None:
            return element | {"condition": "ROUTE_NOT_FOUND"}
        return element | {"duration": f"{seconds}s", "condition": "ROUTE_EXISTS", "status": {}}

    miles = [[metres and metres / 1609.344 for metres in row] for row in METRES]
    return {
        "osrm": {
            "code": "Ok",
            "durations": SECONDS,
            "distances": METRES,
            "sources": waypoints,
            "destinations": waypoints,
        },
        "graphhopper": {"distances": METRES, "times": SECONDS, "info": {"took": 1}},
        "valhalla": {
            "sources": locations,
            "targets": locations,
            "units": "kilometers",
            "sources_to_targets": [[make_valhalla_element(*arc) for arc in row] for row in arcs],
        },
        "valhalla-concise": {
            "units": "miles",
            "sources_to_targets": {"durations": SECONDS, "distances": miles},
        },
        "google": {
            "origin_addresses": addresses,
            "destination_addresses": addresses,
            "rows": [{"elements": [make_google_element(*arc) for arc in row]} for row in arcs],
            "status": "OK",
        },
        "google-routes": [make_google_routes_element(*arc) for row in arcs[::-1] for arc in row],
    }


def make_vroom_problem():
    """Return a VROOM problem whose optimal route and schedule are unique."""
    seconds = [[100 * abs(i - j) + 7 * (i > j) for j in range(5)] for i in range(5)]
    pause = {"id": 3, "time_windows": [[1400, 1400]], "service": 90, "description": "Lunch"}
    vehicle = {"id": 7, "start_index": 0, "end_index": 0, "capacity": [5, 5], "breaks": [pause]}
    first_job = {
        "id": 1,
        "location_index": 1,
        "description": "Mill",
        "time_windows": [[1100, 1100]],
    }
    return {
        "vehicles": [vehicle | {"time_window": [1000, 9000], "description": "Van"}],
        "jobs": [
            first_job | {"delivery": [2, 1], "setup": 20, "service": 30, "priority": 4},
            {"id": 2, "location_index": 2, "pickup": [1, 1], "time_windows": [[1300, 1400]]},
        ],
        "shipments": [
            {
                "pickup": {"id": 1, "location_index": 3, "service": 10},
                "delivery": {"id": 1, "location_index": 4},
                "amount": [3, 0],
            }
        ],
        "matrices": {"car": {"durations": seconds}},
    }
