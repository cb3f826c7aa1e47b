"""The thread count of the native calls."""

import operator
import sys

from ptrnet_fast import _C

MAX_THREADS = 1024

_thread_count: int | None = None


def set_num_threads(count: int | None) -> None:
    """Set the thread count for decoding and solving on the CPU. None restores the default."""
    global _thread_count
    if count is not None and not 1 <= operator.index(count) <= MAX_THREADS:
        raise ValueError(f"count must be from 1 to {MAX_THREADS} threads or None, got {count}")
    _thread_count = count


def get_num_threads() -> int:
    """Return the count from `set_num_threads`, else torch's if it is loaded, else OpenMP's."""
    if _thread_count is not None:
        return _thread_count
    # The attribute is absent while another thread is still importing torch.
    count: int = getattr(sys.modules.get("torch"), "get_num_threads", _C.get_openmp_thread_count)()
    return count
