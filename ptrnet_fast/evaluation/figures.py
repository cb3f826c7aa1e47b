"""The article's three plots: validation curves, results by size, and example tours."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ptrnet_fast.decoding.calls import greedy_decode
from ptrnet_fast.decoding.frozen import FrozenModel
from ptrnet_fast.evaluation.scores import Score
from ptrnet_fast.evaluation.sets import InstanceSet
from ptrnet_fast.io.plot import draw_route

Curves = dict[str, list[tuple[int, float]]]

_MAX_EXAMPLES = 3


def read_validation_curves(run_directory: Path) -> Curves:
    """Return a training run's (step, mean length) pairs for each of its validation sets."""
    curves: Curves = {}
    path = run_directory / "metrics.jsonl"
    try:
        for epoch in map(json.loads, path.read_text().splitlines()):
            for index, result in enumerate(epoch["validation"], 1):
                label = f"set {index}, {result['cities']} cities"
                curves.setdefault(label, []).append((int(epoch["step"]), float(result["length"])))
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is not a training log: {error!r}") from error
    return curves


def _make_subplots(
    row_count: int, column_count: int, width: float, height: float
) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width * column_count, height * row_count), layout="constrained")
    return figure, list(figure.subplots(row_count, column_count, squeeze=False).flat)


def _label_axes(axes: Axes, x_label: str, y_label: str) -> None:
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.3)
    if axes.lines:
        for text in axes.legend(fontsize=8).get_texts():
            text.set_parse_math(False)


def plot_validation_curves(runs: Mapping[str, Curves]) -> Figure:
    figure, subplots = _make_subplots(1, len(runs), 4.4, 3.6)
    for axes, (name, curves) in zip(subplots, runs.items(), strict=True):
        for label, curve in curves.items():
            axes.plot(*zip(*curve, strict=True), ".-", label=label)
        axes.set_title(name, parse_math=False)
        axes.locator_params("x", nbins=5)
        _label_axes(axes, "step", "greedy validation length")
    return figure


def plot_scores_by_size(scores: Sequence[Score]) -> Figure:
    figure, subplots = _make_subplots(1, 3, 4.4, 3.6)
    scores = sorted(scores, key=lambda score: score.cities)
    models = list(dict.fromkeys(score.model for score in scores))

    def plot_field(axes: Axes, model: str, field: str, style: str, label: str) -> None:
        points = [
            (score.cities, value)
            for score in scores
            if score.model == model and (value := getattr(score, field)) is not None
        ]
        if points:
            axes.plot(*zip(*points, strict=True), style, label=label)

    for axes, field in zip(subplots, ("length", "gap", "ortools_gap"), strict=True):
        for model in models:
            plot_field(axes, model, field, "o-", model)
    plot_field(subplots[0], models[0], "ortools_length", "k:", "OR-Tools")
    plot_field(subplots[0], models[0], "near_optimal_length", "k--", "near-optimal")
    labels = "mean length", "% over near-optimal", "% over OR-Tools"
    for axes, label in zip(subplots, labels, strict=True):
        _label_axes(axes, "cities", label)
    return figure


def plot_example_tours(models: Mapping[str, FrozenModel], sets: Sequence[InstanceSet]) -> Figure:
    """Plot each model's and baseline's tour of the first instance of the first few sets."""
    sets = sets[:_MAX_EXAMPLES]
    has_ortools = all(instance_set.ortools_tours for instance_set in sets)
    figure, subplots = _make_subplots(len(sets), len(models) + has_ortools + 1, 3, 3.1)
    for instance_set in sets:
        instance = instance_set.instances[0]
        points = instance.project_points()
        tours = [(name, greedy_decode(points, model)) for name, model in models.items()]
        if has_ortools:
            tours.append(("OR-Tools", instance_set.ortools_tours[0]))
        tours.append(("near-optimal", instance_set.reference_tours[0]))
        for name, tour in tours:
            axes = subplots.pop(0)
            draw_route(axes, instance, tour, closed=True)
            axes.set_title(f"{name}: {instance.length_of(tour):.5g}", fontsize=9, parse_math=False)
            axes.set_axis_off()
    return figure
