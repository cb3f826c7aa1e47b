"""Excellon drill files, parsed so that holes can be reordered while every line is preserved.

Libraries that parse into shapes and serialise them again change the comments, the number format
and the slot commands. Here the output is a permutation of the input's lines.
"""

import re
from dataclasses import dataclass, field
from typing import Literal

from ptrnet_fast.io.source import quote_text
from ptrnet_fast.solving.instance import MAX_POINTS

Position = tuple[str, str]
"""The X and Y coordinates, verbatim."""

StepType = Literal["hole", "slot", "rout"]

_NUMBER = r"[-+]?(?:\d{1,12}\.?\d{0,20}|\.\d{1,20})"
_XY = rf"(?:X({_NUMBER}))?(?:Y({_NUMBER}))?"
_HOLE = re.compile(_XY)
_SLOT = re.compile(f"{_XY}G85{_XY}")
_REPEAT = re.compile(rf"R(\d{{1,6}}){_XY}")
_ROUT = re.compile(rf"(G0[0-3])?{_XY}((?:[AIJF]{_NUMBER})*)")
_TOOL = re.compile(rf"T(\d{{1,6}})(?:[BCFHSZ]{_NUMBER})*")
_UNIT = re.compile(r"(INCH|METRIC|M7[12])(,[LT]Z)?(?:,(0*)\.(0*))?(,[LT]Z)?")
_FORMAT_COMMENT = re.compile(r"FORMAT ?[=:] ?\{? ?(\d)[:.](\d)")
_ORDER_INDEPENDENT_COMMAND = re.compile(
    r"%|G90|G4[012]|G93X0*\.?0*Y0*\.?0*|F\d+|M0?[069]|M1[567]|M30|M95|M47,.*|"
    r"ICI, ?OFF|FMAT,\d|VER,\d|(DETECT|ATC),O(N|FF)"
)
_INCREMENTAL_MODE = re.compile(r"G91|ICI(, ?ON)?|;.*/ ?INCREMENTAL ?/.*")
_UNSUPPORTED_MESSAGE = "is a command that reordering the holes would invalidate"
_DEFAULT_DIGITS = {"inch": (2, 4), "mm": (3, 3)}
_MAX_MOVES = MAX_POINTS // 2


@dataclass
class Step:
    """Lines that move as a unit, and the positions that they visit.

    Attributes:
        line_indices: zero-based.
        step_type: a "hole" or "slot" can be reordered; a "rout" cannot.
        positions: the head positions, verbatim.
        repeats: (count, offset) of each repeat code that follows.
        expanded_line: the first line with both coordinates, if the file omits one of them.
        previous_position: the position from which the omitted coordinate is taken.
    """

    line_indices: list[int]
    step_type: StepType
    positions: list[Position]
    repeats: list[tuple[int, Position]] = field(default_factory=list)
    expanded_line: str = ""
    previous_position: Position = ("0", "0")


@dataclass
class Block:
    """Consecutive steps of one tool with no other command between them."""

    tool: str
    steps: list[Step]


@dataclass
class Program:
    """A parsed drill file.

    Attributes:
        lines: with their line endings.
        unit: "inch" or "mm"; empty if the scale of the coordinates is unknown.
        digits: (integer digits, decimal digits) of a coordinate without a decimal point.
        zero_format: "LZ" if leading zeros are written, "TZ" if trailing zeros are.
        routed_slot_count: how many times the tool plunges in rout mode.
    """

    lines: list[str]
    blocks: list[Block] = field(default_factory=list)
    unit: str = "inch"
    digits: tuple[int, int] | None = None
    zero_format: str = ""
    routed_slot_count: int = 0

    def parse_coordinate(self, text: str) -> float:
        if "." in text:
            return float(text)
        integer_digits, decimal_digits = self.digits or _DEFAULT_DIGITS[self.unit]
        digits = text.lstrip("+-")
        if self.zero_format == "LZ":
            digits = digits.ljust(integer_digits + decimal_digits, "0")
        return int(digits) / 10.0**decimal_digits * (-1 if text[0] == "-" else 1)

    def compute_path(self, step: Step) -> list[tuple[float, float]]:
        """Return the points that `step` visits, with its repeat codes expanded."""
        points = [(self.parse_coordinate(x), self.parse_coordinate(y)) for x, y in step.positions]
        for count, offset in step.repeats:
            x, y = points[-1]
            dx, dy = map(self.parse_coordinate, offset)
            points += [(x + i * dx, y + i * dy) for i in range(1, count + 1)]
        return points


