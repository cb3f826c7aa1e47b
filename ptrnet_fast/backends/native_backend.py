"""The base class of the two backends that run in the extension."""

from abc import abstractmethod

from ptrnet_fast import _C
from ptrnet_fast.backends import native
from ptrnet_fast.backends.interface import Backend, DecodeCall, Request
from ptrnet_fast.backends.native import KernelWeights
from ptrnet_fast.base import arrays, checks
from ptrnet_fast.base.arrays import Array, get_address
from ptrnet_fast.base.geometry import make_batch_padding_mask
from ptrnet_fast.base.sampling import SamplingParams

MAX_TOURS = 2**30

_GREEDY: "_C.SamplingParams" = {
    "seeds": 0,
    "first_cities": 0,
    "sample_count": 1,
    "temperature": 0.0,
}


class NativeBackend(Backend):
    has_operators = True

    def decode(self, call: DecodeCall, request: Request) -> Array:
        points, lengths, weights, check = call
        kernel_weights = weights.get_kernel_weights(arrays.get_device(points))
        return self.decode_packed(points, lengths, kernel_weights, request, check)

    def decode_packed(
        self,
        batch: Array,
        lengths: Array | None,
        weights: KernelWeights,
        request: Request,
        check: bool,
    ) -> Array:
        """Validate `lengths` and run the kernels. All other arguments must be valid."""
        batch_size, city_count, _ = batch.shape
        shape: tuple[int, ...] = batch_size, city_count
        tour_count = batch_size
        params: _C.Request = _GREEDY
        if isinstance(request, SamplingParams):
            seeds = arrays.make_contiguous(request.seeds)
            first_cities = arrays.make_contiguous(request.first_cities)
            sample_count = seeds.shape[1]
            shape = batch_size, sample_count, city_count
            tour_count *= sample_count
            params = {
                "seeds": get_address(seeds),
                "first_cities": get_address(first_cities),
                "sample_count": sample_count,
                "temperature": request.temperature,
            }
        elif request is not None:
            tour_count *= request.reflections * request.starts * request.samples
            params = {
                "reflections": request.reflections,
                "starts": request.starts,
                "samples": request.samples,
                "temperature": request.temperature,
                "first_seed": request.first_seed,
            }
        if tour_count > MAX_TOURS:
            raise ValueError(f"{tour_count:,} tours in one call exceed the limit of {MAX_TOURS:,}")
        if lengths is not None:
            lengths = native.validate_and_move_lengths(lengths, batch, check)

        batch = arrays.make_contiguous(batch)
        tours = arrays.allocate_like(batch, shape, "int64")
        if 0 in shape:
            return tours
        batch_struct = native.make_batch_arguments(batch, lengths, tours)
        if not self.launch_decode(weights, batch_struct, params, batch, check):
            checks.check_points(batch, make_batch_padding_mask(batch, lengths))
            raise ValueError("batch had a NaN or infinite coordinate, and changed during the call")
        return tours

    @abstractmethod
    def launch_decode(
        self,
        weights: KernelWeights,
        batch: "_C.Batch",
        request: "_C.Request",
        points: Array,
        check: bool,
    ) -> bool:
        """Write the tours on the device of `points`. Return False if `check` finds NaN or inf."""

    def run_pointer_step(self, keys: Array, query: Array, v: Array, visited: Array) -> Array:
        batch_size, city_count, hidden_size = keys.shape
        chosen = arrays.allocate_like(keys, (batch_size,), "int64")
        params: _C.PointerParams = {
            "keys": get_address(keys),
            "query": get_address(query),
            "v": get_address(v),
            "visited": get_address(visited),
            "chosen": get_address(chosen),
            "instance_count": batch_size,
            "city_count": city_count,
            "hidden_size": hidden_size,
        }
        self.launch_pointer_step(params, keys)
        return chosen

    @abstractmethod
    def launch_pointer_step(self, params: "_C.PointerParams", keys: Array) -> None: ...
