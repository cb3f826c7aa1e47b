"""Instances for training and validation.

Every random number is a function of the seed, a stream and an index. A checkpoint therefore needs
no generator state, and no two streams share instances.
"""

import enum
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ptrnet_fast.base import checks
from ptrnet_fast.base.arrays import as_array
from ptrnet_fast.base.atomic import StrPath, open_atomic
from ptrnet_fast.io.npy import map_array
from ptrnet_fast.training.config import TrainConfig
from ptrnet_fast.training.distributions import DISTRIBUTIONS, generate_uniform

MAX_DATA_SET_CITIES = 2**30
_CHUNK_CITIES = 2**20

Instances = NDArray[Any]
"""[count, N, 2] coordinates."""


class RngStream(enum.IntEnum):
    WEIGHTS = 1
    TRAINING = 2
    VALIDATION = 3
    SHUFFLING = 4
    SAMPLING = 5
    FILE = 6
    EVALUATION = 7


def make_rng(seed: int, stream: RngStream, *index: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, *index)))


def generate_instances(
    rng: np.random.Generator,
    count: int,
    city_count: int,
    distributions: Sequence[str] = ("uniform",),
) -> Instances:
    """Generate `count` float32 instances, each from a random entry of `distributions`."""
    _check_data_set_size(count, city_count)
    if set(distributions) == {"uniform"}:
        return generate_uniform(rng, count * city_count).reshape(count, city_count, 2)
    instances = np.empty((count, city_count, 2), np.float32)
    for instance in instances:
        name = distributions[int(rng.integers(len(distributions)))]
        instance[:] = DISTRIBUTIONS[name](rng, city_count)
    return instances


def _check_data_set_size(count: int, city_count: int) -> None:
    if count * city_count > MAX_DATA_SET_CITIES:
        raise ValueError(
            f"{count:,} instances of {city_count:,} cities exceed the limit of "
            f"{MAX_DATA_SET_CITIES:,} cities in a generated data set"
        )


def generate(path: StrPath, count: int, size: int, seed: int = 0) -> None:
    """Write `count` instances of `size` cities, uniform in the unit square, as a float32 `.npy`."""
    for name, value, minimum in ("count", count, 1), ("size", size, 1), ("seed", seed, 0):
        if value < minimum:
            raise ValueError(f"{name} must be at least {minimum}, got {value}")
    _check_data_set_size(count, size)
    rng = make_rng(seed, RngStream.FILE, size)
    header = {"descr": np.dtype(np.float32).str, "fortran_order": False, "shape": (count, size, 2)}
    with open_atomic(path) as file:
        np.lib.format.write_array_header_1_0(file, header)
        for offset in range(0, count * size, _CHUNK_CITIES):
            file.write(generate_uniform(rng, min(_CHUNK_CITIES, count * size - offset)).data)


def iterate_chunks(
    instances: Instances, chunk_cities: int = _CHUNK_CITIES
) -> Iterator[tuple[int, Instances]]:
    """Yield (first index, float64 copy) for chunks of about `chunk_cities` cities in total."""
    chunk_size = max(1, chunk_cities // max(1, instances.shape[1]))
    for first in range(0, len(instances), chunk_size):
        yield first, np.array(instances[first : first + chunk_size], np.float64)


def open_data_set(path: StrPath) -> Instances:
    """Memory-map a `.npy` file of instances, and validate its shape and all its values."""
    with checks.prefix_errors(path):
        instances = as_array(map_array(path), "the array")
        checks.check_coordinate_shape(instances.shape, "the array", (3,))
        if instances.size == 0:
            raise ValueError(f"the array has no cities: its shape is {list(instances.shape)}")
        for first, chunk in iterate_chunks(instances):
            if not (is_finite := np.isfinite(chunk).all((1, 2))).all():
                raise ValueError(f"instance {first + is_finite.argmin()} contains NaN or infinity")
    return instances


def compute_file_hash(path: StrPath) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Batch(NamedTuple):
    source: int
    """The index of its source in `TrainingData.sources`."""

    instances: Instances
    """float64 [B, N, 2]."""

    seeds: NDArray[np.int64]
    """[B]: each instance's seed for sampling tours and branches."""


class TrainingData:
    """A run's batches, indexed by step, and its validation sets.

    The steps cycle through the sources. A source is a fixed set of instances, or a size at which
    new instances are generated for every batch.
    """

    def __init__(self, config: TrainConfig) -> None:
        self._config = config
        self._permutations: dict[int, tuple[int, NDArray[np.int64]]] = {}  # source: (pass, order)
        self.sources: list[Instances | int] = []
        self.validation = [open_data_set(path) for path in config.validation]

        for index, size in enumerate(config.generated_sizes):
            rng = make_rng(config.seed, RngStream.TRAINING, index)
            self.sources.append(
                self._generate_instances(rng, config.instances, size) if config.instances else size
            )
            if not config.validation:
                rng = make_rng(config.seed, RngStream.VALIDATION, index)
                self.validation.append(
                    self._generate_instances(rng, config.validation_instances, size)
                )

        for path in config.data:
            instances = open_data_set(path)
            if not config.validation:
                if len(instances) < 2:
                    raise ValueError(
                        f"{path} has one instance, and data needs at least 2 for a validation split"
                    )
                held_out_count = min(config.validation_instances, max(1, len(instances) // 10))
                self.validation.append(instances[-held_out_count:])
                instances = instances[:-held_out_count]
            self.sources.append(instances)

    def _generate_instances(
        self, rng: np.random.Generator, count: int, city_count: int
    ) -> Instances:
        return generate_instances(rng, count, city_count, self._config.distributions)

    @property
    def sizes(self) -> list[int]:
        return [source if isinstance(source, int) else source.shape[1] for source in self.sources]

    def __getitem__(self, step: int) -> Batch:
        batch_index, source = divmod(step, len(self.sources))
        instances = np.array(self._select_instances(source, batch_index), np.float64)
        rng = make_rng(self._config.seed, RngStream.SAMPLING, step)
        return Batch(source, instances, rng.integers(2**32, size=len(instances)))

    def _select_instances(self, index: int, batch_index: int) -> Instances:
        """Return batch `batch_index` of source `index`. A fixed set is shuffled for each pass."""
        seed = self._config.seed
        batch_size = self._config.compute_batch_size(self.sizes[index])
        source = self.sources[index]
        if isinstance(source, int):
            rng = make_rng(seed, RngStream.TRAINING, index, batch_index)
            return self._generate_instances(rng, batch_size, source)

        pass_index, position = divmod(batch_index, max(1, len(source) // batch_size))
        if index not in self._permutations or self._permutations[index][0] != pass_index:
            rng = make_rng(seed, RngStream.SHUFFLING, index, pass_index)
            self._permutations[index] = pass_index, rng.permutation(len(source))
        order = self._permutations[index][1]
        return source[order[position * batch_size : (position + 1) * batch_size]]
