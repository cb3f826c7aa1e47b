# The stubs of csrc/decode/bindings.cpp. Each TypedDict has the fields of the C++ struct of the
# same name, with integer addresses for pointers.

from typing import Any, ClassVar, TypeAlias, TypedDict

from numpy.typing import NDArray

class EncoderType:
    __members__: ClassVar[dict[str, EncoderType]]
    LSTM: ClassVar[EncoderType]
    ATTENTION: ClassVar[EncoderType]
    SECTORS: ClassVar[EncoderType]
    value: int
    def __init__(self, value: int) -> None: ...

class Weights(TypedDict):
    vectors: int
    matrices: int
    is_bfloat16: bool
    encoder: EncoderType
    hidden_size: int
    width: int
    layer_count: int

class Batch(TypedDict):
    coordinates: int
    is_float64: bool
    lengths: int
    tours: int
    instance_count: int
    city_count: int

class SamplingParams(TypedDict):
    seeds: int
    first_cities: int
    sample_count: int
    temperature: float

class BestOfParams(TypedDict):
    reflections: int
    starts: int
    samples: int
    temperature: float
    first_seed: int

class PointerParams(TypedDict):
    keys: int
    query: int
    v: int
    visited: int
    chosen: int
    instance_count: int
    city_count: int
    hidden_size: int

Request: TypeAlias = SamplingParams | BestOfParams

PANEL_WIDTH: int
CUDA_BUILD: str | None

def get_address(array: NDArray[Any], /) -> int: ...
def get_openmp_thread_count() -> int: ...
def compute_packed_counts(weights: Weights, /) -> tuple[int, int]: ...
def cpu_list_isas() -> list[str]: ...
def cpu_decode(
    isa: str, weights: Weights, batch: Batch, request: Request, check: bool, thread_count: int, /
) -> bool:
    """Return False, without decoding, if `check` finds a NaN or infinite coordinate."""

def cpu_compute_tour_lengths(batch: Batch, tour_lengths: int, thread_count: int, /) -> bool:
    """Return whether every tour is well formed and every length finite."""

def cpu_run_pointer_step(isa: str, params: PointerParams, thread_count: int, /) -> None: ...
def cpu_evaluate_branches(
    isa: str,
    weights: Weights,
    batch: Batch,
    steps: int,
    cities: int,
    extra_lengths: int,
    branch_count: int,
    thread_count: int,
    /,
) -> None: ...
def cpu_list_nearest(
    isa: str,
    encoder: EncoderType,
    batch: Batch,
    sample_count: int,
    neighbours: int,
    candidates: int,
    thread_count: int,
    /,
) -> None: ...

# These exist only if CUDA_BUILD is not None.
def cuda_get_unavailable_reason() -> str: ...
def cuda_compute_scratch_bytes(weights: Weights, batch: Batch, request: Request, /) -> int: ...
def cuda_decode(
    weights: Weights, batch: Batch, request: Request, check: bool, scratch: int, stream: int, /
) -> bool:
    """Return False if `check` finds a NaN or infinite coordinate."""

def cuda_launch_pointer_step(params: PointerParams, stream: int, /) -> None: ...
def cuda_compute_trace_bytes(weights: Weights, batch: Batch, /) -> int: ...
def cuda_trace_tours(
    weights: Weights, batch: Batch, neighbours: int, candidates: int, states: int, stream: int, /
) -> None: ...
def cuda_evaluate_branches(
    weights: Weights,
    batch: Batch,
    steps: int,
    cities: int,
    extra_lengths: int,
    branch_count: int,
    states: int,
    stream: int,
    /,
) -> None: ...
