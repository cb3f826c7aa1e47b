# See csrc/tsp/batch_bindings.cpp. An array is its address, or 0 if absent.

from collections.abc import Callable

from ptrnet_fast._C.tsp import MetricType

FREE_ENDPOINT: int
MAX_CUDA_CITIES: int

class BatchParams:
    def __init__(
        self,
        *,
        data: int,
        is_float64: bool,
        metric: MetricType,
        batch_size: int,
        city_count: int,
        lengths: int,
        starts: int,
        ends: int,
        closed: bool,
        initial: int,
        min_initial_length: int,
        effort: float,
        seed: int,
        tours: int,
        costs: int,
    ) -> None: ...

def solve_on_cpu(
    params: BatchParams, thread_count: int, poll: Callable[[float], None], /
) -> None: ...

# These exist only in a build with CUDA.
def get_cuda_scratch_bytes(params: BatchParams, /) -> int: ...
def solve_on_cuda(params: BatchParams, scratch: int, stream: int, /) -> None: ...
