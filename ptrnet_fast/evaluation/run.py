"""The implementation of `ptrnet-fast evaluate`."""

import sys
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

from ptrnet_fast.decoding.frozen import freeze
from ptrnet_fast.evaluation import baselines
from ptrnet_fast.evaluation.references import read_optima
from ptrnet_fast.evaluation.scores import Score, score_model
from ptrnet_fast.evaluation.sets import generate_set, read_sets
from ptrnet_fast.evaluation.strategies import DEFAULT_STRATEGY, FirstSolutionStrategy
from ptrnet_fast.io.plot import save_figure
from ptrnet_fast.model.files import load_model
from ptrnet_fast.training.distributed import resolve_device

DEFAULT_SIZES = (20, 100, 200)


def evaluate(
    *,
    models: Sequence[str],
    files: Sequence[Path],
    tours: Sequence[Path],
    optima: Path | None,
    device: str,
    sizes: Sequence[int],
    distribution: str,
    instances: int | None,
    seed: int,
    ortools_instances: int,
    ortools_limit: float,
    ortools_strategy: FirstSolutionStrategy = DEFAULT_STRATEGY,
    cache: Path,
    figures: Path | None,
    runs: Sequence[Path],
) -> list[Score]:
    """Score each model on each file and size. All inputs are validated before any solver runs."""
    if runs and not figures:
        raise ValueError(f"runs ({runs[0]}) needs figures, the output directory for the plots")
    if tours and len(tours) != len(files):
        raise ValueError(
            f"tours needs one file per instance file, got {len(tours)} for {len(files)}"
        )
    torch_device = resolve_device(device)
    snapshots = {name: freeze(load_model(name)) for name in models}
    sizes = sizes or ([] if files else DEFAULT_SIZES)
    sets = [generate_set(size, instances, distribution, seed) for size in sizes]
    optimal_lengths = read_optima(optima) if optima else None
    for path, tours_path in zip_longest(files, tours):
        sets += read_sets(path, instances, tours_path, optimal_lengths)
    if figures:
        from ptrnet_fast.evaluation import figures as plots  # matplotlib is slow to import

        curves = {str(run): plots.read_validation_curves(run) for run in runs}
        figures.mkdir(parents=True, exist_ok=True)
    if ortools_instances and not baselines.is_ortools_installed():
        print("skipping OR-Tools: the ortools package is not installed", file=sys.stderr)
        ortools_instances = 0

    baseline = baselines.OrToolsBaseline(ortools_limit, ortools_strategy, cache)
    sets = [instance_set.add_ortools_tours(baseline, ortools_instances) for instance_set in sets]
    sets = [
        instance_set.add_reference_tours()
        if figures or instance_set.optimum is None
        else instance_set
        for instance_set in sets
    ]
    scores = [
        score_model(name, model, instance_set, torch_device)
        for name, model in snapshots.items()
        for instance_set in sets
    ]
    if figures:
        save_figure(plots.plot_scores_by_size(scores), figures / "by-size.png")
        save_figure(plots.plot_example_tours(snapshots, sets), figures / "tours.png")
        if curves:
            save_figure(plots.plot_validation_curves(curves), figures / "validation.png")
    return scores
