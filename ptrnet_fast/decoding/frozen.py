"""The weights that a call decodes with: an immutable snapshot, or a module's current values."""

import json
import sys
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias, TypeGuard

from ptrnet_fast.backends.native import KernelWeights
from ptrnet_fast.backends.packing import PackedWeights, Parameters, pack_weights
from ptrnet_fast.backends.streams import synchronize_stream
from ptrnet_fast.base.architecture import Architecture
from ptrnet_fast.base.tracing import is_traced, mark_constant_result
from ptrnet_fast.model import storage
from ptrnet_fast.model.storage import BUNDLED

if TYPE_CHECKING:
    import torch

    from ptrnet_fast.model.network import PointerNetwork


class FrozenModel:
    """A snapshot of a model's weights in float32, made by `freeze`. It decodes on any device."""

    _architecture: Architecture
    _parameters: Parameters
    _arrays: PackedWeights
    _tensors: "dict[torch.device, PackedWeights]"
    _kernel_weights: "dict[torch.device | None, KernelWeights]"
    _modules: "dict[torch.device, PointerNetwork]"

    def __init__(self, architecture: Architecture, parameters: Parameters) -> None:
        """Take ownership of `parameters`, which are float32 NumPy arrays."""
        vars(self).update(
            _architecture=architecture,
            _parameters=parameters,
            _arrays=pack_weights(architecture, parameters),
            _tensors={},
            _kernel_weights={},
            _modules={},
        )

    @property
    def config(self) -> dict[str, Any]:
        return self._architecture.config

    @property
    def packed(self) -> PackedWeights:
        """The weights as arguments of the operators, on the CPU. Do not modify."""
        import torch

        return self.get_packed_weights(torch.device("cpu"))

    def get_packed_weights(self, device: "torch.device | None") -> PackedWeights:
        """Return tensors, copied to `device` on first use, or NumPy arrays for None."""
        if device is None:
            return self._arrays
        if device not in self._tensors:
            copied = _as_tensors(self._arrays, device)
            if is_traced():
                return copied
            synchronize_stream(device)  # other streams will read the copy
            self._tensors.setdefault(device, copied)
        return self._tensors[device]

    def get_kernel_weights(self, device: "torch.device | None") -> KernelWeights:
        weights = self._kernel_weights.get(device)
        if weights is None:
            # The arrays' addresses are stable. `share_memory_` would move a CPU tensor's data.
            is_on_cpu = device is None or device.type == "cpu"
            weights = KernelWeights(self.get_packed_weights(None if is_on_cpu else device))
            self._kernel_weights[device] = weights
        return weights

    def get_module(self, device: "torch.device") -> "PointerNetwork":
        if device not in self._modules:
            import torch

            from ptrnet_fast.model.network import PointerNetwork

            with torch.inference_mode(False):
                state = {name: torch.tensor(value) for name, value in self._parameters.items()}
                module = PointerNetwork.from_state(self.config, state).to(device)
            synchronize_stream(device)
            self._modules.setdefault(device, module.eval().requires_grad_(False))
        return self._modules[device]

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the parameters, not their per-device copies."""
        return FrozenModel, (self._architecture, self._parameters)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"cannot set {name!r}: a FrozenModel is immutable")


class LiveModel:
    """A module's weights during one call or training step. It must be on the batch's device."""

    def __init__(self, module: "PointerNetwork") -> None:
        self._module = module

    @cached_property
    def _packed(self) -> PackedWeights:
        is_on_cpu = self._module.decoder.v.is_cpu
        state = {name: value.detach().float() for name, value in self._module.named_parameters()}
        parameters = {name: value.numpy() if is_on_cpu else value for name, value in state.items()}
        return pack_weights(self._module.architecture, parameters)

    def get_packed_weights(self, device: "torch.device | None") -> PackedWeights:
        self.get_module(device)  # validates the device
        if device is None or device.type != "cpu":
            return self._packed
        return _as_tensors(self._packed, device)

    def get_kernel_weights(self, device: "torch.device | None") -> KernelWeights:
        self.get_module(device)  # validates the device
        return KernelWeights(self._packed)

    def get_module(self, device: "torch.device | None") -> "PointerNetwork":
        module_device = self._module.decoder.v.device
        if module_device != device and not (device is None and module_device.type == "cpu"):
            raise ValueError(
                f"the model is on {module_device} but the batch is on {device or 'cpu'}; "
                "move one of them, or pass freeze(model)"
            )
        return self._module


Model: TypeAlias = "str | FrozenModel | PointerNetwork | None"
"""The accepted values of a `model` argument. None means "default"."""


def _as_tensors(weights: PackedWeights, device: "torch.device") -> PackedWeights:
    import torch

    vectors, matrices = (torch.from_numpy(part).to(device) for part in weights[:2])
    return PackedWeights(vectors, matrices, weights.sizes)


def _is_module(model: object) -> TypeGuard["PointerNetwork"]:
    network = sys.modules.get("ptrnet_fast.model.network")  # loaded if any instance exists
    return network is not None and isinstance(model, network.PointerNetwork)


def freeze(model: "PointerNetwork") -> FrozenModel:
    """Snapshot a model for fast decoding. Later changes to the model do not reach the snapshot."""
    if not _is_module(model):
        raise TypeError(f"model must be a PointerNetwork, got {type(model).__name__}")
    state = {name: value.float().numpy(force=True) for name, value in model.named_parameters()}
    snapshot = FrozenModel(model.architecture, {name: state[name].copy() for name in state})
    _ = snapshot.packed  # cache the tensors now, since traced code cannot
    return snapshot


def check_model(model: Model) -> None:
    if isinstance(model, str):
        if model not in BUNDLED:
            raise ValueError(
                f"unknown model {model!r}; the bundled models are {', '.join(BUNDLED)}, "
                "and freeze(load_model(path)) opens a file"
            )
    elif not (model is None or isinstance(model, FrozenModel) or _is_module(model)):
        raise TypeError(
            "model must be a bundled model's name, a frozen model or a PointerNetwork, "
            f"got {type(model).__name__}"
        )


class _BundledCache:
    """Has an attribute for each loaded model. Dynamo sees attributes added during tracing."""


_bundled = _BundledCache()


@mark_constant_result
def _load_bundled(name: str, as_tensors: bool) -> None:
    if not hasattr(_bundled, name):
        with storage.open_model_file(BUNDLED[name], "np") as (metadata, parameters):
            snapshot = FrozenModel(
                Architecture.from_config(**json.loads(metadata["config"])), parameters
            )
        for alias, path in BUNDLED.items():
            if path == BUNDLED[name]:
                vars(_bundled).setdefault(alias, snapshot)
    if as_tensors:
        _ = getattr(_bundled, name).packed


def resolve_model(model: Model) -> FrozenModel | LiveModel:
    """Return the weights that `model` refers to. A bundled model is loaded on first use."""
    if isinstance(model, FrozenModel):
        return model
    check_model(model)
    if model is not None and not isinstance(model, str):
        return LiveModel(model)
    name = model or "default"
    _load_bundled(name, is_traced())
    snapshot: FrozenModel = getattr(_bundled, name)
    return snapshot