def matches_format(text: str) -> bool:
    prefix = text[:8192]
    has_header = re.search(r"^[ \t]*M48[ \t\r]*$", prefix, re.M | re.I)
    has_hole = re.search(r"^X[-+\d.]+Y[-+\d.]+\r?$", prefix, re.M)
    has_command = re.search(r"^(T\d+([CFS][\d.]+)*|%|G90)\r?$", prefix, re.M)
    return bool(has_header or (has_hole and has_command))


def parse_program(text: str) -> Program:
    program = Program(re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text))
    parser = _Parser(program)
    for index, line in enumerate(program.lines):
        try:
            parser.parse_line(index, line.strip("\ufeff \t\r\n\x1a").upper())
        except ValueError as error:
            raise ValueError(f"line {index + 1}: {quote_text(line.strip())} {error}") from error
    if not program.blocks:
        raise ValueError(f"the file has no holes in its {len(program.lines):,} lines")
    _infer_number_format(program)
    return program


def _infer_number_format(program: Program) -> None:
    """Set the parts of the number format that the file does not state."""
    steps = (step for block in program.blocks for step in block.steps)
    numbers = [text.lstrip("+-") for step in steps for text in step.positions[0]]
    if not program.zero_format:
        program.zero_format = "LZ" if any(re.match(r"0\d", text) for text in numbers) else "TZ"
    max_width = max((len(text) for text in numbers if "." not in text), default=0)
    if program.digits is None and max_width > sum(_DEFAULT_DIGITS[program.unit]):
        # The default format cannot apply, so the position of the decimal point is unknown.
        program.digits = max_width, 0
        program.unit = ""


