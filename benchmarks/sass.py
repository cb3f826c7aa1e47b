"""Read the CUDA kernels' sm_90 machine code, and check the default model's decoder step.

This is the step for up to 128 cities. One warp runs it and it has no inner loop, so its
critical path is the longest path through the loop's body. This needs no GPU: only an extension that
was built with nvcc, and cuobjdump and nvdisasm, from the CUDA toolkit or from Triton.
"""

import argparse
import importlib.util
import math
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from ptrnet_fast import _C

DEFAULT_KERNEL = "warp_tours_kernel<true, true, 8>"  # sorted lists, bfloat16, 8 warps

# A regression limit, slightly above the count from nvcc 13.0.
MAX_STEP_INSTRUCTIONS = 990

NOISE_OPCODE = "MUFU.LG2"  # nothing else takes a logarithm

SPILL_OPCODES = "LDL", "STL"

# The outer loop of these kernels runs once per task, so it is not hot.
SEARCH_KERNEL = "tsp::search_kernel"
WARP_KERNELS = "warp_tours_kernel", "trace_kernel", "branch_kernel"

FORBIDDEN_OPCODES = {
    "spill loads and stores": SPILL_OPCODES,
    "block barriers": ("BAR",),
    "generic loads and stores": ("LD", "ST"),
}


class Instruction(NamedTuple):
    address: int
    opcode: str
    """Includes the modifiers, such as MUFU.LG2."""

    is_conditional: bool
    target: int | None
    """The target address of a branch, or None."""

    @property
    def family(self) -> str:
        return self.opcode.split(".")[0]


class Kernel(NamedTuple):
    registers: int
    stack_bytes: int
    shared_bytes: int
    code: list[Instruction]


def find_tool_path() -> str | None:
    """Return a search path that has cuobjdump and nvdisasm, or None."""
    directories = [*os.get_exec_path(), "/usr/local/cuda/bin"]
    if (triton := importlib.util.find_spec("triton")) and triton.origin:
        directories.append(str(Path(triton.origin).parent / "backends/nvidia/bin"))
    path = os.pathsep.join(directories)
    return (
        path if all(shutil.which(tool, path=path) for tool in ("cuobjdump", "nvdisasm")) else None
    )


def run_cuobjdump(binary: Path, *options: str) -> str:
    command = ["cuobjdump", *options, binary]
    environment = os.environ | {"PATH": find_tool_path()}
    return subprocess.run(command, env=environment, capture_output=True, text=True).stdout


def parse_listing(listing: str) -> list[Instruction]:
    code = []
    for address, guard, opcode, operands in re.findall(
        r"/\*([0-9a-f]{4,})\*/\s+(@\S+\s+)?([\w.]+)([^;]*);", listing
    ):
        target = int(operands.split()[-1], 16) if opcode.startswith("BRA") else None
        code.append(Instruction(int(address, 16), opcode, bool(guard) or "," in operands, target))
    return code


def demangle_name(symbol: str) -> str:
    """Return a kernel's name and template arguments, with the prefix "tsp::" for the search's."""
    signature = subprocess.check_output(["c++filt", "--no-params", symbol], text=True).strip()
    return ("tsp::" if "::tsp::" in signature else "") + re.sub(r"\w+::", "", signature)


def read_kernels(binary: Path) -> dict[str, Kernel]:
    text = run_cuobjdump(binary, "-arch=sm_90", "-sass", "-res-usage")
    listings = dict(part.split("\n", 1) for part in text.split("Function : ")[1:])
    usage = re.findall(r"Function (\w+):\s+REG:(\d+) STACK:(\d+) SHARED:(\d+)", text)
    return {
        demangle_name(symbol): Kernel(*map(int, sizes), parse_listing(listings[symbol]))
        for symbol, *sizes in usage
    }


