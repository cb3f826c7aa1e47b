"""A resumable training run."""

import copy
import json
import math
import os
import platform
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from ptrnet_fast.backends.packing import get_streamed_lstms
from ptrnet_fast.base.architecture import EncoderType
from ptrnet_fast.base.atomic import StrPath, open_atomic
from ptrnet_fast.decoding.calls import greedy_decode
from ptrnet_fast.decoding.frozen import FrozenModel, freeze
from ptrnet_fast.decoding.lengths import tour_length
from ptrnet_fast.model.files import load_model, save_model
from ptrnet_fast.model.network import PointerNetwork
from ptrnet_fast.training import soap
from ptrnet_fast.training.checkpoint import (
    Progress,
    restore_checkpoint,
    save_checkpoint,
    serialise_settings,
)
from ptrnet_fast.training.config import TrainConfig
from ptrnet_fast.training.cuda_graphs import CudaGraphCache
from ptrnet_fast.training.data import Instances, RngStream, TrainingData, iterate_chunks, make_rng
from ptrnet_fast.training.distributed import ProcessGroup, init_process_group
from ptrnet_fast.training.loader import choose_worker_count, load_batches
from ptrnet_fast.training.step import TrainingStep, make_optimiser

WARM_UP_STEPS = 20
_VALIDATION_BATCH_CITIES = 2**16


def train(
    out: StrPath,
    config: TrainConfig | None = None,
    *,
    device: str | torch.device | None = None,
    checkpoint_every: int = 100,
    progress_bar: bool = True,
    compile: bool = False,
) -> PointerNetwork:
    """Train a model in the directory `out`, or resume the run that is there.

    Writes `checkpoint.safetensors`, `metrics.jsonl` and, at the end, `model.safetensors`. Under
    `torchrun` the processes split each batch, and rank 0 writes the files.

    Args:
        out: the output directory, which is created if it is missing.
        config: the settings, which must be unchanged when resuming.
        device: the training device; by default the GPU if there is one.
        checkpoint_every: steps between checkpoints, in addition to the one after each epoch.
        progress_bar: whether to show progress on standard error.
        compile: whether to apply `torch.compile` to the attention encoder. That needs a C++
            compiler and about a minute, and makes each step faster.

    Returns:
        The trained model, on the CPU.
    """
    if checkpoint_every < 1:
        raise ValueError(f"checkpoint_every must be at least 1, got {checkpoint_every}")
    with init_process_group(device) as group:
        run = TrainingRun(Path(out), config or TrainConfig(), group, checkpoint_every, compile)
        _run_remaining_steps(run, progress_bar and group.rank == 0)
    return copy.deepcopy(run.model).cpu()  # the copy is not compiled


def _run_remaining_steps(run: "TrainingRun", progress_bar: bool) -> None:
    is_writer = run.group.rank == 0
    with tqdm(
        total=run.config.total_steps,
        initial=run.progress.step,
        unit="step",
        disable=not progress_bar,
    ) as bar:
        if is_writer and run.progress.step == 0:
            bar.set_description(_format_metrics(run.validate_model()))
        while not run.is_finished:
            run.run_step()
            bar.set_postfix(length=run.mean_length, refresh=False)
            bar.update()
            if is_writer and run.is_epoch_end:
                bar.set_description(_format_metrics(run.validate_model()))
            if is_writer and run.is_checkpoint_due:
                run.write_checkpoint()
    if is_writer:
        run.write_metrics()
        save_model(run.model, run.model_path)


def _format_metrics(metrics: dict[str, Any]) -> str:
    lengths = (f"{row['length']:.4f} at N={row['cities']}" for row in metrics["validation"])
    return f"epoch {metrics['epoch']}, validation {', '.join(lengths)}"


@torch.no_grad()
def round_matrices(model: PointerNetwork) -> None:
    """Round the weights that the kernels stream at every step to bfloat16 values, in place.

    Packing then halves their size, and a single instance decodes faster.
    """
    for lstm in get_streamed_lstms(model.architecture, dict(model.named_parameters())):
        for matrix in lstm:
            matrix.copy_(matrix.bfloat16())


