"""Translation of the parameter names in library messages to the flags of `solve`."""

import re

_PARAMETERS = (
    *("capacity", "column_map", "columns", "cost", "decimal", "depot", "depot_at", "encoding"),
    *("end", "hidden_rows", "ignore", "initial", "matrix", "max_duration", "metric", "now"),
    *("sheet", "speed", "start", "symmetric", "time_unit", "vehicles", "closed"),
)
_REPLACEMENTS = {
    "closed=False": "--open",
    "closed=True": "a closed route",
    "symmetric=False": "--no-symmetric",
    "symmetric=True": "--symmetric",
}
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"[^"]*\""""

# The first alternative consumes quoted user text, which is left unchanged.
_TOKEN = re.compile(
    rf"(?<![\w=])(?:{_QUOTED})|(?<![\w/-])({'|'.join(_PARAMETERS)})=({_QUOTED}|-?\w+(?:\.\d+)?)?"
)


def get_flag(parameter: str) -> str:
    return "--map" if parameter == "column_map" else f"--{parameter.replace('_', '-')}"


def translate_parameters(message: str) -> str:
    """Replace `name=` and `name="value"` in `message` by `--name` and `--name value`."""
    return _TOKEN.sub(_translate_token, message)


def _translate_token(match: re.Match[str]) -> str:
    parameter, value = match.groups()
    if parameter is None or match[0] in _REPLACEMENTS:
        return _REPLACEMENTS.get(match[0], match[0])
    if value and re.fullmatch(r"""['"][\w.,-]+['"]""", value):
        value = value[1:-1]
    return " ".join(filter(None, [get_flag(parameter), value]))
