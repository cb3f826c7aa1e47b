"""Training speed. Run it on an idle machine.

By default: steps a second on the classic model, `train`'s beside a plain autoregressive loop's.
With --device: cities a second of a recipe on that device, beside one CPU core.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch
from arguments import parse_output_path, parse_positive_int
from torch import Tensor

import ptrnet_fast as pf
from ptrnet_fast.base.geometry import normalise
from ptrnet_fast.model.geometry import compute_closed_length, gather_tour_points
from ptrnet_fast.training.distributed import ProcessGroup, resolve_device
from ptrnet_fast.training.objectives import make_objective
from ptrnet_fast.training.recipes import RECIPES
from ptrnet_fast.training.run import TrainingRun

LossFunction = Callable[[pf.PointerNetwork, Tensor], Tensor]

# A CPU core is fastest per city with batches that fit its cache, as in the CPU recipes.
CPU_BATCH_CITIES = 3000


def compute_plain_loss(model: pf.PointerNetwork, batch: Tensor) -> Tensor:
    """Sample one step at a time, with gradients enabled throughout."""
    batch_size, city_count, _ = batch.shape
    decoder = model.decoder
    rows = torch.arange(batch_size, device=batch.device)
    embedded = model.embedding(normalise(batch).float())
    encoded, (hidden, cell) = model.encoder.lstm(embedded)
    keys = model.encoder.w1(encoded)
    state = hidden.mean(0), cell.mean(0)
    previous = decoder.first_input.expand(batch_size, -1)
    visited = batch.new_zeros(batch_size, city_count, dtype=torch.bool)
    log_likelihood = 0
    tour = []
    for _ in range(city_count):
        state = decoder.lstm(previous, state)
        logits = torch.tanh(keys + decoder.w2(state[0])[:, None]) @ decoder.v
        log_p = logits.masked_fill(visited, -torch.inf).log_softmax(1)
        city = log_p.exp().multinomial(1)
        tour.append(city)
        log_likelihood = log_likelihood + log_p.gather(1, city)[:, 0]
        visited = visited.scatter(1, city, True)
        previous = embedded[rows, city[:, 0]]
    costs = compute_closed_length(gather_tour_points(batch, torch.cat(tour, 1)))
    return ((costs - costs.mean()) * log_likelihood).mean()


def compute_replay_loss(model: pf.PointerNetwork, batch: Tensor) -> Tensor:
    seeds = torch.randint(2**32, batch.shape[:1], device=batch.device)
    return make_objective(model, pf.TrainConfig())(batch, seeds, torch.mean).losses.mean()


def compare_with_plain_loop(sizes: list[int], batch_size: int, step_count: int) -> None:
    device = resolve_device(None)
    model = pf.PointerNetwork().to(device)
    optimiser = torch.optim.Adam(model.parameters(), fused=True)

    def time_step(compute_loss: LossFunction, city_count: int) -> float:
        batch = torch.rand(batch_size, city_count, 2, dtype=torch.float64).to(device)
        start = time.perf_counter()
        optimiser.zero_grad()
        compute_loss(model, batch).backward()
        optimiser.step()
        model.decoder.v[0].item()  # syncs a GPU
        return time.perf_counter() - start

    print(f"{'cities':>6} {'plain':>8} {'ours':>8} {'ratio':>6}")
    for city_count in sizes:
        timings = [
            (time_step(compute_plain_loss, city_count), time_step(compute_replay_loss, city_count))
            for _ in range(step_count + 1)
        ]
        plain, ours = map(statistics.median, zip(*timings[1:], strict=True))
        print(f"{city_count:>6} {1 / plain:>8.3f} {1 / ours:>8.3f} {plain / ours:>5.1f}x")


def measure_throughput(
    config: pf.TrainConfig,
    device: torch.device,
    warm_up_cycles: int,
    timed_cycles: int,
    compile: bool,
) -> float:
    """Return cities a second over whole cycles through the sizes, including data generation."""
    config = replace(config, validation_instances=1, time_limit=0.0)
    with tempfile.TemporaryDirectory() as directory:
        group = ProcessGroup(device)
        run = TrainingRun(Path(directory), config, group, config.total_steps, compile)

        def time_cycles(cycle_count: int) -> float:
            start = time.perf_counter()
            for _ in range(cycle_count * len(run.data.sizes)):
                run.run_step()
            run.model.decoder.v[0].item()  # syncs a GPU
            return time.perf_counter() - start

        time_cycles(warm_up_cycles)
        seconds = time_cycles(timed_cycles)
    cities_per_cycle = sum(size * config.compute_batch_size(size) for size in run.data.sizes)
    return timed_cycles * cities_per_cycle / seconds


def compare_with_one_core(
    config: pf.TrainConfig, device: torch.device, cycle_count: int, compile: bool
) -> dict[str, float]:
    """Print and return the cities a second of one CPU core and, if it is a GPU, of `device`."""
    pf.set_num_threads(1)
    torch.set_num_threads(1)
    cpu_config = replace(config, batch_cities=min(config.batch_cities, CPU_BATCH_CITIES))
    cpu_throughput = measure_throughput(cpu_config, torch.device("cpu"), 1, cycle_count, compile)
    print(f"one CPU core: {cpu_throughput:,.0f} cities a second", flush=True)
    results = {"one CPU core": cpu_throughput}
    if device.type == "cuda":
        # The warm-up captures the graphs, and drains the batches that were prefetched meanwhile.
        throughput = measure_throughput(config, device, 8, 10 * cycle_count, compile)
        name = torch.cuda.get_device_name(device)
        print(f"{name}: {throughput:,.0f} cities a second, {throughput / cpu_throughput:.0f}x")
        results[name] = throughput
    return results


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--sizes", type=parse_positive_int, nargs="+", default=[20, 100, 160], help="cities")
    add("--batch", type=parse_positive_int, default=128, help="instances per step")
    add("--steps", type=parse_positive_int, default=3, help="timed steps per size")
    add = parser.add_argument_group("cities a second").add_argument
    add("--device", help="cuda, cuda:N, or cpu for the CPU's figure alone")
    add("--recipe", choices=RECIPES, default="gpu", help="supplies the model, sizes and batches")
    add("--compile", action="store_true", help="apply torch.compile")
    add("--json", type=parse_output_path, help="also write the results to this file")
    args = parser.parse_args()
    if args.device is None:
        if args.json:
            parser.error(f"--json {args.json} needs --device")
        compare_with_plain_loop(args.sizes, args.batch, args.steps)
        return
    config = pf.TrainConfig.recipe(args.recipe)
    results = compare_with_one_core(config, resolve_device(args.device), args.steps, args.compile)
    if args.json:
        args.json.write_text(json.dumps({"recipe": args.recipe, "cities_per_second": results}))


if __name__ == "__main__":
    main()