def _check_memory(
    model: PointerNetwork, config: TrainConfig, city_count: int, group: ProcessGroup
) -> None:
    """Raise if the activations that one step saves exceed the device's total memory."""
    instance_count = math.ceil(config.compute_batch_size(city_count) / group.size)
    float_count = model.encoder.count_saved_activations(city_count, config.tours_per_instance)
    required_bytes = 4 * instance_count * float_count
    if group.device.type == "cuda":
        total_bytes = torch.cuda.get_device_properties(group.device).total_memory
    else:
        total_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if required_bytes > total_bytes:
        raise ValueError(
            f"a batch of {instance_count} instances of {city_count} cities needs over "
            f"{required_bytes / 1e9:.0f} GB and {group.device} has {total_bytes / 1e9:.0f} GB; "
            "lower batch_size or batch_cities"
        )


def _make_initial_model(config: TrainConfig) -> PointerNetwork:
    if config.init is not None:
        model = load_model(config.init).float()
        adds_sectors = (
            config.encoder == EncoderType.SECTORS
            and model.architecture.encoder is EncoderType.ATTENTION
        )
        return model.with_sectors() if adds_sectors else model
    with torch.random.fork_rng(devices=[]):
        seed = make_rng(config.seed, RngStream.WEIGHTS).integers(2**63)
        torch.default_generator.manual_seed(int(seed))
        return PointerNetwork(
            config.hidden_size, config.embedding_size, config.encoder, config.layers
        )


def compute_learning_rate(config: TrainConfig, progress: Progress) -> float:
    """Return the rate for the next step: a linear warm-up, then a linear decay to zero.

    The decay ends at `total_steps` or at `time_limit`, whichever comes first.
    """
    fraction = progress.step / config.total_steps
    if config.time_limit:
        fraction = max(fraction, progress.seconds / config.time_limit)
    return config.learning_rate * min(1, (progress.step + 1) / WARM_UP_STEPS) * (1 - fraction)


