"""The `ptrnet-fast` command."""

import io
import sys
from collections.abc import Sequence

from ptrnet_fast.cli.parser import make_parser
from ptrnet_fast.cli.report import UnservedError, print_message


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    args = make_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        args.run(args)
    except UnservedError as error:
        print_message(str(error))
        return 3
    except (ValueError, OSError, MemoryError) as error:
        cause = "out of memory" if isinstance(error, MemoryError) else " ".join(str(error).split())
        print_message(f"error: {cause}")
        return 1
    except KeyboardInterrupt:
        print_message("interrupted")
        return 130
    return 0