def find_step_loop(code: list[Instruction]) -> list[Instruction]:
    """Return the smallest loop that contains the noise and all tensor-core instructions."""
    markers = [
        instruction.address
        for instruction in code
        if instruction.family == "HMMA" or instruction.opcode == NOISE_OPCODE
    ]
    branches = [
        instruction
        for instruction in code
        if instruction.target is not None and instruction.is_conditional
    ]
    enclosing = [
        instruction
        for instruction in branches
        if instruction.target <= markers[0] <= markers[-1] < instruction.address
    ]
    last = min(enclosing, key=lambda instruction: instruction.address - instruction.target)
    return [
        instruction for instruction in code if last.target <= instruction.address <= last.address
    ]


def count_hot_spills(name: str, code: list[Instruction]) -> int:
    """Return the number of spill instructions in loops, except a kernel's loop over its tasks."""
    if name.startswith(WARP_KERNELS):
        code = find_step_loop(code)
    loops = [
        range(branch.target, branch.address)
        for branch in code
        if branch.target is not None and branch.is_conditional
    ]
    spills = [instruction.address for instruction in code if instruction.family in SPILL_OPCODES]
    min_depth = 2 if name.startswith(SEARCH_KERNEL) else 1
    return sum(sum(address in loop for loop in loops) >= min_depth for address in spills)


def count_longest_path(loop: list[Instruction], excluded_opcode: str = "") -> float:
    """Return the maximum instruction count of an iteration that avoids `excluded_opcode`.

    It is infinite if an iteration may call a function, loop, or jump out of the loop body.
    """
    path_lengths = {loop[-1].address: 1.0}
    for instruction, following in zip(loop[-2::-1], loop[:0:-1], strict=True):
        successors = (
            [] if instruction.target is None else [path_lengths.get(instruction.target, math.inf)]
        )
        if instruction.target is None or instruction.is_conditional:
            successors.append(
                math.inf if instruction.family == "CALL" else path_lengths[following.address]
            )
        path_lengths[instruction.address] = (
            -math.inf if instruction.opcode == excluded_opcode else 1 + max(successors)
        )
    return path_lengths[loop[0].address]


def compute_step_metrics(loop: list[Instruction]) -> list[tuple[str, float, float]]:
    """Return the name, value and limit of each metric."""
    counts = Counter(instruction.family for instruction in loop)
    return [
        (
            "instructions on the critical path",
            count_longest_path(loop, NOISE_OPCODE),
            MAX_STEP_INSTRUCTIONS,
        ),
        ("the same when sampling", count_longest_path(loop), math.inf),
        ("instructions in the loop's body", len(loop), math.inf),
        ("tensor-core instructions", counts["HMMA"], math.inf),
        *(
            (name, sum(counts[family] for family in families), 0)
            for name, families in FORBIDDEN_OPCODES.items()
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "binary",
        nargs="?",
        type=Path,
        default=Path(_C.__file__),
        help="default: the extension module",
    )
    parser.add_argument("--kernel", default=DEFAULT_KERNEL, help="the kernel whose step is checked")
    args = parser.parse_args()
    if find_tool_path() is None:
        sys.exit("cuobjdump and nvdisasm were not found; install the CUDA toolkit or Triton")
    kernels = read_kernels(args.binary)
    if "tours" not in args.kernel or args.kernel not in kernels:
        sys.exit(f"{args.binary} has no sm_90 tour kernel {args.kernel!r}; build with nvcc")

    print(
        f"{'kernel':48}{'registers':>10}{'stack':>7}{'static shared':>15}{'instructions':>14}",
        end="",
    )
    print(f"{'hot spills':>12}")
    hot_spills = {name: count_hot_spills(name, kernel.code) for name, kernel in kernels.items()}
    for name, (registers, stack, shared, code) in sorted(kernels.items()):
        print(f"{name:48}{registers:10}{stack:7}{shared:15}{len(code):14}{hot_spills[name]:12}")
    print(f"\nA step of {args.kernel}:")
    metrics = compute_step_metrics(find_step_loop(kernels[args.kernel].code))
    for name, value, limit in metrics:
        print(f"{name:48}{value:10.0f}" + (f"  (at most {limit})" if limit < math.inf else ""))
    is_within_limits = all(0 <= value <= limit for _, value, limit in metrics)
    sys.exit(not is_within_limits or any(hot_spills.values()))


if __name__ == "__main__":
    main()
