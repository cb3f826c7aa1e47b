"""JSON files: dispatch to GeoJSON, VROOM, a routing service's response, or a list of rows."""

import json
from typing import Any

from ptrnet_fast.io import matrix_responses, vroom
from ptrnet_fast.io.constraint_keys import reject_constraint_keys
from ptrnet_fast.io.source import Options, format_list, prepend_notes, quote_text
from ptrnet_fast.solving.instance import Instance

_FORMATS = (
    "JSON is read as GeoJSON, a VROOM problem, a list of stops, or a matrix response of OSRM, "
    "Google, Valhalla or GraphHopper"
)


def read_problem(text: str, options: Options) -> Instance | list[Instance]:
    document = _parse_json(text)
    if vroom.matches_format(document):
        return vroom.read_problem(document, options)
    if matrix_responses.matches_format(document):
        return matrix_responses.read_problem(document, options)
    if isinstance(document, list):
        return _read_list(document, options)
    if "type" in document:
        from ptrnet_fast.io import geojson  # imports the table reader, which is large

        return geojson.read_problem(document, options)

    keys = [k for k in document if isinstance(document[k], list) and k not in options.ignore]
    if len(keys) != 1 or not all(isinstance(item, list | dict) for item in document[keys[0]]):
        raise ValueError(f"{_FORMATS}; got an object with the keys {format_list([*document])}")
    items = document.pop(keys[0])
    reject_constraint_keys(document, options.ignore, f". {_FORMATS}")
    result = _read_list(items, options)
    note = f"key {quote_text(keys[0])}" + f"; unused: {format_list([*document])}" * bool(document)
    return result if isinstance(result, list) else prepend_notes(result, note)


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError as error:
        raise ValueError("the JSON nesting exceeds the recursion limit") from error
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno} is not JSON: {error.msg}") from error


def _read_list(items: list[Any], options: Options) -> Instance | list[Instance]:
    from ptrnet_fast.io import table_files

    if items and all(isinstance(item, dict) for item in items):
        return table_files.read_records(items, options)
    if not all(isinstance(item, list) for item in items):
        raise ValueError("a JSON list must hold a list or an object for each stop")
    return table_files.read_rows(items, options)