class _Parser:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.is_in_header = False
        self.is_routing = False
        self.is_block_open = False
        self.has_ended = False
        self.tool = ""
        self.head: Position | None = ("0", "0")  # None after a repeat code, which states none
        self.move_count = 0

    def parse_line(self, index: int, line: str) -> None:
        if _INCREMENTAL_MODE.fullmatch(line):
            raise ValueError("selects incremental coordinates; export absolute coordinates")
        if not line or line[0] == ";":
            self._parse_comment(line)
            return
        line = line.partition(";")[0].replace(" ", "") if line[:3] != "M47" else line
        if line[0] in "XY" or (line[:3] in ("G00", "G01", "G02", "G03")):
            self._parse_move(index, line)
        elif (match := _REPEAT.fullmatch(line)) and not self.is_in_header:
            self._add_repeat(index, match)
        elif line in ("G05", "G81"):
            self.is_routing = False
            step = self._get_last_step()
            if step and step.step_type == "slot":  # the return to drill mode moves with its slot
                step.line_indices.append(index)
        else:
            self._parse_command(line)
            self.is_block_open = False

    def _get_last_step(self) -> Step | None:
        return self.program.blocks[-1].steps[-1] if self.is_block_open else None

    def _parse_comment(self, line: str) -> None:
        if match := _FORMAT_COMMENT.search(line):
            self.program.digits = int(match[1]), int(match[2])
        if re.match(r"; ?(#@!|TYPE=)", line):  # an attribute of the holes that follow
            self.is_block_open = False

    def _parse_command(self, line: str) -> None:
        is_allowed = self.is_in_header or _ORDER_INDEPENDENT_COMMAND.fullmatch(line)
        if match := _UNIT.fullmatch(line):
            self._set_number_format(match)
        elif match := _TOOL.fullmatch(line):
            self.tool = f"T{int(match[1])}"
        elif line in ("M48", "%", "M95"):
            self.is_in_header = line == "M48"
        elif not is_allowed or line.startswith(("M25", "OFF")):
            raise ValueError(_UNSUPPORTED_MESSAGE)
        self.program.routed_slot_count += line == "M15"
        self.has_ended = self.has_ended or line == "M30"

    def _set_number_format(self, match: re.Match[str]) -> None:
        program = self.program
        previous_format = program.unit, program.zero_format, program.digits
        program.unit = "inch" if match[1] in ("INCH", "M72") else "mm"
        program.zero_format = (match[2] or match[5] or f",{program.zero_format}")[1:]
        if match[3] is not None:
            program.digits = len(match[3]), len(match[4])
        is_changed = previous_format != (program.unit, program.zero_format, program.digits)
        if program.blocks and is_changed:
            raise ValueError("changes the unit or the number format between holes")

    def _parse_move(self, index: int, line: str) -> None:
        self.is_in_header = False
        if self.has_ended:
            raise ValueError("follows the end of the program (M30)")
        step_type: StepType
        prefix = suffix = ""
        if match := _SLOT.fullmatch(line):
            step_type = "slot"
            x, y = match.group(1, 2)
            suffix = line[line.index("G85") :]
        elif (match := _HOLE.fullmatch(line)) and not self.is_routing:
            step_type = "hole"
            x, y = match.groups()
        elif (match := _ROUT.fullmatch(line)) and (match[1] == "G00" or self.is_routing):
            step_type = "rout"
            prefix = match[1] or ""
            x, y, suffix = match.group(2, 3, 4)
            self.is_routing = True
        else:
            raise ValueError(_UNSUPPORTED_MESSAGE)

        step = Step([index], step_type, [])
        if x is None or y is None:
            if self.head is None:
                raise ValueError("takes a coordinate from a repeat code; export without those")
            x = x or self.head[0]
            y = y or self.head[1]
            step.expanded_line = f"{prefix}X{x}Y{y}{suffix}"
            step.previous_position = self.head
        step.positions.append((x, y))
        if step_type == "slot":
            step.positions.append((match[3] or x, match[4] or y))
        self._add_step(step)

    def _add_step(self, step: Step) -> None:
        blocks = self.program.blocks
        is_movable = step.step_type != "rout" and not self.is_routing
        if not (self.is_block_open and is_movable):
            blocks.append(Block(self.tool, []))
        blocks[-1].steps.append(step)
        self.head = step.positions[-1]
        self.is_block_open = is_movable
        self._count_moves(1)

    def _add_repeat(self, index: int, match: re.Match[str]) -> None:
        step = self._get_last_step()
        if step is None or step.step_type != "hole":
            raise ValueError("is a repeat code that does not directly follow a hole")
        step.line_indices.append(index)
        step.repeats.append((int(match[1]), (match[2] or "0", match[3] or "0")))
        self.head = None
        self._count_moves(int(match[1]))

    def _count_moves(self, count: int) -> None:
        self.move_count += count
        if self.move_count >= _MAX_MOVES:
            raise ValueError(f"exceeds the limit of {_MAX_MOVES:,} holes")


def format_program(program: Program, orders: list[list[Step]]) -> str:
    """Return the file with each block's steps in the given order. Other lines do not move."""
    texts = [line.rstrip("\r\n") for line in program.lines]
    reordered = list(texts)
    head: Position | None = ("0", "0")
    for block, order in zip(program.blocks, orders, strict=True):
        targets = iter([index for step in block.steps for index in step.line_indices])
        for step in order:
            first_index, *other_indices = step.line_indices
            reordered[next(targets)] = _format_first_line(step, texts[first_index], head)
            for index in other_indices:
                reordered[next(targets)] = texts[index]
            head = None if step.repeats else step.positions[-1]
    line_endings = (line[len(text) :] for line, text in zip(program.lines, texts, strict=True))
    return "".join(map(str.__add__, reordered, line_endings))


def _format_first_line(step: Step, original: str, head: Position | None) -> str:
    """Write an omitted coordinate explicitly if the preceding position has changed."""
    if not step.expanded_line or head == step.previous_position:
        return original
    _, separator, comment = original.partition(";")
    return step.expanded_line + separator + comment
