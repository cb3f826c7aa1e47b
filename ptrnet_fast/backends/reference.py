"""The reference backend: plain PyTorch on any device, against which the kernels are tested."""

from typing import TYPE_CHECKING

from ptrnet_fast.backends.interface import Backend, DecodeCall, Request
from ptrnet_fast.backends.streams import record_stream_use
from ptrnet_fast.base import arrays
from ptrnet_fast.base.arrays import Array
from ptrnet_fast.base.sampling import SamplingParams

if TYPE_CHECKING:
    import torch


class ReferenceBackend(Backend):
    name = "reference"
    device_type = "cpu"

    def get_unavailable_reason(self, device: "torch.device") -> None:
        return None

    def decode(self, call: DecodeCall, request: Request) -> Array:
        from ptrnet_fast.backends.torch_decoding import decode_in_torch

        return decode_in_torch(_build_tours, call, request)

    def run_pointer_step(self, keys: Array, query: Array, v: Array, visited: Array) -> Array:
        import torch

        from ptrnet_fast.model.decoder import compute_pointer_logits

        if not arrays.is_tensor(keys):
            tensors = (arrays.as_tensor(array, "keys") for array in (keys, query, v, visited))
            return self.run_pointer_step(*tensors).numpy()
        with torch.no_grad():
            # Finite logits keep unvisited cities above visited ones for any input.
            logits = compute_pointer_logits(keys, query, v).nan_to_num_()
            logits.masked_fill_(visited, -torch.inf)
        return logits.argmax(1).masked_fill_(visited.all(1), -1)


def _build_tours(call: DecodeCall, sampling: SamplingParams | None) -> "torch.Tensor":
    import torch

    from ptrnet_fast.backends.precision import use_full_precision

    module = call.weights.get_module(call.points.device)
    record_stream_use(*module.parameters())
    runs_lstm = not module.architecture.has_attention
    with torch.inference_mode(), use_full_precision(module, runs_lstm) as precise_module:
        tours: torch.Tensor = precise_module(call.points, call.lengths, sampling)
    return tours.clone()  # not an inference tensor, so that autograd can use it as an index
