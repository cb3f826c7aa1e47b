"""Named sets of `TrainConfig` settings."""

from typing import Any

_BASIC_DISTRIBUTIONS = ("rectangles", "clustered", "grids", "lines")
_ATTENTION = {"optimiser": "soap", "batch_cities": 2000}
_BRANCHING = {**_ATTENTION, "baseline": "greedy", "entropy": 0.1}
_IRREGULAR_DISTRIBUTIONS = ("clustered", "boards", "panels", "streets", "towns", "outliers")
_SECTORS = {
    **_BRANCHING,
    "sizes": (20, 50, 100, 100, 100, 200, 300, 500),
    "distributions": ("uniform",) * 10 + _BASIC_DISTRIBUTIONS + _IRREGULAR_DISTRIBUTIONS,
    "batch_cities": 3000,
    "batch_size": 150,
    "branches": 0.4,
    "damping": 0.25,
    "entropy": 0.07,
    "validation_instances": 100,
}

RECIPES: dict[str, dict[str, Any]] = {
    # The article's settings, for the classic model.
    "tsp20": {"sizes": (20,), "instances": 128_000},
    "tsp100": {"sizes": (100,), "instances": 128_000},
    "multi-size": {"sizes": (100, 120, 140, 160), "instances": 128_000},
    # The two stages of the bundled attention model. The second starts from the first, with `init`.
    "warm-start": {
        **_ATTENTION,
        "encoder": "attention",
        "hidden_size": 32,
        "embedding_size": 32,
        "layers": 4,
        "method": "imitation",
        "sizes": (20, 50, 100, 100, 200),
        "distributions": ("uniform",) * 6 + _BASIC_DISTRIBUTIONS,
        "learning_rate": 6e-3,
        "validation_instances": 100,
    },
    "reinforce": {
        **_BRANCHING,
        "sizes": (20, 50, 100, 100, 200, 400),
        "distributions": ("uniform",) * 4 + ("clustered", "lines") + _BASIC_DISTRIBUTIONS,
        "batch_cities": 4000,
        "batch_size": 200,
        "learning_rate": 1.5e-3,
        "epochs": 40,
        "validation_instances": 200,
    },
    # The two stages of the bundled "sectors" model, which start from "attention".
    "sectors": {
        **_SECTORS,
        "init": "attention",
        "encoder": "sectors",
        "learning_rate": 2e-3,
        "epochs": 24,
    },
    "sectors-large": {
        **_SECTORS,
        "sizes": (20, 100, 100, 100, 200, 200, 500, 1000),
        "entropy": 0.05,
        "learning_rate": 8e-4,
        "epochs": 16,
        "seed": 1,
    },
    # Eight minutes of an H100. Every size divides `batch_cities`, so `compile` sees one shape.
    "gpu": {
        **_SECTORS,
        "init": "sectors",
        "sizes": (30, 100, 200, 100, 500, 60, 100, 200, 100, 1000),
        "batch_cities": 60_000,
        "batch_size": 2000,
        "entropy": 0.04,
        "learning_rate": 3e-3,
        "epochs": 100,
        "steps_per_epoch": 2000,
        "time_limit": 470.0,
        "validation_instances": 200,
        "seed": 2,
    },
    "fine-tune": {**_BRANCHING, "init": "default", "learning_rate": 5e-4, "steps_per_epoch": 200},
}
