"""The metrics of one model's greedy tours on one instance set."""

import statistics
import time
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from ptrnet_fast.decoding.calls import greedy_decode
from ptrnet_fast.decoding.frozen import FrozenModel
from ptrnet_fast.evaluation.sets import InstanceSet

_TIMED_CALLS = 50
_COLUMN_WIDTHS = (7, 9, 11, 14, 8, 15, 8, 14, 12)
_COLUMN_NAMES = (
    "cities",
    "instances",
    "length",
    "gap %",
    "over",
    "% over OR-Tools",
    "ms",
    "shuffled: same",
    "sorted: gap",
)


@dataclass(frozen=True)
class Score:
    """Lengths are means. A gap is the mean percentage over another tour of the same instance."""

    model: str
    set: str
    cities: int
    instances: int
    length: float
    reference: str
    """The source of the near-optimal lengths: "solve", "tours" or "optimum"."""

    near_optimal_length: float
    gap: float
    gap_error: float
    """The standard error of `gap`."""

    ortools_instances: int
    ortools_length: float | None
    ortools_gap: float | None
    device: str
    milliseconds: float
    """The median time of a call on one instance."""

    same_when_shuffled: float
    """The percentage of tours that are unchanged when the input order is shuffled."""

    gap_when_sorted: float
    """The gap when the input is sorted by x."""


def _compute_gaps(
    lengths: NDArray[np.float64], baseline: NDArray[np.float64]
) -> NDArray[np.float64]:
    lengths = lengths[: len(baseline)]
    return 100 * np.divide(lengths - baseline, baseline, np.zeros(len(lengths)), where=baseline > 0)


def _decode_permuted(
    batch: NDArray[np.float64], order: NDArray[np.int64], model: FrozenModel, device: torch.device
) -> NDArray[np.int64]:
    """Decode `batch` with its cities in `order`, and return tours of the original indices."""
    points = torch.from_numpy(np.take_along_axis(batch, order[..., None], 1)).to(device)
    return np.take_along_axis(order, greedy_decode(points, model).cpu().numpy(), 1)


def _measure_median_milliseconds(
    batch: NDArray[np.float64], model: FrozenModel, device: torch.device
) -> float:
    seconds = []
    for points in torch.from_numpy(batch[:_TIMED_CALLS]).to(device).split(1):
        start = time.perf_counter()
        greedy_decode(points, model).cpu()  # the copy syncs a GPU
        seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds)


def score_model(
    name: str, model: FrozenModel, instance_set: InstanceSet, device: torch.device
) -> Score:
    batch = np.stack([instance.project_points() for instance in instance_set.instances])
    instance_count, city_count, _ = batch.shape
    orders = (
        np.tile(np.arange(city_count), (instance_count, 1)),
        np.random.default_rng(0).random((instance_count, city_count)).argsort(1),
        batch[..., 0].argsort(1),
    )
    tours, shuffled_tours, sorted_tours = (
        _decode_permuted(batch, order, model, device) for order in orders
    )

    lengths = instance_set.compute_lengths(tours)
    sorted_lengths = instance_set.compute_lengths(sorted_tours)
    reference_lengths = instance_set.compute_reference_lengths()
    ortools_lengths = instance_set.compute_lengths(instance_set.ortools_tours)
    has_ortools = len(ortools_lengths) > 0
    gaps = _compute_gaps(lengths, reference_lengths)
    return Score(
        model=name,
        set=instance_set.name,
        cities=city_count,
        instances=instance_count,
        length=lengths.mean(),
        reference=instance_set.reference,
        near_optimal_length=reference_lengths.mean(),
        gap=gaps.mean(),
        gap_error=gaps.std() / instance_count**0.5,
        ortools_instances=len(ortools_lengths),
        ortools_length=ortools_lengths.mean() if has_ortools else None,
        ortools_gap=_compute_gaps(lengths, ortools_lengths).mean() if has_ortools else None,
        device=str(device),
        milliseconds=_measure_median_milliseconds(batch, model, device),
        same_when_shuffled=100 * (shuffled_tours == tours).all(1).mean(),
        gap_when_sorted=_compute_gaps(sorted_lengths, reference_lengths).mean(),
    )


def _format_cells(score: Score) -> tuple[str, ...]:
    has_ortools = score.ortools_gap is not None
    return (
        str(score.cities),
        str(score.instances),
        f"{score.length:.6g}",
        f"{score.gap:.2f} ± {score.gap_error:.2f}",
        score.reference,
        f"{score.ortools_gap:.2f} (of {score.ortools_instances})" if has_ortools else "-",
        f"{score.milliseconds:.3g}",
        f"{score.same_when_shuffled:.1f}%",
        f"{score.gap_when_sorted:.2f}",
    )


def format_table(scores: list[Score]) -> str:
    """Format the scores as text, with one table per model."""
    label_width = max(max(len(score.model), len(score.set) + 2) for score in scores)

    def format_row(label: str, cells: tuple[str, ...]) -> str:
        return " ".join([label.ljust(label_width), *map(str.rjust, cells, _COLUMN_WIDTHS)])

    rows: dict[str, list[str]] = {}
    for score in scores:
        model_rows = rows.setdefault(score.model, [format_row(score.model, _COLUMN_NAMES)])
        model_rows.append(format_row(f"  {score.set}", _format_cells(score)))
    return "\n\n".join("\n".join(model_rows) for model_rows in rows.values())