class TrainingRun:
    """The model, optimiser and progress of a run, restored from its checkpoint if it has one."""

    def __init__(
        self,
        output_directory: Path,
        config: TrainConfig,
        group: ProcessGroup,
        checkpoint_every: int,
        compile: bool,
    ) -> None:
        self.config = config
        self.group = group
        self.checkpoint_path = output_directory / "checkpoint.safetensors"
        self.metrics_path = output_directory / "metrics.jsonl"
        self.model_path = output_directory / "model.safetensors"
        self._checkpoint_every = checkpoint_every
        self.model = _make_initial_model(config).to(group.device)
        self._parent_provenance = self.model.provenance
        self.data = TrainingData(config)
        for city_count in self.data.sizes:
            _check_memory(self.model, config, city_count, group)
        self.optimiser = make_optimiser(self.model, config.optimiser)
        self.progress = self._restore_progress()
        self.mean_length = math.nan  # of the training tours between the last two syncs
        self._last_sync_step = self.progress.step

        if compile:
            for module in self.model.encoder.get_compilable_modules():
                module.compile()
        self._step = TrainingStep(
            self.model, self.optimiser, config, group, self.progress.baselines
        )
        self._enqueue_step: Callable[..., None] = self._step
        if self._step.objective.is_sync_free and group.size == 1:
            self._enqueue_step = CudaGraphCache(self._step, group.device)
        steps = range(self.progress.step, config.total_steps)
        self._batches = load_batches(self.data, steps, group, choose_worker_count(group.device))
        self._start_time = time.monotonic() - self.progress.seconds

    def _restore_progress(self) -> Progress:
        """Load the checkpoint or, if there is none, create the output directory."""
        settings = serialise_settings(self.config)
        if self.checkpoint_path.exists():
            progress = restore_checkpoint(
                self.checkpoint_path, self.model, self.optimiser, settings
            )
        else:
            for path in self.model_path, self.metrics_path:
                if path.exists():
                    raise FileExistsError(f"{path} exists and has no checkpoint to resume from")
            self.checkpoint_path.parent.mkdir(parents=True, exist_ok=True)
            progress = Progress(settings, [None] * len(self.data.sources))
        steps = [int(step) for step in self.group.all_gather(progress.step)]
        if len(set(steps)) > 1:
            raise ValueError(
                f"the checkpoint step differs between ranks ({steps}); "
                f"copy {self.checkpoint_path} to every node"
            )
        return progress

    @property
    def is_finished(self) -> bool:
        is_timed_out = 0 < self.config.time_limit <= self.progress.seconds
        return is_timed_out or self.progress.step >= self.config.total_steps

    @property
    def is_epoch_end(self) -> bool:
        return self.progress.step % self.config.steps_per_epoch == 0 or self.is_finished

    @property
    def is_checkpoint_due(self) -> bool:
        return self.progress.step % self._checkpoint_every == 0 or self.is_epoch_end

    def run_step(self) -> None:
        """Take one optimiser step.

        On a GPU the step is only enqueued. The host waits for it before a checkpoint and at the
        interval of SOAP's basis updates, which also bounds the queue for other optimisers.
        """
        learning_rate = compute_learning_rate(self.config, self.progress)
        self.optimiser.param_groups[0]["lr"].fill_(learning_rate)
        self._enqueue_step(*next(self._batches))
        self.progress.step += 1

        is_basis_update_due = soap.is_basis_update_due(self.progress.step)
        if self.group.device.type == "cpu" or is_basis_update_due or self.is_checkpoint_due:
            self._sync_progress()
        if is_basis_update_due and isinstance(self.optimiser, soap.Soap):
            self.optimiser.update_bases()
        if self.is_finished:
            round_matrices(self.model)

    def _sync_progress(self) -> None:
        """Wait for the enqueued steps and update `progress`, identically in every process."""
        progress = self.progress
        length_sum = self._step.pop_length_sum()
        progress.length_sum += length_sum
        progress.baselines = self._step.read_baselines()
        progress.seconds = max(self.group.all_gather(time.monotonic() - self._start_time))
        self.mean_length = length_sum / (progress.step - self._last_sync_step)
        self._last_sync_step = progress.step

    def validate_model(self) -> dict[str, Any]:
        """Append and return a line of metrics, before the first step or at the end of an epoch."""
        progress = self.progress
        snapshot = freeze(self.model)
        validation = [
            {"cities": instances.shape[1], "length": self._compute_mean_length(snapshot, instances)}
            for instances in self.data.validation
        ]
        epoch_steps = (progress.step - 1) % self.config.steps_per_epoch + 1
        progress.metrics.append(
            {
                "epoch": math.ceil(progress.step / self.config.steps_per_epoch),
                "step": progress.step,
                "seconds": round(time.monotonic() - self._start_time, 1),
                "train_length": progress.length_sum / epoch_steps if progress.step else None,
                "validation": validation,
            }
        )
        progress.length_sum = 0.0
        return progress.metrics[-1]

    def _compute_mean_length(self, snapshot: FrozenModel, instances: Instances) -> float:
        length_sum = 0.0
        for _, chunk in iterate_chunks(instances, _VALIDATION_BATCH_CITIES):
            batch = torch.from_numpy(chunk).to(self.group.device)
            length_sum += tour_length(batch, greedy_decode(batch, snapshot)).sum().item()
        return length_sum / len(instances)

    def write_checkpoint(self) -> None:
        progress = self.progress
        if self.group.device.type == "cuda":
            hardware = torch.cuda.get_device_name(self.group.device)
        else:
            hardware = f"{platform.machine()} CPU ({torch.backends.cpu.get_cpu_capability()})"
        self.model.provenance = {
            "command": self.config.format_command(),
            "steps": progress.step,
            "seconds": round(progress.seconds),
            "hardware": hardware,
            "threads": torch.get_num_threads(),
            "torch": str(torch.__version__),
            "validation": progress.metrics[-1]["validation"] if progress.metrics else [],
        }
        if self.group.size > 1:
            self.model.provenance["processes"] = self.group.size
        if self._parent_provenance:
            self.model.provenance["parent"] = self._parent_provenance
        save_checkpoint(self.checkpoint_path, self.model, self.optimiser, progress)
        self.write_metrics()

    def write_metrics(self) -> None:
        """Rewrite the log from the checkpoint's metrics, so that a resumed run repeats no line."""
        with open_atomic(self.metrics_path) as file:
            file.writelines(f"{json.dumps(line)}\n".encode() for line in self.progress.metrics)
